"""Posting a request's events, in any protocol, without holding up other callers."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Generic, Literal, TypeVar

from fastapi import Request
from msgspec.structs import replace

from learnstream.engine.outcomes import CONFLICT, Refused
from learnstream.hosts.host import Outcome, Published
from learnstream.journal.records import ERASED_CAUSE
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import Event
from learnstream.schemas.identity import content_digest
from learnstream.schemas.workload import in_batches, work_of
from learnstream.web.access import postable
from learnstream.web.limits import EVENTS_PER_REQUEST
from learnstream.web.routes.context import Gateway, read_body
from learnstream.web.tokens import Grant

Status = Literal["applied", "duplicate", "rejected", "pending"]
_Parsed = TypeVar("_Parsed")

WORK_AT_ONCE = 1000
"""The most work in one call to the host. Other callers' events go between two calls."""
_LARGE_BODY = 32 * 1024


class parsed_body(Generic[_Parsed]):
    """A block with the parsed body. To bound memory, few large ones are worked on at once."""

    def __init__(self, gateway: Gateway, request: Request, parse: Callable[[bytes], _Parsed]):
        self._turns, self._request, self._parse = gateway.large_bodies, request, parse

    async def __aenter__(self) -> _Parsed:
        body = await read_body(self._request)
        self._is_large = len(body) >= _LARGE_BODY
        if not self._is_large:
            return self._parse(body)
        await self._turns.acquire()
        try:
            return await asyncio.to_thread(self._parse, body)
        except BaseException:
            self._turns.release()
            raise

    async def __aexit__(self, *_: object) -> None:
        if self._is_large:
            self._turns.release()


async def post_events(
    gateway: Gateway, grant: Grant | None, events: Sequence[Event]
) -> AsyncIterator[tuple[int, Outcome]]:
    """Apply events in order, and yield each one's place in `events` with its outcome.

    If one is beyond the token, that is a 403 before any is applied. Outputs are large, so keep
    only what the reply needs of them.
    """
    structs = list(map(as_struct, await postable(grant, gateway, events)))
    parts, done = in_batches(structs, work_of, WORK_AT_ONCE), 0
    while part := next(parts, None):
        outcomes = await _post_part(gateway, grant, part)
        for placed in enumerate(outcomes, done):
            yield placed
        done += len(part)
        if "pending" in outcomes:
            # No worker answers, and each further part would wait as long again.
            parts = iter([structs[done:]])


async def post_event(gateway: Gateway, grant: Grant | None, event: Event) -> Outcome:
    """The same for one event."""
    (allowed,) = await postable(grant, gateway, [event])
    return (await _post_part(gateway, grant, [as_struct(allowed)]))[0]


async def _post_part(
    gateway: Gateway, grant: Grant | None, events: list[EventStruct]
) -> list[Outcome]:
    engine = gateway.host.engine
    served = [event for event in events if engine.serves(event.course)]
    outcomes = await gateway.host.apply(served) if served else []
    for place, event in enumerate(events if len(served) < len(events) else ()):
        if not engine.serves(event.course):
            cause = f"course: {engine.why_not(event.course)}"
            outcomes.insert(place, Refused("unknown_course", cause))
    if CONFLICT in outcomes:
        refused = {at: events[at] for at, outcome in enumerate(outcomes) if outcome == CONFLICT}
        for place in await regrouped_repeats(gateway, grant, refused):
            outcomes[place] = None
    for outcome in outcomes:
        gateway.metrics.events(status_of(outcome)).inc()
    return outcomes


def status_of(outcome: Outcome) -> Status:
    """The word that replies and metrics have for an outcome."""
    if isinstance(outcome, Published):
        return "applied"
    if outcome is None:
        return "duplicate"
    return "pending" if outcome == "pending" else "rejected"


def cause_of(outcome: Outcome) -> str | None:
    """Why an event was rejected; None if it was not."""
    if isinstance(outcome, Refused):
        return outcome.cause
    return ERASED_CAUSE if outcome == "erased" else None


async def regrouped_repeats(
    gateway: Gateway, grant: Grant | None, refused: dict[int, EventStruct]
) -> list[int]:
    """The places of a player's conflicts that differ only in the group which a token gave them."""
    if not refused or grant is None or grant.role != "player":
        return []
    stored = set()
    for key in {(event.course, event.student_id) for event in refused.values()}:
        history = await gateway.host.history(key)
        if share := gateway.shares.of(grant):
            share.spend(len(history) // EVENTS_PER_REQUEST)
        ids = {event.event_id for event in refused.values()}
        stored |= {_ungrouped(event) for event, _ in history if event.event_id in ids}
    return [place for place, event in refused.items() if _ungrouped(event) in stored]


def _ungrouped(event: EventStruct) -> tuple[str, bytes]:
    return event.event_id, content_digest(replace(event, group=""))
