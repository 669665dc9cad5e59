"""Posting events to a cluster: they go to Kafka, and the request waits for the workers' outputs."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence, Set
from contextlib import suppress
from typing import Any, cast

from pydantic import ValidationError

from learnstream.broker import Record
from learnstream.engine.outcomes import AFTER_ACCEPTING, CONFLICT, Refused, repeat_outcome
from learnstream.hosts.batching import Batcher
from learnstream.hosts.cluster.inbox import EventName, Inbox, Inboxes, name_of
from learnstream.hosts.cluster.kafka.client import KafkaClient, Place
from learnstream.hosts.cluster.state_reader import StateReader
from learnstream.hosts.host import Outcome
from learnstream.journal.processor import Standing
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.dead_letters import DeadLetter
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import parse_event
from learnstream.schemas.identity import StudentKey, content_digest
from learnstream.schemas.outputs import OUTPUT_ADAPTER, Decision

_AGAIN_SECONDS = 0.05


class Posting:
    """Sends the events that are new, and matches the outputs that come back to their requests."""

    def __init__(
        self,
        latest: Callable[[Set[StudentKey]], Awaitable[list[Decision]]],
        states: StateReader,
        kafka: KafkaClient,
        batcher: Batcher[EventStruct, EventStruct],
        wait_seconds: float,
    ) -> None:
        """`latest` gives the decisions that these students' states hold."""
        self._latest, self._states, self._batcher = latest, states, batcher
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
            if new := list(firsts.values()):
                await self._batcher.submit(new)
                if not await self._outputs_came(inbox, new):
                    inbox = Inbox()
                # Another event with the same id may have been ahead of ours on the way.
                later = await self.standings(events)
                standings = [
                    CONFLICT if now == CONFLICT else then
                    for then, now in zip(standings, later, strict=True)
                ]
        return [
            standing if standing != "new" else _outcome(inbox, event, firsts)
            for event, standing in zip(events, standings, strict=True)
        ]

    def take(self, records: list[Record]) -> None:
        """Hand records of the output topics to the requests that wait for them."""
        for record in records:
            self.heard[record.topic, record.partition] = record.offset + 1
            if record.value and (inboxes := self._inboxes.waiting_for(record.key)):
                with suppress(ValidationError, InputError):
                    if record.topic == self._kafka.topics.dead_letters:
                        _pass_on_refusal(DeadLetter.model_validate_json(record.value), inboxes)
                    else:
                        output = OUTPUT_ADAPTER.validate_json(record.value)
                        for inbox in inboxes:
                            inbox.add(output)

    async def standings(self, events: Sequence[EventStruct]) -> list[Standing]:
        try:
            return await asyncio.to_thread(self._states.standing, events)
        except OperationError:
            # Kafka can keep the events until Redis is back, and the workers notice any repeats.
            return ["new"] * len(events)

    async def _outputs_came(self, inbox: Inbox, events: list[EventStruct]) -> bool:
        """Only the states can say whether decisions are still on their way behind a prediction."""
        waiting = list(events)

        def all_answered() -> bool:
            while waiting and inbox.outcome(waiting[-1]) != "pending":
                waiting.pop()
            return not waiting

        with suppress(TimeoutError):
            async with asyncio.timeout(self._wait_seconds):
                await inbox.until(all_answered)
                while True:
                    with suppress(OperationError):  # A restore or a switch may end in time.
                        await self._decisions_came(inbox, events)
                        return True
                    await asyncio.sleep(_AGAIN_SECONDS)
        return False

    async def _decisions_came(self, inbox: Inbox, events: list[EventStruct]) -> None:
        latest = await self._latest({(one.course, one.student_id) for one in events})
        await inbox.until(lambda: not any(map(inbox.awaits, latest)))
        if any(map(inbox.precedes, latest)):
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


def _outcome(inbox: Inbox, event: EventStruct, firsts: dict[EventName, EventStruct]) -> Outcome:
    """Of several events with one id in a request, only the first was sent."""
    first = firsts[name_of(event)]
    outcome = inbox.outcome(first)
    if first is event:
        return outcome
    if conflict := repeat_outcome(content_digest(first), content_digest(event)):
        return conflict
    return "pending" if outcome == "pending" else None
