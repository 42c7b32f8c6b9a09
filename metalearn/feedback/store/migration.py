"""Bringing a database to the present version.

`schema/N.sql` or, in alphabetical order, `schema/N-*.sql` take version N - 1 to N. A new course
starts at 0 and takes every step, so it cannot differ from an upgraded one. A released file never
changes.
"""

import sqlite3
from importlib import resources

VERSION = 2
APPLICATION_ID = int.from_bytes(b"mlfb")


def upgrade(db: sqlite3.Connection) -> None:
    """Takes the missing steps, within the caller's transaction."""
    (stored,) = db.execute("PRAGMA user_version").fetchone()
    files = sorted(resources.files(__package__).joinpath("schema").iterdir(), key=str)
    for version in range(stored + 1, VERSION + 1):
        for file in files:
            if file.name.startswith((f"{version}.", f"{version}-")):
                # `executescript` would commit the transaction first.
                for statement in file.read_text("utf-8").split(";\n"):
                    db.execute(statement)
        db.execute(f"PRAGMA user_version = {version}")
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
