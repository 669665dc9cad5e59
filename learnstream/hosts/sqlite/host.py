"""The embedded host: the engine in this process, with journal and states in one SQLite file."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, contextmanager
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import Any, TypeVar

from prometheus_client import CollectorRegistry

from learnstream.engine.description import Description
from learnstream.engine.engine import Engine
from learnstream.engine.history import Arrival
from learnstream.engine.learning import Learnt
from learnstream.hosts.announcing import Member
from learnstream.hosts.batching import Batcher
from learnstream.hosts.host import (
    STUDENTS_AT_ONCE,
    Announcement,
    Audience,
    Host,
    Inheritance,
    Outcome,
    Plan,
    Rebuilt,
    Rejected,
    Revocation,
    Student,
    check_accepted,
)
from learnstream.hosts.memory import Chances, MemoryHost
from learnstream.hosts.metrics import ModelMetrics
from learnstream.hosts.sqlite import database, erasing, expiring, journal, models, students
from learnstream.hosts.sqlite.courses import CourseLog
from learnstream.hosts.sqlite.database import explained, one_value, read_fact
from learnstream.hosts.sqlite.decisions import DecisionReader, begin_epoch
from learnstream.hosts.sqlite.migrations import DATA_FORMAT
from learnstream.hosts.sqlite.rebuild import rebuild
from learnstream.hosts.sqlite.scrubbing import UNSCRUBBED
from learnstream.hosts.sqlite.serving import Server, take_over
from learnstream.hosts.sqlite.writer import Writer
from learnstream.journal.records import NO_PAST
from learnstream.journal.retention import Retention
from learnstream.schemas.canonical import canonical_json
from learnstream.schemas.dead_letters import DeadLetter
from learnstream.schemas.event_structs import EventStruct, PlayStruct
from learnstream.schemas.identity import StudentKey, student_digest
from learnstream.schemas.marks import Mark
from learnstream.schemas.workload import in_batches, work_of
from learnstream.tutoring.contents import Contents
from learnstream.tutoring.editing import NO_FLAGS, Flags

_AMENDING_WORK = 1000
_TURN_SECONDS = 0.05
"""A pause in which a server that is waiting to write can get its turn."""

_Result = TypeVar("_Result")


class EmbeddedHost(Host):
    """A host on a data folder. It caches no state, so commands can write beside a server."""

    def __init__(self, engine: Engine | None, folder: Path, flags: Flags = NO_FLAGS) -> None:
        super().__init__(engine, flags)
        self.place, self._folder, self._decisions = str(folder), folder, DecisionReader()
        self._writer: Writer | None = None

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        with database.connected(self._folder) as self._db, ThreadPoolExecutor(1) as self._thread:
            read = partial(self._read_states, students.each)
            self._reads = Batcher(read, self._thread, most_work=STUDENTS_AT_ONCE)
            yield

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        database.create(self._folder)
        async with self.connected():
            with database.held(self._folder):
                self.engine = await self._query(take_over, self._folder, self.engine, self.flags)
                await asyncio.to_thread(self.engine.warm_up)
                with (
                    self._writing(self.engine, self.registry) as writer,
                    Server(writer, self._folder).running() as self._server,
                ):
                    self._writer, self.contents = writer, writer.learner.contents
                    yield

    async def check(self) -> None:
        await self._server.check()
        await self._query(read_fact, "identity")

    async def apply(self, events: Sequence[EventStruct]) -> list[Outcome]:
        return await self._server.apply(events)

    async def conflicts(self, events: Sequence[EventStruct]) -> list[EventStruct]:
        records = journal.incoming(events, list(map(canonical_json, events)), time.time())
        stored = await self._query(lambda db: [journal.content_of(db, one) for one in records])
        pairs = zip(records, stored, strict=True)
        return [record.event for record, earlier in pairs if earlier not in (None, record.content)]

    async def decisions(
        self, audience: Audience, cursor: str | None
    ) -> tuple[list[Announcement], str]:
        return await self._query(self._decisions.read, audience, cursor)

    async def keep_rejected(self, rejected: Sequence[Rejected]) -> None:
        await self._server.write(lambda db: expiring.keep_letters(db, rejected))

    async def revoke(self, revocations: Sequence[Revocation]) -> None:
        await self._change(lambda db: expiring.revoke(db, revocations))

    async def revocations(self, position: int) -> tuple[list[Revocation], int]:
        return await self._query(expiring.revocations, position)

    async def drop_revocations(self, revocations: Sequence[Revocation]) -> None:
        await self._change(lambda db: expiring.drop_revocations(db, revocations))

    async def student(self, key: StudentKey) -> Student | None:
        (found,) = await self._reads.submit([key])
        self._take_engine()
        return found

    async def in_class(self, course: str, group: str | None) -> AsyncIterator[list[Student]]:
        last = None
        while part := await self._states(students.in_class, course, group, last):
            last = part[-1].student_id
            yield part

    async def learnt(self) -> Learnt:
        if self._writer:
            learnt, self.engine = self._writer.learner.learnt, self._writer.engine
            return learnt
        return await self._query(models.load_learnt, self.engine)

    async def parameter_records(self) -> list[bytes]:
        return await self._query(models.parameter_records)

    async def active(self) -> Description:
        active: Description = await self._query(read_fact, "engine")
        return active

    async def active_engine(self, learn: bool) -> Engine:
        return await self._query(models.load_engine, self._folder, learn)

    async def groups(self) -> dict[tuple[str, str | None], int]:
        return await self._query(students.groups)

    async def courses(self) -> set[str]:
        return set(await self._query(journal.courses))

    async def history(self, key: StudentKey) -> list[Arrival]:
        return await self._query(journal.history, student_digest(*key))

    async def journal(self) -> AsyncIterator[list[Arrival]]:
        position, end = 0, await self._query(journal.end)
        while rows := await self._query(journal.page, position, end):
            position = rows[-1].position
            yield [row.arrival for row in rows if row.kind == "event"]

    async def marks(self, keys: Sequence[StudentKey] | None = None) -> list[Mark]:
        return await self._query(journal.marks, keys and [student_digest(*key) for key in keys])

    async def courses_of(self, student_id: str) -> set[str]:
        return await self._query(journal.courses_of, student_id)

    async def live_chances(self, log: Sequence[PlayStruct]) -> Chances:
        if not await self._query(models.has_engine):
            return {}
        engine = await self._query(models.load_engine, self._folder)
        return MemoryHost(engine, await self.read_courses()).chances(log)

    async def dead_letters(self) -> AsyncIterator[DeadLetter]:
        position = 0
        while letters := await self._query(expiring.letters, position):
            position = letters[-1].origin.offset
            for letter in letters:
                yield letter

    async def status(self) -> dict[str, Any]:
        return await self._query(_status)

    async def read_courses(self) -> Contents:
        return await self._query((self._writer.courses if self._writer else CourseLog()).read)

    async def change_courses(self, plan: Plan) -> None:
        if self._writer:
            await asyncio.to_thread(self._writer.change_courses, plan)
            self.contents = self._writer.learner.contents
            return
        await self._apart(CourseLog().change, plan)
        if await self._query(models.has_engine):
            await self.amend([])  # No server may be there to derive the students.

    async def amend(self, events: Sequence[EventStruct]) -> None:
        async with self._operating() as writer:
            check_accepted(await _apply_in_turns(writer, events, teach=True))
            while await asyncio.to_thread(writer.tend, paced=False):
                await asyncio.sleep(_TURN_SECONDS)

    async def carry_events(self, events: Sequence[EventStruct], teach: bool) -> list[Outcome]:
        async with self._operating() as writer:
            return await _apply_in_turns(writer, events, teach)

    async def hand_over(self, inheritances: Sequence[Inheritance]) -> None:
        async with self._operating() as writer:
            for some in in_batches(inheritances, lambda _: 1, STUDENTS_AT_ONCE):
                await asyncio.to_thread(writer.hand_over, some)

    async def erase(
        self, keys: Sequence[StudentKey], unless_kept: Retention | None = None
    ) -> dict[StudentKey, int]:
        return await self._apart(erasing.erase, keys, unless_kept)

    async def _carry_marks(self, marks: Sequence[Mark]) -> None:
        await self._apart(erasing.carry, marks)

    async def _add_parameters(self, records: Sequence[bytes]) -> None:
        await self._apart(models.add_parameters, records)
        if self._writer:
            await asyncio.to_thread(self._writer.follow_others)

    async def rebuild(
        self, engine: Engine, drop_courses: bool, report: Callable[[str], None]
    ) -> Rebuilt:
        return await self._apart(rebuild, engine, self.flags, drop_courses)

    @asynccontextmanager
    async def _operating(self) -> AsyncIterator[Writer]:
        """The server's writer, or for a command one with the folder's own models."""
        if self._writer:
            yield self._writer
            return
        engine = await self._query(models.load_engine, self._folder)
        with self._writing(engine, CollectorRegistry()) as writer:
            yield writer

    @contextmanager
    def _writing(self, engine: Engine, registry: CollectorRegistry) -> Iterator[Writer]:
        soon = asyncio.get_running_loop().call_soon_threadsafe
        metrics = ModelMetrics(registry)
        with (
            database.connected(self._folder) as db,
            closing(
                Writer(db, self._folder, engine, metrics, lambda news: soon(self._ring, news))
            ) as writer,
        ):
            begin_epoch(db)
            yield writer

    def _ring(self, news: list[Member] | None) -> None:
        if self._writer:
            self.engine, self.contents = self._writer.engine, self._writer.learner.contents
        if news is None:
            self.notifier.notify_all()
        else:
            self.notifier.notify(news)

    async def _query(self, query: Callable[..., _Result], *arguments: object) -> _Result:
        with explained():
            return await asyncio.wrap_future(self._thread.submit(query, self._db, *arguments))

    async def _change(self, change: Callable[[Connection], None]) -> None:
        """Make a small change: through the server's writer, or for a command directly."""
        if self._writer:
            await self._server.write(change)
        else:
            with database.transaction(self._db):
                change(self._db)

    async def _states(self, query: Callable[..., _Result], *arguments: object) -> _Result:
        """Read states. If they are a new rebuild's, `engine` is that rebuild's by then too."""
        found = await asyncio.wrap_future(self._thread.submit(self._read_states, query, *arguments))
        self._take_engine()
        return found

    def _read_states(self, query: Callable[..., _Result], *arguments: object) -> _Result:
        with explained():
            found = query(self._db, *arguments)
            if self._writer and read_fact(self._db, "switches") != self._writer.switches:
                self._writer.follow_others()
        return found

    def _take_engine(self) -> None:
        if self._writer:
            self.engine = self._writer.engine

    async def _apart(self, operation: Callable[..., _Result], *arguments: object) -> _Result:
        """Run a long operation on a connection of its own, so that it holds up no read."""
        with database.connected(self._folder) as db:
            await asyncio.to_thread(begin_epoch, db)
            return await asyncio.to_thread(operation, db, *arguments)


async def _apply_in_turns(
    writer: Writer, events: Sequence[EventStruct], teach: bool
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for batch in in_batches(events, work_of, _AMENDING_WORK):
        await asyncio.sleep(_TURN_SECONDS if outcomes else 0)
        outcomes += await asyncio.to_thread(writer.apply, batch, teach)
    return outcomes


def _status(db: Connection) -> dict[str, Any]:
    counted = {
        "students": "students",
        "events": "journal WHERE kind = 'event'",
        "erased_students": "marks WHERE erased_at IS NOT NULL",
        "dead_letters": "dead_letters",
    }
    return {
        "format": DATA_FORMAT,
        "engine": read_fact(db, "engine"),
        "generation": NO_PAST.generation(read_fact(db, "switches")),
        **{name: one_value(db, f"SELECT count(*) FROM {rows}") for name, rows in counted.items()},
        "answers_without_skills": one_value(db, "SELECT coalesce(sum(answers), 0) FROM unskilled"),
        "caught_up": not one_value(db, "SELECT 1 FROM unsettled LIMIT 1"),
        "problems": [UNSCRUBBED] if read_fact(db, "unscrubbed") else [],
        "notes": [],
    }
