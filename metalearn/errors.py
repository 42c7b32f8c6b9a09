"""The error that tells bad input from a bug."""

import contextlib
from collections.abc import Iterator


class InputError(ValueError):
    """A file, argument or request that cannot be used. The message says why, for the user."""


def check_limit(source: object, amount: int, limit: int, what: str) -> None:
    """Refuses a file or other `source` whose `amount` of `what` is past its `limit`."""
    if amount > limit:
        raise InputError(f"{source} has more {what} than the limit of {limit:,}")


@contextlib.contextmanager
def as_input_error(problem: str, *kinds: type[Exception]) -> Iterator[None]:
    """Reports a parser's errors of these `kinds` as the `problem` with its input."""
    try:
        yield
    except kinds as error:
        raise InputError(f"{problem}: {error}") from error
