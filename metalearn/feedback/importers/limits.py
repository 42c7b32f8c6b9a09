"""What an import may hold. docs/importing.md lists these."""

MAX_SHEET_BYTES = 256 << 20
MAX_ROWS = 200_000
MAX_CELLS = 20_000_000
MAX_OPTIONS = 1_000
MAX_QUESTIONS = 1_000
MAX_MEMBERS = 250_000
MAX_DEPTH = 32
MAX_UNPACKED_BYTES = 4 << 30
MAX_FILE_BYTES = 32 << 20
MAX_TEXT_CHARACTERS = 256 << 20
MAX_RATIO = 200
RATIO_FROM_BYTES = 32 << 20


def check(source: str, amount: int, limit: int, what: str) -> None:
    """Refuses an `amount` of `what` that is past its limit."""
    if amount > limit:
        raise ValueError(f"{source} has more {what} than the limit of {limit:,}")
