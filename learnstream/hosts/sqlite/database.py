"""The data folder: one SQLite file, its backups, and the lock that keeps it to one server."""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from secrets import token_hex
from typing import Any

from learnstream.hosts.sqlite.migrations import DATA_FORMAT, MIGRATIONS
from learnstream.schemas.errors import InputError, OperationError

DATABASE = "learnstream.sqlite"
BUSY_SECONDS = 120

_VALUES_AT_ONCE = 32
_STATEMENTS_KEPT = 512  # Each length of a list of values makes a statement of its own.
_LOCK = "in-use.lock"
# On macOS only `fullfsync` empties the drive's own cache.
_PRAGMAS = ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", "secure_delete = ON")


class FolderError(OperationError):
    """The file as a whole cannot be used."""


@contextmanager
def explained() -> Iterator[None]:
    """A block in which a full disk or a damaged file becomes a message."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise FolderError(
            f"the data folder cannot be used ({error}); "
            "free some space if its disk is full, or restore it from a backup if it is damaged"
        ) from None


def create(folder: Path) -> None:
    """Make the folder and its file, for their owner alone, unless they exist."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / DATABASE).exists():
        (folder / DATABASE).touch(mode=0o600)


@contextmanager
def held(folder: Path, by: str = "another", command: str = "serve") -> Iterator[None]:
    """Hold the folder against other servers. The system lets go if the process dies."""
    with explained(), closing(sqlite3.connect(folder / _LOCK, timeout=0)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise OperationError(
                f"{folder} is in use by {by} `learnstream {command}`; stop that first"
            ) from None
        yield


@contextmanager
def connected(folder: Path) -> Iterator[sqlite3.Connection]:
    """A connection whose commits are on the disk when they return. Use it a thread at a time."""
    with _opened(folder) as db:
        set_pragmas(db)
        _migrate(db, folder)
        yield db


def set_pragmas(db: sqlite3.Connection) -> None:
    """For every connection that writes to a folder, as a checkpoint does."""
    for pragma in _PRAGMAS:
        db.execute(f"PRAGMA {pragma}")


def back_up(folder: Path, to: Path) -> None:
    """Make a folder with the same contents and format. It appears whole or not at all."""
    if os.path.lexists(to):
        raise InputError(f"{to} exists, and a backup replaces nothing; give a new name")
    with _opened(folder) as db:
        to.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Python hears a signal only when it runs, and the exception then ends the statement.
        db.set_progress_handler(lambda: None, 10_000)
        with _unfinished(to) as copy:
            try:
                # Unlike a copy of the pages, this takes nothing of deleted rows along.
                db.execute("VACUUM INTO ?", [str((copy / DATABASE).absolute())])
            except sqlite3.DatabaseError as error:
                raise OperationError(f"{folder} could not be copied to {to}: {error}") from None
            with _opened(copy) as copied:
                # The copy knows no stream's cursor.
                write_fact(copied, "identity", token_hex(4))
                copied.execute("UPDATE facts SET json = '{}' WHERE name = 'epochs'")
            copy.rename(to)
    if os.name == "posix":
        os.fsync(parent := os.open(to.parent, os.O_RDONLY))
        os.close(parent)


def make_shrinkable(db: sqlite3.Connection) -> None:
    """Write the file afresh, such that it can give free pages back later. Writers wait for this."""
    db.execute("PRAGMA auto_vacuum = INCREMENTAL")
    db.execute("VACUUM")


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """All or nothing, with no other writer in between."""
    with explained(), db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def snapshot(db: sqlite3.Connection) -> Iterator[None]:
    """A block whose queries all see the same commit. It holds up no writer."""
    with db:
        db.execute("BEGIN")
        yield


def one_value(db: sqlite3.Connection, query: str, *values: object) -> Any:
    """The first value of the query's first row; None if it has no rows."""
    rows = db.execute(query, values).fetchall()
    return rows[0][0] if rows else None


def among(db: sqlite3.Connection, query: str, values: Sequence[object]) -> Iterator[Any]:
    """The rows of a query whose `{}` stands for a list of values, however long."""
    for start in range(0, len(values), _VALUES_AT_ONCE):
        some = values[start : start + _VALUES_AT_ONCE]
        yield from db.execute(query.format(",".join("?" * len(some))), some).fetchall()


def read_fact(db: sqlite3.Connection, name: str) -> Any:
    """One of the folder's single values, which `migrations` lists."""
    return json.loads(one_value(db, "SELECT json FROM facts WHERE name = ?", name))


def write_fact(db: sqlite3.Connection, name: str, value: object) -> None:
    db.execute("REPLACE INTO facts VALUES (?, ?)", [name, json.dumps(value)])


@contextmanager
def _unfinished(backup: Path) -> Iterator[Path]:
    """An empty data folder in NAME.partial, in place of any that a killed run left there."""
    scratch = backup.with_name(f"{backup.name}.partial")
    scratch.mkdir(mode=0o700, exist_ok=True)
    copy = scratch / "unfinished-backup"
    with ExitStack() as afterwards, held(scratch, command="backup"):
        afterwards.callback(_remove_lock, scratch)
        try:
            if copy.exists():
                shutil.rmtree(copy)
            create(copy)
            yield copy
        finally:
            shutil.rmtree(copy, ignore_errors=True)


def _remove_lock(folder: Path) -> None:
    """And the folder too, unless someone keeps files of their own there."""
    with suppress(OSError):
        (folder / _LOCK).unlink()
        folder.rmdir()


@contextmanager
def _opened(folder: Path) -> Iterator[sqlite3.Connection]:
    if not (folder / DATABASE).is_file():
        raise InputError(f"{folder} is not a data folder of `learnstream serve`: no {DATABASE}")
    options: dict[str, Any] = {"isolation_level": None, "check_same_thread": False}
    options["cached_statements"] = _STATEMENTS_KEPT
    with explained(), closing(sqlite3.connect(folder / DATABASE, BUSY_SECONDS, **options)) as db:
        yield db


def _migrate(db: sqlite3.Connection, folder: Path) -> None:
    found = one_value(db, "PRAGMA user_version")
    if found > DATA_FORMAT:
        raise OperationError(
            f"{folder} holds data of format {found}, and this learnstream reads format "
            f"{DATA_FORMAT}; upgrade learnstream"
        )
    if found < DATA_FORMAT:
        # An older server would go on writing the older format.
        with held(folder, by="an older release's") if found else nullcontext(), transaction(db):
            for migration in MIGRATIONS[one_value(db, "PRAGMA user_version") :]:
                migration(db)
            db.execute(f"PRAGMA user_version = {DATA_FORMAT}")
        with suppress(sqlite3.OperationalError):  # If there is no room now, an erasure does it.
            make_shrinkable(db)
