"""Wording that the importers' notes and errors share."""

from collections.abc import Iterable

_SHOWN = 20


def listed(names: Iterable[str]) -> str:
    """Quoted names, cut short if there are many.

    >>> listed(["a", "b"])
    "'a', 'b'"
    """
    quoted = [repr(name[:80]) for name in names]
    rest = f" and {len(quoted) - _SHOWN:,} more" if len(quoted) > _SHOWN else ""
    return ", ".join(quoted[:_SHOWN]) + rest


def note(lead: str, names: Iterable[str]) -> tuple[str, ...]:
    """A sentence that lists `names`, or none if there are none."""
    text = listed(names)
    return (f"{lead}: {text}.",) if text else ()
