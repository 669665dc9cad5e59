"""The server's side of a data folder: taking it over, writing posts, and the chores in between."""

import asyncio
import logging
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection
from typing import Self, TypeVar

from learnstream.engine.engine import Engine
from learnstream.hosts.batching import Batcher
from learnstream.hosts.host import Outcome
from learnstream.hosts.sqlite import decisions, expiring, journal, models
from learnstream.hosts.sqlite.courses import CourseLog
from learnstream.hosts.sqlite.database import FolderError, read_fact, transaction, write_fact
from learnstream.hosts.sqlite.rebuild import rebuild
from learnstream.hosts.sqlite.writer import Writer
from learnstream.journal.migrations import check_upgrade
from learnstream.journal.rebuild import check_active, warn_if_unused
from learnstream.schemas.errors import OperationError
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.workload import work_of
from learnstream.tutoring.editing import Flags

_TENDING_SECONDS = 0.2
_EXPIRING_SECONDS = 3600
_ROOM_BYTES = 1024 * 1024
"""A folder that cannot take this much more is not ready."""

_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


def take_over(db: Connection, folder: Path, given: Engine, flags: Flags) -> Engine:
    """The engine to serve with. Options replace it until the folder has students or was rebuilt."""
    if journal.end(db) and not models.has_engine(db):
        check_upgrade(read_fact(db, "engine"), given)
        _log.warning("Upgrading %s: every student's history is read and applied again", folder)
        rebuild(db, given, flags, drop_courses=False)
    with transaction(db):
        engine, is_used = given, journal.end(db) or read_fact(db, "switches")
        if not is_used and (given.describe() != Engine().describe() or not models.has_engine(db)):
            db.execute("DELETE FROM parameters")
        elif given.differences(active := read_fact(db, "engine")):
            engine = models.load_engine(db, folder, given.learns)
            check_active(active, engine)
            warn_if_unused(given, active)
        models.save_engine(db, engine)
    CourseLog().change(db, lambda contents: flags.logged_changes(contents, is_alone=True))
    return engine


class Server:
    """Drives a `Writer` from the event loop, and remembers whether a write has failed."""

    def __init__(self, writer: Writer, folder: Path) -> None:
        self.writer, self._folder, self._failed = writer, folder, False

    @contextmanager
    def running(self) -> Iterator[Self]:
        with ThreadPoolExecutor(1) as thread:
            self._batcher = Batcher(self._apply, thread, (FolderError,), work_of)
            tending = asyncio.create_task(self._tend())
            try:
                yield self
            finally:
                tending.cancel()

    async def apply(self, events: Sequence[EventStruct]) -> list[Outcome]:
        return await self._batcher.submit(events)

    async def write(self, change: Callable[[Connection], _Result]) -> _Result:
        with self._noting_failure():
            return await asyncio.to_thread(self.writer.write, change)

    async def check(self) -> None:
        """Raise unless the folder can be written."""
        # A small write could succeed where a post has failed, so a doubt is settled by a large one.
        if self._failed or shutil.disk_usage(self._folder).free < _ROOM_BYTES:
            await self.write(lambda db: write_fact(db, "room", " " * _ROOM_BYTES))
            await self.write(lambda db: write_fact(db, "room", None))
            self._failed = False

    def _apply(self, events: Sequence[EventStruct]) -> list[Outcome]:
        with self._noting_failure():
            return self.writer.apply(events)

    async def _tend(self) -> None:
        expired_at = -float("inf")
        while True:
            busy = False
            try:
                if time.monotonic() > expired_at + _EXPIRING_SECONDS:
                    expired_at = time.monotonic()
                    await self.write(expiring.expire)
                    while await self.write(decisions.prune):
                        await asyncio.sleep(0.01)
                busy = await asyncio.to_thread(self.writer.tend)
            except OperationError:
                self._failed = True  # `check` looks into it, and the gateway logs that.
            except Exception as error:
                # The error's own message may quote an event.
                _log.error("deriving a student failed with %s", type(error).__name__)
            await asyncio.sleep(0.001 if busy else _TENDING_SECONDS)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OperationError:
            self._failed = True
            raise
