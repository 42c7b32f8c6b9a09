"""Making a course's tables, and bringing an earlier version's rows into them.

Every course gets its tables from `schema.sql`, so an upgraded one cannot differ from a new one.
They are filled from the course's own, and then `from_version_N.sql` runs for the course's version
and for each later one.
"""

import sqlite3
from importlib import resources

VERSION = 3
APPLICATION_ID = int.from_bytes(b"mlfb")


def upgrade(db: sqlite3.Connection) -> None:
    """Works within the caller's transaction, and leaves no copy of the earlier tables."""
    (stored,) = db.execute("PRAGMA user_version").fetchone()
    if stored == VERSION:  # Another process was first.
        return
    indexes, tables = (_names(db, "main", kind) for kind in ("index", "table"))
    for name in tables:
        db.execute(f"ALTER TABLE {name} RENAME TO {name}_old")
    for name in indexes:
        db.execute(f"DROP INDEX {name}")
    db.execute("PRAGMA defer_foreign_keys = ON")
    _run(db, "schema.sql")
    if stored > 1:  # The tables of version 1 have another shape, so its file fills them itself.
        for name in tables:
            _copy(db, name)
    for version in range(stored or VERSION, VERSION):
        _run(db, f"from_version_{version}.sql")
    # The latest first, since SQLite would search it for each row of a table that it refers to.
    order = dict.fromkeys([*filter(tables.__contains__, _names(db, "main", "table")), *tables])
    for name in (*(f"{name}_old" for name in reversed(order)), *_names(db, "temp", "table")):
        db.execute(f"DROP TABLE {name}")
    db.execute(f"PRAGMA user_version = {VERSION}")
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")


def _copy(db: sqlite3.Connection, table: str) -> None:
    """The columns that a table still has, and its rows' numbers, to which others refer."""
    query = """SELECT group_concat(name) FROM pragma_table_info(?1)
        WHERE name IN (SELECT name FROM pragma_table_info(?1 || '_old'))"""
    (columns,) = db.execute(query, (table,)).fetchone()
    # The highest number that it ever gave, whose row may be gone.
    db.execute("UPDATE sqlite_sequence SET name = ?1 WHERE name = ?1 || '_old'", (table,))
    db.execute(f"INSERT INTO {table} (rowid, {columns}) SELECT rowid, {columns} FROM {table}_old")


def _names(db: sqlite3.Connection, database: str, kind: str) -> list[str]:
    query = f"SELECT name FROM {database}.sqlite_master WHERE type = ? AND name NOT LIKE 'sqlite%'"
    return [name for (name,) in db.execute(f"{query} ORDER BY rowid", (kind,))]


def _run(db: sqlite3.Connection, name: str) -> None:
    """`executescript` would commit the transaction first."""
    for statement in resources.files(__package__).joinpath(name).read_text("utf-8").split(";\n"):
        db.execute(statement)
