"""The data folder: one SQLite file, its format, and the lock that keeps it to one server."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from secrets import token_hex
from typing import Any

from learnstream.schemas.errors import InputError, OperationError

DATA_FORMAT = 1
DATABASE = "learnstream.sqlite"

_LOCK = "in-use.lock"
_BUSY_SECONDS = 120

# `student` is always a digest. Only the journal and the erasures cannot be worked out again.
_TABLES = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL)",
    """CREATE TABLE journal (
        position INTEGER PRIMARY KEY, student BLOB NOT NULL, event BLOB NOT NULL,
        content BLOB NOT NULL, arrived_at REAL NOT NULL, record BLOB NOT NULL,
        UNIQUE (student, event))""",
    """CREATE TABLE erasures (
        student BLOB PRIMARY KEY, erased_at REAL NOT NULL, times INTEGER NOT NULL)""",
    """CREATE TABLE students (
        student BLOB PRIMARY KEY, course TEXT NOT NULL, group_name TEXT, student_id TEXT NOT NULL,
        state BLOB NOT NULL, trail BLOB NOT NULL)""",
    "CREATE INDEX students_by_group ON students (course, group_name)",
    """CREATE TABLE decisions (
        position INTEGER PRIMARY KEY AUTOINCREMENT, student BLOB NOT NULL, skill TEXT NOT NULL,
        record BLOB NOT NULL)""",
    "CREATE INDEX decisions_by_student ON decisions (student, skill)",
)


@contextmanager
def explained() -> Iterator[None]:
    """A full disk or a damaged file becomes a message."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise OperationError(
            f"the data folder cannot be used ({error}); "
            "free some space if its disk is full, or restore it from a backup if it is damaged"
        ) from None


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Hold the folder against other servers. The system lets go if the process dies."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / DATABASE).exists():
        (folder / DATABASE).touch(mode=0o600)
    with explained(), closing(sqlite3.connect(folder / _LOCK, timeout=0)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise OperationError(
                f"{folder} is in use by `learnstream serve` or `rebuild`; stop that first"
            ) from None
        yield


@contextmanager
def connected(folder: Path) -> Iterator[sqlite3.Connection]:
    """A connection whose commits are on the disk when they return. Use it a thread at a time."""
    if not (folder / DATABASE).is_file():
        raise InputError(f"{folder} is not a data folder of `learnstream serve`: no {DATABASE}")
    options: dict[str, Any] = {"isolation_level": None, "check_same_thread": False}
    with explained(), closing(sqlite3.connect(folder / DATABASE, _BUSY_SECONDS, **options)) as db:
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"):
            db.execute(f"PRAGMA {pragma}")
        if not db.execute("SELECT 1 FROM sqlite_master").fetchall():
            _create(db)
        (found,) = db.execute("PRAGMA user_version").fetchone()
        if found != DATA_FORMAT:
            raise OperationError(
                f"{folder} holds data of format {found}, and this learnstream reads format "
                f"{DATA_FORMAT}; upgrade learnstream"
            )
        yield db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """All or nothing, with no other writer in between."""
    with explained(), db:
        db.execute("BEGIN IMMEDIATE")
        yield


def read_fact(db: sqlite3.Connection, name: str) -> Any:
    """`identity` of the folder, the `engine` that made its states, or how many model `switches`."""
    (text,) = db.execute("SELECT json FROM facts WHERE name = ?", [name]).fetchone()
    return json.loads(text)


def write_fact(db: sqlite3.Connection, name: str, value: object) -> None:
    db.execute("REPLACE INTO facts VALUES (?, ?)", [name, json.dumps(value)])


def _create(db: sqlite3.Connection) -> None:
    with transaction(db):
        for statement in _TABLES:
            db.execute(statement)
        for name, value in {"identity": token_hex(4), "engine": None, "switches": 0}.items():
            write_fact(db, name, value)
        db.execute(f"PRAGMA user_version = {DATA_FORMAT}")
