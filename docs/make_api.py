"""Prints docs/api.md: the signature and docstring of every public name."""

import dataclasses
import enum
import importlib
import inspect
from collections.abc import Iterator
from typing import Any

PACKAGES = (
    *("", ".training", ".ops", ".nets", ".data", ".metrics", ".protocols", ".plots", ".testing"),
    *(".classify", ".prototransformer", ".feedback"),
)
_NOT_SHOWN = "self", "parent"
_INTERNAL = {
    *("Course.setting", "Course.columns", "Course.reading", "Course.writing"),
    *("Encoder.states", "Gradebook.distinct", "KernelModel.joint_model"),
}
"""Methods of public classes that only the package's other modules are meant to call."""


def arguments(thing: Any) -> str:
    """The signature without annotations, whose spelling changes with Python and JAX."""
    parts: list[str] = []
    is_module = hasattr(thing, "parent")  # Flax adds `parent` and `name` to each.
    for name, p in inspect.signature(thing).parameters.items():
        if name in _NOT_SHOWN or (is_module and name == "name"):
            continue
        if p.kind is p.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")  # type: ignore[call-overload]
        default = getattr(p.default, "__name__", None) or repr(p.default)
        parts.append(stars + name + ("" if p.default is p.empty else f"={default}"))
    return f"({', '.join(parts)})"


def entry(name: str, thing: Any) -> Iterator[str]:
    if not getattr(thing, "__module__", "").startswith("metalearn"):
        yield f"### `{name}`\n\n" + ("A type." if callable(thing) else f"`{thing!r}`")
        return
    if inspect.isclass(thing) and issubclass(thing, enum.Enum):  # Its signature varies by Python.
        members = ", ".join(f"{key}={member.value}" for key, member in thing.__members__.items())
        yield f"### `{name}`\n\n```text\n{members}\n\n{inspect.getdoc(thing)}\n```"
        return
    if inspect.isclass(thing) and issubclass(thing, Exception):  # It has no signature.
        base = thing.__bases__[0].__name__
        yield f"### `{name}`\n\n```text\nclass {name}({base})\n\n{inspect.getdoc(thing)}\n```"
        return
    yield f"### `{name}`\n\n```text\n{name}{arguments(thing)}\n\n{inspect.getdoc(thing)}\n```"
    fields = {f.name for f in dataclasses.fields(thing)} if dataclasses.is_dataclass(thing) else ()
    for key, member in vars(thing).items() if inspect.isclass(thing) else ():
        shown = inspect.isfunction(member) or isinstance(member, property)
        private = key.startswith("_") or f"{name}.{key}" in _INTERNAL
        if shown and member.__doc__ and not private and key not in fields:
            call = "" if isinstance(member, property) else arguments(member)
            yield f"```text\n{name}.{key}{call}\n\n{inspect.getdoc(member)}\n```"


def reference() -> str:
    parts = ["# API reference", "`make api` writes this page. Names that are not here are private."]
    seen: dict[int, str] = {}
    for package in map(importlib.import_module, (f"metalearn{name}" for name in PACKAGES)):
        parts += [f"## `{package.__name__}`", str(inspect.getdoc(package))]
        for name in package.__all__:
            thing = getattr(package, name)
            own_name = getattr(thing, "__name__", name)
            if own_name != name and own_name in package.__all__:
                parts.append(f"### `{name}`\n\nAnother name for `{own_name}`.")
            elif callable(thing) and id(thing) in seen:
                parts.append(f"### `{name}`\n\nThe same as `{seen[id(thing)]}`.")
            elif not inspect.ismodule(thing):
                parts += entry(name, thing)
                seen[id(thing)] = f"{package.__name__}.{name}"
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
