import ast

import numpy as np
import pytest

from metalearn.data.rubrics.courses import generate_course
from metalearn.prototransformer.code.mutations import MUTATION_KINDS, mutate

LOOP = "for x in y:\n  f()\n  g()\n"


@pytest.mark.parametrize(
    ("kind", "language", "text", "expected"),
    [
        ("comparison", "c", "#include <a.h>\nint b = é < 2;", {"é <= 2", "é > 2"}),
        ("arithmetic", "c", "int *p = a - *q;", {"a + *q"}),
        ("logical", "python", "a and b  # or", {"a or b"}),
        ("update", "c", "void f() { i++; }", {"i--"}),
        ("negation", "python", "f(not a, True)", {"f(a, True)", "f(not a, False)"}),
        ("off-by-one", "python", "f(n - 1, 2.5)", {"f(n - 0,", "f(n - 2,", "f(n,"}),
        ("wrong-variable", "python", "def g(c): pass\ndef f(a, b): a.b", {": b.b"}),
        ("swapped-arguments", "python", "range(1, n)", {"range(n, 1)"}),
        ("changed-string", "c", 'char *s = "%d\\n";', {'"%f\\n"', '"%d"'}),
        ("dropped-statement", "c", "void f() {\n int a;\n a = 1;\n}", {"int a;\n}"}),
        ("dropped-return", "python", "def f():\n return a", {"\n print(a)", "\n a"}),
        ("indentation", "python", LOOP + "h()", {"\ng()\nh()", "  g()\n  h()"}),
    ],
)
def test_each_kind(kind, language, text, expected):
    rng = np.random.default_rng(0)
    found = {mutate(text, language, rng, kind).text for _ in range(30)}
    assert len(found) == len(expected)
    assert all(any(part in mutant for mutant in found) for part in expected)


def test_mutants_are_valid_python_that_differs_on_the_stated_line():
    rng, seen = np.random.default_rng(0), set()
    texts = [s.text for q in generate_course(students=12).questions.values() for s in q.submissions]
    for text in [*texts, *["'''Doc.'''\nif a or not b:\n    f(a, 'b')\n"] * 40] * 3:
        mutant = mutate(text, "python", rng)
        seen.add(mutant.kind)
        assert ast.dump(ast.parse(mutant.text)) != ast.dump(ast.parse(text))
        old, new = text.split("\n"), mutant.text.split("\n")
        first = next(i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
        assert old[first + 1 :] == new[first + (len(old) == len(new)) :]
        assert mutant.line == min(first + 1, len(mutant.text.rstrip().split("\n")))
    assert seen == set(MUTATION_KINDS)


def test_nothing_to_mutate():
    rng = np.random.default_rng(0)
    for text, language in [
        ("", "c"),
        ("1 + 1", "english"),
        ("if 1 <", "python"),
        ("'a'", "python"),
    ]:
        assert mutate(text, language, rng) is None
    assert mutate("a < b", "python", rng, "logical") is None
    with pytest.raises(ValueError, match="Unknown mutation 'typo'"):
        mutate("a", "python", rng, "typo")
