"""The kinds of bad input that the web app answers with a status of their own."""

from metalearn.errors import InputError


class NotFoundError(InputError, LookupError):
    """The course has no such question, submission, option or link."""


class ConflictError(InputError):
    """What a person acted on has changed since it was shown to them."""
