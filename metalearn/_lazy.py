"""Packages that import a name when it is first used, so that a command loads only what it needs."""

import ast
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from typing import Any


def on_first_use(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The package's `__getattr__` and `__dir__`, for its imports under `if TYPE_CHECKING:`.

    So there is one list of them, which editors, mypy and the check of the layers read too.
    """
    module = sys.modules[package]
    sources = {
        alias.asname or alias.name: (str(node.module), alias.name)
        for block in ast.parse(inspect.getsource(module)).body
        if isinstance(block, ast.If)
        for node in block.body
        if isinstance(node, ast.ImportFrom) and node.module != package
        for alias in node.names
    }

    def get(name: str) -> Any:
        if name in sources:
            source, original = sources[name]
            setattr(module, name, getattr(importlib.import_module(source), original))
            return getattr(module, name)
        if name.isidentifier() and importlib.util.find_spec(f"{package}.{name}"):
            return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return get, lambda: sorted({*vars(module), *sources})
