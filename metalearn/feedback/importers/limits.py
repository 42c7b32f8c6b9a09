"""What an import may hold, beyond the limits in `_io`. docs/instructors/importing.md lists all."""

MAX_ROWS = 200_000
MAX_CELLS = 20_000_000
MAX_OPTIONS = 1_000
MAX_LEVELS = 101
MAX_QUESTIONS = 1_000
MAX_FILE_BYTES = 32 << 20
MAX_ZIP_BYTES = 256 << 20
MAX_TESTS = 2_000
MAX_OUTPUT_CHARACTERS = 4_000
MAX_TEXT_CHARACTERS = 256 << 20
