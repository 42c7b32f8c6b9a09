"""Every SQL statement of the instructor's tool is in the store."""

import ast
import re
from pathlib import Path

import metalearn

PACKAGE = Path(metalearn.__file__).parent
STATEMENT = re.compile(r"\b(SELECT|INSERT|UPDATE|DELETE FROM|CREATE TABLE|PRAGMA)\b")


def has_sql(path):
    nodes = ast.walk(ast.parse(path.read_text("utf-8")))
    return any(isinstance(n, ast.Constant) and STATEMENT.search(str(n.value)) for n in nodes)


def test_no_sql_stands_outside_the_store():
    paths = [*PACKAGE.glob("feedback/**/*.py"), *PACKAGE.glob("cli/*.py")]
    folders = {path.parent for path in paths if has_sql(path)}
    store = PACKAGE / "feedback" / "store"
    assert folders == {store, store / "live"}
