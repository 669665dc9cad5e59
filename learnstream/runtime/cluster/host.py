"""The host that publishes to Kafka, and reads what the workers make of it."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from functools import partial

from prometheus_client import CollectorRegistry
from pydantic import ValidationError

from learnstream.broker import Reader, Record, Writer
from learnstream.client import is_about
from learnstream.engine.engine import Engine
from learnstream.engine.outcomes import CONFLICT, Refused
from learnstream.engine.state import StudentState, dump_state
from learnstream.runtime.batching import Batcher
from learnstream.runtime.bell import Bell
from learnstream.runtime.cluster.follower import Follower
from learnstream.runtime.cluster.inbox import EventName, Inbox, Inboxes, name_of
from learnstream.runtime.cluster.recent import RecentDecisions, current_decisions
from learnstream.runtime.cluster.state_reader import Standing, StateReader
from learnstream.runtime.cluster.trails import Trails
from learnstream.runtime.host import Announcement, Audience, Host, Outcome, Student
from learnstream.runtime.switches import check_active
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.dead_letters import DeadLetter
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.events import Event, dump_with_course, parse_event
from learnstream.schemas.identity import StudentKey, content_digest
from learnstream.schemas.outputs import OUTPUT_ADAPTER, Decision, dump_output
from learnstream.schemas.topics import student_key

_SETTLED: dict[Standing, Outcome] = {"applied": None, "conflict": CONFLICT, "erased": "erased"}
_START_SECONDS = 10


class ClusterHost(Host):
    """Keeps nothing that matters: any number of these can run side by side."""

    def __init__(
        self, engine: Engine, kafka: KafkaSettings, redis: RedisSettings, wait_seconds: float
    ) -> None:
        self.engine, self.bell, self.registry = engine, Bell(), CollectorRegistry()
        self._kafka, self._wait_seconds = kafka, wait_seconds
        self._view = StateReader(redis, kafka.prefix)
        self._inboxes, self._recent, self._trails = Inboxes(), RecentDecisions(), Trails()
        history = partial(Reader, kafka, [kafka.topics.predictions], from_start=True)
        self._history = Follower(history, self._trails.take)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        topics, soon = self._kafka.topics, asyncio.get_running_loop().call_soon_threadsafe
        outputs = [topics.predictions, topics.decisions, topics.dead_letters]
        listen = partial(Reader, self._kafka, outputs, from_start=False)
        self._live = Follower(
            listen, lambda got: soon(self._take, got), lambda: soon(self._missed_some)
        )
        with ExitStack() as stack:
            self._writer = stack.enter_context(closing(Writer(self._kafka, topics.gameplay)))
            await self._await_workers()
            stack.callback(self._history.stop)
            stack.callback(self._live.stop)
            self._live.start(listen())
            self._batcher = stack.enter_context(Batcher(self._publish).running())
            yield

    async def check(self) -> None:
        if failure := self._live.failure:
            raise OperationError(failure)
        await asyncio.to_thread(self._check_engine)

    async def apply(self, events: Sequence[Event]) -> list[Outcome]:
        # Listening comes first, so an earlier copy that is applied meanwhile is not missed.
        with self._inboxes.open(events) as inbox:
            standings = await self._standings(events)
            firsts: dict[EventName, Event] = {}
            for event, standing in zip(events, standings, strict=True):
                if standing == "new":
                    firsts.setdefault(name_of(event), event)
            if new := list(firsts.values()):
                await self._batcher.submit(new)
                if not await self._outputs_came(inbox, new):
                    inbox = Inbox()
                # Another event with the same id may have been ahead of ours on the way.
                later = await self._standings(events)
                standings = [
                    "conflict" if now == "conflict" and not _given_skills(inbox, event) else then
                    for event, then, now in zip(events, standings, later, strict=True)
                ]
        return [
            _SETTLED[standing] if standing != "new" else _outcome(inbox, event, firsts)
            for event, standing in zip(events, standings, strict=True)
        ]

    async def read(self, audience: Audience) -> list[Student]:
        states = await asyncio.to_thread(self._states, audience)
        return [
            Student(key[1], dump_state(state), self._trails.of(key))
            for key, state in states.items()
        ]

    async def groups(self) -> dict[tuple[str, str | None], int]:
        # Only the class page asks this, so a gateway that serves games alone keeps no trails.
        self._history.start()
        return await asyncio.to_thread(self._view.groups)

    async def decisions(
        self, audience: Audience, cursor: str | None
    ) -> tuple[list[Announcement], str]:
        reached = self._recent.cursor
        announcements = self._recent.after(cursor, audience)
        if announcements is None:
            current = await asyncio.to_thread(self._current, audience, resuming=bool(cursor))
            # A listener that is cut off before the last of these has to be sent them all again.
            announcements = [Announcement("unfinished", record) for record in current[:-1]]
            announcements += [Announcement(reached, record) for record in current[-1:]]
        return announcements, reached

    async def _await_workers(self) -> None:
        """Workers that start with the gateway have topics a moment before they have states."""
        for _ in range(_START_SECONDS):
            with suppress(OperationError):
                self._view.engine()
                break
            await asyncio.sleep(1)
        self._check_engine()

    def _check_engine(self) -> None:
        check_active(self._view.engine(), self.engine)

    def _publish(self, events: list[Event]) -> list[Event]:
        self._writer.write(
            (student_key(event.course, event.student_id), dump_with_course(event))
            for event in events
        )
        return events

    async def _standings(self, events: Sequence[Event]) -> list[Standing]:
        try:
            return await asyncio.to_thread(self._view.standing, events)
        except OperationError:
            # Kafka can keep the events until Redis is back, and the workers notice any repeats.
            return ["new"] * len(events)

    async def _outputs_came(self, inbox: Inbox, events: list[Event]) -> bool:
        """Only the states can say whether decisions are still on their way behind a prediction."""
        waiting = list(events)

        def all_answered() -> bool:
            while waiting and inbox.outcome(waiting[-1]) != "pending":
                waiting.pop()
            return not waiting

        with suppress(TimeoutError, OperationError):
            async with asyncio.timeout(self._wait_seconds):
                await inbox.until(all_answered)
                keys = {(event.course, event.student_id) for event in events}
                states = await asyncio.to_thread(self._view.states, keys)
                latest = [one for key in keys for one in self.engine.decisions(key, states[key])]
                await inbox.until(lambda: not any(map(inbox.awaits, latest)))
                return True
        return False

    def _states(self, audience: Audience) -> dict[StudentKey, StudentState]:
        self._check_engine()
        course, student_id, groups = audience
        if student_id is not None:
            return {
                key: state
                for key, state in self._view.states([(course, student_id)]).items()
                if state.seq and (groups is None or state.group in groups)
            }
        return {
            (course, student_id): state
            for group in groups or [name for own, name in self._view.groups() if own == course]
            for student_id, state in self._view.students(course, group).items()
        }

    def _current(self, audience: Audience, *, resuming: bool) -> list[bytes]:
        return [
            dump_output(decision)
            for key, state in self._states(audience).items()
            for decision in current_decisions(self.engine, key, state, resuming=resuming)
        ]

    def _missed_some(self) -> None:
        self._recent = RecentDecisions()

    def _take(self, records: list[Record]) -> None:
        topics = self._kafka.topics
        erased: set[bytes] = set()
        for record in records:
            key, inboxes = record.key or b"", self._inboxes.waiting_for(record.key)
            # Whatever else is written to these topics is no concern of the gateway's.
            with suppress(ValidationError, InputError):
                if record.value is None:
                    erased.add(key)
                elif record.topic == topics.dead_letters:
                    _pass_on_refusal(DeadLetter.model_validate_json(record.value), inboxes)
                elif inboxes or record.topic == topics.decisions:
                    output = OUTPUT_ADAPTER.validate_json(record.value)
                    for inbox in inboxes:
                        inbox.add(output)
                    if isinstance(output, Decision):
                        self._recent.add(key, output, record.value)
                        self.bell.ring([(output.course, output.student_id, output.group)])
        if erased:
            self._recent.forget(erased)


def _pass_on_refusal(letter: DeadLetter, inboxes: Iterable[Inbox]) -> None:
    """Redis shows every other refusal."""
    if letter.kind == "too_many_skills":
        for inbox in inboxes:
            inbox.refuse(parse_event(letter.value or b""), Refused("too_many_skills", letter.cause))


def _given_skills(inbox: Inbox, event: Event) -> bool:
    """Whether the workers' table of items filled this answer in, which changes its digest."""
    outputs = inbox.outcome(event)
    if event.type != "response" or event.skills or not isinstance(outputs, list):
        return False
    return any(one.type == "prediction" and one.skills and is_about(one, event) for one in outputs)


def _outcome(inbox: Inbox, event: Event, firsts: dict[EventName, Event]) -> Outcome:
    """Of several events with one id in a request, only the first was sent."""
    first = firsts[name_of(event)]
    outcome = inbox.outcome(first)
    if first is event:
        return outcome
    if content_digest(first) != content_digest(event):
        return CONFLICT
    return "pending" if outcome == "pending" else None
