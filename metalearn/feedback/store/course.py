"""A course's folder: a SQLite database that threads and processes share, and a cache."""

import contextlib
import datetime
import hashlib
import json
import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from metalearn._io.atomic import create_private, make_private_folder
from metalearn.errors import InputError
from metalearn.feedback.store.migration import APPLICATION_ID, VERSION, upgrade

PathLike = str | os.PathLike[str]

DATABASE, CACHE, UPLOADS = "course.sqlite", "embeddings", "uploads"

_WAIT_SECONDS = 60
_OTHERS = 0o077


class Course:
    """Opens the course in the folder `path`. Once a write has returned, it is on the disk.

    The course's files are their owner's alone. Opening it closes any that others could read.

    A script passes it to this package's functions, and ends with `close` or a `with` block. Its
    other methods are the package's own.

    Args:
        path: The folder.
        create: Whether to make the course if there is none.

    Raises:
        FileNotFoundError: If there is none, and `create` is false.
        InputError: If the database is another program's, or from a newer metalearn.
        OSError: If it is damaged or cannot be written.
    """

    def __init__(self, path: PathLike, *, create: bool = False) -> None:
        self.path = Path(path).expanduser().resolve()
        self.cache_dir, self.uploads_dir = self.path / CACHE, self.path / UPLOADS
        self._file, self._local = self.path / DATABASE, threading.local()
        self._connections: list[sqlite3.Connection] = []
        # SQLite makes waiting writers poll, which is slow when many students answer at once.
        self._writer = threading.RLock()
        if not create and not self._file.exists():
            raise FileNotFoundError(f"There is no course in {path}. Importing creates one.")
        if self.path.is_file():
            raise NotADirectoryError(f"{path} is a file, and a course is a folder")
        make_private_folder(self.path)
        if not self._file.exists():  # SQLite gives its journals the database's mode.
            with contextlib.suppress(FileExistsError):
                create_private(self._file).close()
        try:
            self._prepare()
            self._close_to_others()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Course":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes every thread's connection."""
        self._local = threading.local()
        while self._connections:
            self._connections.pop().close()

    @property
    def token(self) -> str:
        """The instructor's secret."""
        return self.setting("token")

    def setting(self, name: str) -> str:
        """A setting's value, or "" if it has none."""
        return self.value("SELECT value FROM settings WHERE name = ?", name) or ""

    def set_setting(self, name: str, value: str) -> None:
        self.write("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value)

    def note_input(self, path: PathLike) -> None:
        """Remembers that a file or folder was imported. The name itself is not kept."""
        self.set_setting(_input_setting(Path(path).expanduser().resolve()), str(time.time()))

    def is_input(self, path: Path) -> bool:
        """Whether the existing `path` was imported, by itself or as part of a folder."""
        path = path.resolve()
        imported = (float(self.setting(_input_setting(each)) or 0) for each in path.parents)
        return bool(self.setting(_input_setting(path))) or path.stat().st_mtime < max(imported)

    def check_whole(self) -> None:
        """Raises OSError if the database is damaged, which a query may only answer wrongly."""
        fault = self.value("PRAGMA integrity_check(1)")
        if fault == "ok" and (lost := self.rows("PRAGMA foreign_key_check")):
            fault = f"a row of {lost[0][0]} refers to one of {lost[0][2]} that is gone"
        if fault != "ok":
            raise OSError(
                f"The course's database {self._file} is damaged, so students could be missing "
                "from what it gives. Restore it from a backup. SQLite says: "
                + " ".join(fault.split())
            )

    def write(self, statement: str, *values: Any) -> int:
        with self.writing() as db:
            return db.execute(statement, values).lastrowid or 0  # The number of a new row.

    def write_each(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
        with self.writing() as db:
            db.executemany(statement, rows)

    def value(self, query: str, *values: Any) -> Any:
        return next((row[0] for row in self.rows(query, *values)), None)

    def rows(self, query: str, *values: Any) -> list[tuple[Any, ...]]:
        with self._explained():
            return self._connection().execute(query, values).fetchall()

    def columns(self, count: int, query: str, *values: Any) -> list[list[Any]]:
        """The `count` columns of a long result, in its order. It must have no blob.

        `rows` gives up the interpreter's lock for every row, and waits for it while another thread
        computes. This does so once.
        """
        names = [f"c{number}" for number in range(count)]
        arrays = ", ".join(f"json_group_array({name})" for name in names)
        whole = f"WITH result ({', '.join(names)}) AS ({query}) SELECT {arrays} FROM result"
        return [json.loads(array) for array in self.rows(whole, *values)[0]]

    def reading(self) -> contextlib.AbstractContextManager[sqlite3.Connection]:
        """Within this, every read sees one state of the course."""
        return self._transaction("BEGIN")

    @contextlib.contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Within this, all writes happen or none does."""
        with self._writer, self._transaction("BEGIN IMMEDIATE") as db:
            yield db

    @contextlib.contextmanager
    def rehearsing(self) -> Iterator[sqlite3.Connection]:
        """`writing`, after which the course is as it was."""
        with self.writing() as db:
            db.execute("SAVEPOINT rehearsal")
            try:
                yield db
            finally:
                if db.in_transaction:
                    db.execute("ROLLBACK TO rehearsal")

    def compact(self) -> None:
        """Rewrites the database and empties its log, so that no byte of a deleted row stays."""
        with self._writer:
            self.rows("VACUUM")
            self.rows("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self._explained():
            db = self._connection()
            if db.in_transaction:
                yield db
                return
            db.execute(begin)
            with db:
                yield db

    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "db"):
            db = sqlite3.connect(
                self._file, _WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._connections.append(db)
            db.execute("PRAGMA foreign_keys = ON")
            db.execute("PRAGMA secure_delete = ON")
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA fullfsync = ON")  # On macOS, fsync leaves data in the drive's cache.
            db.execute("PRAGMA cache_size = -32000")  # KiB, so that a large import stays in it.
            self._local.db = db
        return self._local.db

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except UnicodeEncodeError as error:
            raise InputError(f"{error.object[:40]!r} is not valid Unicode") from error
        except sqlite3.DatabaseError as error:
            raise OSError(f"The course's database {self._file} cannot be used: {error}") from error

    def _prepare(self) -> None:
        if not self.rows("SELECT 1 FROM sqlite_master"):
            self.rows("PRAGMA journal_mode = WAL")
        elif self.value("PRAGMA application_id") != APPLICATION_ID:
            raise InputError(f"{self._file} is not the database of a course")
        if (version := self.value("PRAGMA user_version")) > VERSION:
            raise InputError(
                f"{self._file} has version {version}, and this metalearn reads up to {VERSION}. "
                "Upgrade it."
            )
        if version < VERSION:
            with self.writing() as db:
                upgrade(db)
                if not self.token:
                    self.set_setting("token", new_token())

    def _close_to_others(self) -> None:
        """Closes the folder too, unless it has other things, which she may mean to share."""
        own = [*self.path.glob(f"{DATABASE}*"), self.uploads_dir, self.cache_dir]
        if all(path in own for path in self.path.iterdir()):
            own.append(self.path)
        own += self.uploads_dir.rglob("*")
        if self.cache_dir.exists() and self.cache_dir.stat().st_mode & _OTHERS:
            own += self.cache_dir.glob("*")
        for path in own:
            with contextlib.suppress(OSError):  # It is gone, another user's, or has no modes.
                if (mode := path.stat().st_mode) & _OTHERS:
                    path.chmod(mode & ~_OTHERS)


def opened(
    course: Course | PathLike, *, create: bool = False
) -> contextlib.AbstractContextManager[Course]:
    """A folder's course, which is closed afterwards, or one that is open and stays so."""
    if isinstance(course, Course):
        return contextlib.nullcontext(course)
    return Course(course, create=create)


def is_course(course: Course | PathLike) -> bool:
    return isinstance(course, Course) or (Path(course).expanduser() / DATABASE).exists()


def belongs_to_course(path: Path) -> bool:
    """Whether `path` is, or would be taken for, part of any course: its database, say."""
    path = path.resolve()
    for part in (path, *path.parents):
        name = part.name.casefold()
        if (name.startswith(DATABASE) or name in (CACHE, UPLOADS)) and is_course(part.parent):
            return True
    return False


def _input_setting(path: Path) -> str:
    return f"input {hashlib.sha256(os.fsencode(path)).hexdigest()}"


def new_token() -> str:
    """192 random bits, fit for a link."""
    return secrets.token_urlsafe(24)


def now(seconds_ago: float = 0) -> str:
    """The time as the database holds it."""
    then = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=seconds_ago)
    return then.isoformat(timespec="seconds")
