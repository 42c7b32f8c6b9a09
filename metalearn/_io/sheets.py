"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")


def text_cell(cell: str) -> str:
    """A cell that a spreadsheet will not run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not re.fullmatch(r"-\d+", cell) else cell


def original_text(cell: str) -> str:
    """Undoes `text_cell`."""
    return cell[1:] if cell[:1] == "'" and text_cell(cell[1:]) == cell else cell


def csv_file(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    quote_all: bool = False,
    separator: str = ",",
) -> bytes:
    file = io.StringIO()
    writer = csv.writer(
        file, delimiter=separator, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    )
    writer.writerow(header)
    writer.writerows(rows)
    text = file.getvalue()
    # Excel needs a byte-order mark to read UTF-8, and ASCII is simpler without one.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")
