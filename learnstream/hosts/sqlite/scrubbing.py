"""Clearing what deleted rows leave in a folder's files, while posts go on.

`secure_delete` zeroes a deleted row. But when SQLite spread that row's page over others, it may
have left a copy in the page's unused middle. Only `VACUUM` clears those, and it holds up every
writer while it rewrites the file. So they are zeroed here, at times when nothing else can write to
the file. SQLite never reads those bytes. See https://sqlite.org/fileformat2.html.
"""

import os
import struct
import threading
import time
from collections.abc import Iterable
from contextlib import closing
from functools import cache
from io import FileIO
from pathlib import Path
from sqlite3 import Connection, connect

from learnstream.hosts.sqlite.database import (
    BUSY_SECONDS,
    explained,
    make_shrinkable,
    one_value,
    read_fact,
    set_pragmas,
    transaction,
    write_fact,
)
from learnstream.schemas.errors import OperationError

UNSCRUBBED = (
    "erased students are no longer served, but the folder's files may still hold copies of them; "
    "close any other program that reads the database, and run the same `erase` again"
)

_SCRUB_SECONDS = 20.0
_WAIT_SECONDS = 0.05
_PAGE = 4096
_HEADER_BYTES = {2: 12, 10: 8, 13: 8}
"""By the first byte of each kind of b-tree page that holds more than row numbers."""
_POINTER_MAP_STRIDE = _PAGE // 5 + 1
_MOST_PAGES = 2**25
"""Pages outside b-trees start with a page number, whose first byte is 0 or 1 below this."""
_WAL_HEADER, _FRAME_HEADER = 32, 24

_one_at_a_time = threading.Lock()


class _HeldUp(Exception):
    """A reader keeps the WAL from being copied into the file."""


def note_deletion(db: Connection) -> int:
    """Record, in the same transaction, that there is something to scrub."""
    write_fact(db, "unscrubbed", count := int(read_fact(db, "unscrubbed")) + 1)
    return count


def scrub(db: Connection) -> None:
    """Leave nothing of deleted rows in the files. Close the connection after it."""
    if not (count := read_fact(db, "unscrubbed")):
        return
    deadline = time.monotonic() + _SCRUB_SECONDS
    with _one_at_a_time, explained():
        if not _has_known_layout(db):
            make_shrinkable(db)
        else:
            while (count := _try_to_zero_gaps(db)) is None:
                _wait(deadline)
        # A checkpoint holds up every writer while it waits for a reader, so it waits in snatches.
        deadline = time.monotonic() + _SCRUB_SECONDS
        db.execute(f"PRAGMA busy_timeout = {_WAIT_SECONDS * 1000:.0f}")
        try:
            while one_value(db, "PRAGMA wal_checkpoint(TRUNCATE)"):
                _wait(deadline)
        finally:
            db.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
    with transaction(db):
        if read_fact(db, "unscrubbed") == count:
            write_fact(db, "unscrubbed", 0)


def _has_known_layout(db: Connection) -> bool:
    names = ("page_size", "auto_vacuum", "journal_mode", "page_count")
    *layout, pages = (one_value(db, f"PRAGMA {name}") for name in names)
    reserved_bytes = _read(_file(db), 20, 1)
    return layout == [_PAGE, 2, "wal"] and reserved_bytes == b"\0" and pages < _MOST_PAGES // 2


def _try_to_zero_gaps(db: Connection) -> int | None:
    """The count of `note_deletion` that this has covered; None if a reader was in the way."""
    file = _file(db)
    try:
        with closing(connect(file.name, BUSY_SECONDS, isolation_level=None)) as other:
            set_pragmas(other)
            other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            # No checkpoint passes a reader, so from here the file is still, and posts fill the WAL.
            with transaction(db):
                _checkpoint(other)
                other.execute("BEGIN")
                pages = one_value(other, "PRAGMA page_count")
                read_fact(other, "unscrubbed")
            _zero_gaps(file, range(2, pages + 1))
            # Those posts may have read a page before it was zeroed.
            with transaction(db):
                other.execute("COMMIT")
                _zero_gaps(file, _pages_in_wal(Path(f"{file.name}-wal"), _checkpoint(other)))
                return note_deletion(db)  # A commit makes other connections drop their caches.
    except _HeldUp:
        return None


def _checkpoint(db: Connection) -> int:
    """Copy the whole WAL into the file, and count its frames."""
    for _ in range(5):
        ((busy, frames, copied),) = db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        if not busy and frames == copied:
            return int(frames)
        time.sleep(_WAIT_SECONDS)
    raise _HeldUp


def _pages_in_wal(path: Path, frames: int) -> set[int]:
    with FileIO(path) as wal:
        places = (_WAL_HEADER + frame * (_FRAME_HEADER + _PAGE) for frame in range(frames))
        return {int.from_bytes(_read(wal, place, 4)) for place in places}


def _zero_gaps(file: FileIO, numbers: Iterable[int]) -> None:
    """Zero the space between each page's cell pointers and its cells."""
    for number in numbers:
        if number == 1 or (number - 2) % _POINTER_MAP_STRIDE == 0:
            continue
        page = _read(file, offset := (number - 1) * _PAGE, _PAGE)
        if len(page) == _PAGE and (header := _HEADER_BYTES.get(page[0])):
            cells, end = struct.unpack_from(">HH", page, 3)
            start = header + 2 * cells
            if start < end <= _PAGE and page.count(0, start, end) < end - start:
                file.seek(offset + start)
                file.write(bytes(end - start))
    os.fsync(file.fileno())


def _wait(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise OperationError(UNSCRUBBED)
    time.sleep(5 * _WAIT_SECONDS)


def _read(file: FileIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _file(db: Connection) -> FileIO:
    path = one_value(db, "SELECT file FROM pragma_database_list WHERE name = 'main'")
    return _kept_open(path, Path(path).stat().st_ino)


@cache
def _kept_open(path: str, _inode: int) -> FileIO:
    # Closing it would drop the locks that SQLite holds on the file in this process.
    file = FileIO(os.open(path, os.O_RDWR | getattr(os, "O_BINARY", 0)), "r+", closefd=False)
    file.name = path
    return file
