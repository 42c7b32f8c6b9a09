"""Imports of optional libraries."""

import importlib
from types import ModuleType


def import_extra(extra: str, module: str) -> ModuleType:
    """Imports `module`, or raises an ImportError that says how to install the `extra`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{module} cannot be imported. Install the `{extra}` extra of metalearn-jax, which is "
            f"not on PyPI: run pip install '.[{extra}]' in its source folder, or "
            f"pip install 'metalearn-jax[{extra}] @ git+URL' with its repository's URL. ({error})"
        ) from error
