"""Posting events to a cluster: they go to Kafka, and the request waits for the workers' outputs."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from itertools import starmap
from typing import Any, TypeVar, cast

from msgspec import DecodeError
from pydantic import ValidationError

from learnstream.broker import Record
from learnstream.engine.outcomes import AFTER_ACCEPTING, CONFLICT, Refused, repeat_outcome
from learnstream.engine.state import StudentState
from learnstream.hosts.cluster.inbox import EventName, Inbox, Inboxes, name_of
from learnstream.hosts.cluster.kafka.client import KafkaClient, Place
from learnstream.hosts.cluster.state_reader import Aftermath
from learnstream.hosts.host import Outcome
from learnstream.journal.processor import Standing
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.dead_letters import DeadLetter
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import parse_event
from learnstream.schemas.identity import StudentKey, content_digest

_AGAIN_SECONDS = 0.05

_Result = TypeVar("_Result")
_ForEach = Callable[[Sequence[EventStruct]], Awaitable[list[_Result]]]


class Posting:
    """Sends the events that are new, and matches the outputs that come back to their requests."""

    def __init__(
        self,
        standing: _ForEach[Standing],
        publish: _ForEach[Any],
        aftermath: _ForEach[Aftermath],
        kafka: KafkaClient,
        wait_seconds: float,
    ) -> None:
        """The two reads are those of `StateReader`."""
        self._standing, self._publish, self._aftermath = standing, publish, aftermath
        self._kafka, self._wait_seconds, self._inboxes = kafka, wait_seconds, Inboxes()
        self.heard: dict[Place, int] = {}
        """The offset from which records of each output partition are yet to be taken."""

    async def apply(self, events: Sequence[EventStruct]) -> list[Outcome]:
        # Listening comes first, so an earlier copy that is applied meanwhile is not missed.
        with self._inboxes.open(events) as inbox:
            standings = await self.standings(events)
            firsts: dict[EventName, EventStruct] = {}
            for event, standing in zip(events, standings, strict=True):
                if standing == "new":
                    firsts.setdefault(name_of(event), event)
            later: Sequence[Aftermath] = [(None, None)] * len(events)
            if new := list(firsts.values()):
                await self._publish(new)
                try:
                    async with asyncio.timeout(self._wait_seconds):
                        later = await self._outputs(inbox, new, events)
                except TimeoutError:
                    inbox, later = Inbox(), [(one, None) for one in await self.standings(events)]
        outcomes: list[Outcome] = []
        for event, then, (now, state) in zip(events, standings, later, strict=True):
            # Another event with the same id may have been ahead of ours on the way.
            standing = CONFLICT if now == CONFLICT else then
            outcomes.append(
                _outcome(inbox, event, state, firsts) if standing == "new" else standing
            )
        return outcomes

    def take(self, records: list[Record]) -> None:
        """Hand records of the output topics to the requests that wait for them."""
        for record in records:
            self.heard[record.topic, record.partition] = record.offset + 1
            if record.value and (inboxes := self._inboxes.waiting_for(record.key)):
                with suppress(ValidationError, DecodeError, InputError):
                    if record.topic == self._kafka.topics.dead_letters:
                        _pass_on_refusal(DeadLetter.model_validate_json(record.value), inboxes)
                    else:
                        for inbox in inboxes:
                            inbox.add(record.value)

    async def standings(self, events: Sequence[EventStruct]) -> list[Standing]:
        try:
            return await self._standing(events)
        except OperationError:
            # Kafka can keep the events until Redis is back, and the workers notice any repeats.
            return ["new"] * len(events)

    async def _outputs(
        self, inbox: Inbox, new: list[EventStruct], events: Sequence[EventStruct]
    ) -> list[Aftermath]:
        """Only the states can say whether decisions are still on their way behind a prediction."""
        for event in new:
            while not inbox.has_answer(event):
                await inbox.arrival()
        while True:
            try:
                later = await self._aftermath(events)
                pairs = zip(events, later, strict=True)
                states = {(one.course, one.student_id): state for one, (_, state) in pairs}
                sent = {(one.course, one.student_id) for one in new}
                await self._decisions(inbox, {key: own for key in sent if (own := states[key])})
            except OperationError:  # A restore or a switch may end in time.
                await asyncio.sleep(_AGAIN_SECONDS)
            else:
                return later

    async def _decisions(self, inbox: Inbox, states: dict[StudentKey, StudentState]) -> None:
        for key, state in states.items():
            while inbox.awaits(key, state):
                await inbox.arrival()
        if any(starmap(inbox.precedes, states.items())):
            # A derivation has replaced the state that could tell. It came after the publishing.
            ends = await self._kafka.ends(self._kafka.places(self._kafka.topics.decisions))
            while any(self.heard.get(place, 0) < end for place, end in ends.items()):
                await asyncio.sleep(_AGAIN_SECONDS)


def _pass_on_refusal(letter: DeadLetter, inboxes: Iterable[Inbox]) -> None:
    """Redis shows every other refusal."""
    if letter.kind in AFTER_ACCEPTING:
        for inbox in inboxes:
            inbox.refuse(
                as_struct(parse_event(letter.value or b"")),
                Refused(cast(Any, letter.kind), letter.cause),
            )


def _outcome(
    inbox: Inbox,
    event: EventStruct,
    state: StudentState | None,
    firsts: dict[EventName, EventStruct],
) -> Outcome:
    """Of several events with one id in a request, only the first was sent."""
    first = firsts[name_of(event)]
    outcome = inbox.outcome(first, state)
    if first is event:
        return outcome
    if conflict := repeat_outcome(content_digest(first), content_digest(event)):
        return conflict
    return "pending" if outcome == "pending" else None
