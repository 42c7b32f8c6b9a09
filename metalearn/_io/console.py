"""Printing that does not depend on the locale."""

import io
import sys


def escape_unprintable() -> None:
    """Has standard output escape what its encoding lacks, as standard error does, and not raise.

    Redirected output has the locale's encoding, such as cp1252 or ASCII.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
