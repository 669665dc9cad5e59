"""The cluster host: it publishes to Kafka, and reads what the workers make of it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from typing import Any, TypeVar

from pydantic import TypeAdapter

from learnstream.broker import Reader, Record, Writer
from learnstream.engine.description import Description
from learnstream.engine.engine import Engine
from learnstream.engine.history import Arrival
from learnstream.engine.learning import Learnt
from learnstream.engine.outcomes import CONFLICT
from learnstream.engine.state import dump_state
from learnstream.hosts.batching import Batcher
from learnstream.hosts.cluster import erase, histories, revoking
from learnstream.hosts.cluster.bundles import engine_of
from learnstream.hosts.cluster.courses import CourseLog
from learnstream.hosts.cluster.dead_letters import dead_letter
from learnstream.hosts.cluster.errors import UnavailableError
from learnstream.hosts.cluster.follower import Follower
from learnstream.hosts.cluster.inbox import name_of
from learnstream.hosts.cluster.journal import JOURNAL_FORMAT, SWITCH_PARTITION, Switch
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.marks import active_switch, carry, carry_events, hand_over, marks
from learnstream.hosts.cluster.parameters import add_parameters, newest_parameters
from learnstream.hosts.cluster.posting import Posting
from learnstream.hosts.cluster.rebuild import rebuild
from learnstream.hosts.cluster.relearning import Priors
from learnstream.hosts.cluster.state_reader import OtherEngineError, StateReader
from learnstream.hosts.cluster.status import gather_status
from learnstream.hosts.cluster.streams import Streams
from learnstream.hosts.cluster.switching import find_switch
from learnstream.hosts.host import (
    REJECTED_AT,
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
)
from learnstream.hosts.memory import Chances
from learnstream.journal.rebuild import warn_if_unused
from learnstream.journal.retention import Retention
from learnstream.schemas.canonical import canonical_json
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.dead_letters import DeadLetter, Origin
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.event_structs import EventStruct, PlayStruct
from learnstream.schemas.events import naming_course
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.marks import Mark
from learnstream.schemas.outputs import Prediction
from learnstream.schemas.topics import student_key
from learnstream.schemas.workload import work_of
from learnstream.tutoring.contents import Contents
from learnstream.tutoring.editing import NO_FLAGS, Flags

_START_SECONDS = 10
_READY_SECONDS = 5
_FOLLOWING_SECONDS = 0.25
_READS_AT_ONCE = 500

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


class ClusterHost(Host):
    """A host on Kafka and Redis. It keeps nothing that matters, so many can run side by side."""

    def __init__(
        self,
        engine: Engine | None,
        kafka: KafkaSettings,
        redis: RedisSettings,
        wait_seconds: float,
        flags: Flags = NO_FLAGS,
    ) -> None:
        super().__init__(engine, flags)
        self.place = f"the cluster at {kafka.kafka}, prefix {kafka.prefix}"
        self._settings, self._wait_seconds, self._loading = kafka, wait_seconds, asyncio.Lock()
        self._states, self._streams = StateReader(redis, kafka.prefix), Streams(self, kafka.topics)
        self._store = self._states.store
        self._taking_courses = asyncio.Lock()
        self._probe: asyncio.Future[Any] | None = None

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with KafkaClient.open(self._settings) as self._kafka:
            _ = self._kafka.journal  # Names a wrong prefix, before a vaguer error can.
            self._courses = CourseLog(self._kafka, self._store)
            self._students = self._batched(self._states.states)
            self._learnt = self._batched(
                lambda each: [self._states.learnt(self.engine)] * len(each)
            )
            yield

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        topics, soon = self._settings.topics, asyncio.get_running_loop().call_soon_threadsafe
        outputs = [topics.predictions, topics.decisions, topics.dead_letters]
        listen = partial(Reader, self._settings, outputs, from_start=False)
        follower = Follower(
            listen, lambda got: soon(self._take, got), lambda new: soon(self._start_afresh, new)
        )
        async with AsyncExitStack() as stack:
            writer = stack.enter_context(closing(Writer(self._settings, topics.gameplay)))
            await self._await_workers()
            await asyncio.to_thread(self.engine.warm_up)
            await stack.enter_async_context(self.connected())
            switch = await find_switch(self._kafka, self._store)
            if switch is None or switch.format < JOURNAL_FORMAT:
                raise OperationError(
                    "start a `learnstream worker` of this version and prefix first"
                )
            warn_if_unused(self.engine, switch.engine)
            await self._follow(switch)
            await self.change_courses(self.flags.logged_changes)
            stack.callback(asyncio.create_task(self._keep_following()).cancel)
            await revoking.take_over_links(self._kafka, self._store.redis)
            thread = stack.enter_context(ThreadPoolExecutor(1))
            self._posting = Posting(
                self._batched(self._states.standing),
                Batcher(partial(_publish, writer), thread, (OperationError,), work_of).submit,
                self._batched(self._states.aftermath),
                self._kafka,
                self._wait_seconds,
            )
            stack.callback(follower.stop)
            self._start_afresh(reader := listen())
            follower.start(reader)
            yield

    async def check(self) -> None:
        # Kafka keeps events while Redis is away.
        if self._probe is None or self._probe.done():
            # Checks share one question, since an unanswered one holds a thread for a minute.
            places = self._kafka.places(self._settings.topics.gameplay)
            self._probe = asyncio.gather(self._kafka.ends(places), return_exceptions=True)
        try:
            async with asyncio.timeout(_READY_SECONDS):
                (answer,) = await asyncio.shield(self._probe)
        except TimeoutError:
            raise OperationError(f"Kafka at {self._settings.kafka} does not answer") from None
        if isinstance(answer, BaseException):
            raise answer

    async def apply(self, events: Sequence[EventStruct]) -> list[Outcome]:
        return await self._posting.apply(events)

    async def conflicts(self, events: Sequence[EventStruct]) -> list[EventStruct]:
        pairs = zip(events, await self._posting.standings(events), strict=True)
        return [event for event, standing in pairs if standing == CONFLICT]

    async def decisions(
        self, audience: Audience, cursor: str | None
    ) -> tuple[list[Announcement], str]:
        return await self.under_one_engine(lambda: self._streams.read(audience, cursor))

    async def keep_rejected(self, rejected: Sequence[Rejected]) -> None:
        origin, limit = Origin(topic=REJECTED_AT, partition=0, offset=0), self._kafka.letter_limit
        letters = [
            (None, dead_letter(kind, cause, origin, key and student_key(*key), record, limit))
            for kind, cause, record, key in rejected
        ]
        await self._kafka.send({(self._settings.topics.dead_letters, 0): letters})

    async def revoke(self, revocations: Sequence[Revocation]) -> None:
        await revoking.append(self._kafka, revocations)

    async def revocations(self, position: int) -> tuple[list[Revocation], int]:
        return await revoking.read(self._kafka, position)

    async def drop_revocations(self, revocations: Sequence[Revocation]) -> None:
        await revoking.drop(self._kafka, revocations)

    async def student(self, key: StudentKey) -> Student | None:
        (state,) = await self._students([key])
        return Student(key[1], dump_state(state), state) if state else None

    async def students(self, keys: Sequence[StudentKey]) -> dict[StudentKey, Student]:
        states = zip(keys, await self._students(keys), strict=True)
        return {key: Student(key[1], dump_state(state), state) for key, state in states if state}

    async def in_class(self, course: str, group: str | None) -> AsyncIterator[list[Student]]:
        members = await self._read(lambda: self._states.members(course, group))
        for start in range(0, len(members), STUDENTS_AT_ONCE):
            part = members[start : start + STUDENTS_AT_ONCE]
            stored = await self._read(partial(self._states.stored_under, part))
            yield [Student(student_id, state) for (_, student_id), state in stored.items()]

    async def groups(self) -> dict[tuple[str, str | None], int]:
        return await asyncio.to_thread(self._states.groups)

    async def history(self, key: StudentKey) -> list[Arrival]:
        return await histories.student_history(self._kafka, self._store, student_key(*key))

    async def learnt(self) -> Learnt:
        return (await self._learnt([None]))[0]

    async def parameter_records(self) -> list[bytes]:
        switch = await active_switch(self._kafka, self._store)
        return (await newest_parameters(self._kafka, self._store, switch))[1]

    async def active(self) -> Description:
        return (await active_switch(self._kafka, self._store)).engine

    async def active_engine(self, learn: bool) -> Engine:
        switch = await active_switch(self._kafka, self._store)
        return await engine_of(self._kafka, switch, Engine(learn=learn))

    async def journal(self) -> AsyncIterator[list[Arrival]]:
        async for part in histories.export_events(self._kafka):
            yield part

    async def marks(self, keys: Sequence[StudentKey] | None = None) -> list[Mark]:
        students = None if keys is None else [student_key(*key) for key in keys]
        return await marks(self._kafka, self._store, students)

    async def courses_of(self, student_id: str) -> set[str]:
        return await histories.courses_of(self._kafka, self._store, student_id)

    async def live_chances(self, log: Sequence[PlayStruct]) -> Chances:
        # Parameters reach workers with a delay, so these are the predictions that were served.
        active, chances = self._states.engine(), {}
        for served in self._backlog(self._settings.topics.predictions, Prediction):
            if served.response and served.model == active["bundles"].get(
                served.course, active["starter"]
            ):
                chances[name_of(served)] = served.response.predicted
        return chances

    async def dead_letters(self) -> AsyncIterator[DeadLetter]:
        for letter in self._backlog(self._settings.topics.dead_letters, DeadLetter):
            yield letter

    async def status(self) -> dict[str, Any]:
        return await gather_status(self._kafka, self._store)

    async def read_courses(self) -> Contents:
        return await self._courses.contents(await self._courses.newest())

    async def change_courses(self, plan: Plan) -> None:
        await self._courses.change(plan)
        await self._take_courses()

    async def amend(self, events: Sequence[EventStruct]) -> None:
        def publish() -> None:
            with closing(Writer(self._settings, self._settings.topics.gameplay)) as writer:
                _publish(writer, [*events])

        if events:
            await asyncio.to_thread(publish)

    async def erase(
        self, keys: Sequence[StudentKey], unless_kept: Retention | None = None
    ) -> dict[StudentKey, int]:
        if not keys:
            await erase.finish_erasures(self._kafka)
        owners = {student_key(*key): key for key in keys}
        removed = await erase.erase(self._kafka, self._store, owners, unless_kept=unless_kept)
        return {key: removed[student] for student, key in owners.items() if student in removed}

    async def carry_events(self, events: Sequence[EventStruct], teach: bool) -> list[Outcome]:
        await carry_events(self._kafka, events, teach)
        return ["pending"] * len(events)

    async def hand_over(self, inheritances: Sequence[Inheritance]) -> None:
        await hand_over(self._kafka, self._store, inheritances)

    async def _carry_marks(self, marks: Sequence[Mark]) -> None:
        await carry(self._kafka, self._store, marks)

    async def _add_parameters(self, records: Sequence[bytes]) -> None:
        switch = await active_switch(self._kafka, self._store)
        await add_parameters(self._kafka, self._store, switch, records)

    async def rebuild(
        self, engine: Engine, drop_courses: bool, report: Callable[[str], None]
    ) -> Rebuilt:
        priors = Priors(await self._courses.change(self.flags.logged_changes), self.flags.course)
        return await rebuild(self._kafka, self._store, engine, drop_courses, report, priors)

    async def _await_workers(self) -> None:
        """Workers that start with the gateway have topics a moment before they have states."""
        for _ in range(round(_START_SECONDS / _FOLLOWING_SECONDS)):
            with suppress(OperationError):
                self._states.engine()
                break
            await asyncio.sleep(_FOLLOWING_SECONDS)

    async def _follow(self, switch: Switch) -> None:
        """Serve with this switch's engine, unless a later one's serves already."""
        async with self._loading:
            serving = self._states.serving
            if serving is None or switch.number > serving.number:
                self.engine = await engine_of(self._kafka, switch, self.engine)
                self._states.serving = switch

    async def _keep_following(self) -> None:
        """A gateway that only takes events must learn which courses are served, too."""
        while True:
            await asyncio.sleep(_FOLLOWING_SECONDS)
            try:
                if head := await asyncio.to_thread(self._store.head, SWITCH_PARTITION):
                    await self._follow(head.switch)
                await self._take_courses()
            except UnavailableError:
                continue
            except (InputError, OperationError) as error:
                _log.warning("The active models or courses cannot be loaded: %s", error)
                await asyncio.sleep(_START_SECONDS)

    async def _take_courses(self) -> None:
        async with self._taking_courses:
            self.contents = self._states.contents = await self._courses.applied()

    def _backlog(self, topic: str, kind: type[_Result]) -> Iterator[_Result]:
        schema = TypeAdapter(kind)
        with closing(Reader(self._settings, [topic], from_start=True)) as reader:
            yield from (record.parsed(schema) for record in reader.backlog() if record.value)

    async def _read(self, read: Callable[[], _Result]) -> _Result:
        """Read states or parameters. If they are a new rebuild's, `engine` becomes its too."""
        try:
            return await asyncio.to_thread(read)
        except OtherEngineError as found:
            await self._follow(found.switch)
            return await asyncio.to_thread(read)

    def _batched(
        self, read: Callable[[list[_Item]], list[_Result]]
    ) -> Callable[[Sequence[_Item]], Awaitable[list[_Result]]]:
        """As `_read`, but once for all the requests that are waiting."""
        submit = Batcher(read, None, (UnavailableError,), most_work=_READS_AT_ONCE).submit

        async def read_with_others(items: Sequence[_Item]) -> list[_Result]:
            try:
                return await submit(items)
            except OtherEngineError as found:
                await self._follow(found.switch)
                return await submit(items)

        return read_with_others

    def _start_afresh(self, reader: Reader) -> None:
        self._posting.heard = dict(reader.opened_at)
        self._streams.start_afresh()

    def _take(self, records: list[Record]) -> None:
        self._posting.take(records)
        self._streams.take(records)


def _publish(writer: Writer, events: list[EventStruct]) -> list[EventStruct]:
    writer.write(
        (student_key(one.course, one.student_id), naming_course(canonical_json(one), one.course))
        for one in events
    )
    return events
