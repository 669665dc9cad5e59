"""Posting the members of a request, of which xAPI's and Caliper's need more care than our own.

Their senders take success to mean stored, and an xAPI void does not name its student.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from pydantic_core import to_json

from learnstream.engine.history import Arrival
from learnstream.engine.outcomes import Refused
from learnstream.formats.live import Received, VoidError, applying_order
from learnstream.formats.statements.records import NATIVE, student_of
from learnstream.runtime.host import Host, Outcome, Rejected
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Event, Void
from learnstream.web.posting import post_events
from learnstream.web.routes.context import Gateway
from learnstream.web.tokens import Grant

_SEARCH_SECONDS = 5.0


async def post_received(
    gateway: Gateway, grant: Grant | None, course: str, received: Sequence[Received]
) -> AsyncIterator[tuple[int, Event, Outcome]]:
    """Yield each usable member's place, event and outcome.

    A statement that is rejected, or voids nothing yet, is also kept as a dead letter.
    """
    results = [result for _, result in received]
    open_voids = {place: one for place, one in enumerate(results) if isinstance(one, VoidError)}
    # A player may void nothing, and so may not make the host search either.
    may_void = grant is None or grant.role != "player"
    owners = await _owners(gateway.host, [one.void for one in open_voids.values() if may_void])
    letters: list[Rejected] = []

    def keep(place: int, kind: str, cause: str) -> None:
        member = received[place].member
        if member.format != NATIVE:
            student = student_of(member)
            owner = (course, student) if student else None
            letters.append(Rejected(kind, cause, to_json(member.document), owner))

    for place, error in open_voids.items():
        results[place] = error.void_for(owners.get(error.void.target))
        if error.void.target not in owners:
            keep(place, "voided", str(error))
    placed = [(place, results[place]) for place in applying_order(received)]
    usable = [(place, one) for place, one in placed if not isinstance(one, InputError)]
    async for number, outcome in post_events(gateway, grant, [event for _, event in usable]):
        if isinstance(outcome, Refused):
            keep(usable[number][0], outcome.kind, outcome.cause)
        yield *usable[number], outcome
    for place, result in placed:
        if isinstance(result, InputError):
            gateway.metrics.events("rejected").inc()
            keep(place, "invalid", str(result))
    if letters:
        await gateway.host.keep_rejected(letters)


async def _owners(host: Host, voids: Sequence[Void]) -> dict[str, str]:
    """The student of each target that is found: in its actor's history, or else in the journal."""
    if not voids:
        return {}
    course, targets = voids[0].course, {void.target for void in voids}
    owners: dict[str, str] = {}

    def look_at(arrivals: Sequence[Arrival]) -> None:
        for event, _ in arrivals:
            if event.event_id in targets and event.course == course:
                owners.setdefault(event.event_id, event.student_id)

    # Ids are indexed for each student only, and a journal may be too long to read through.
    with suppress(TimeoutError):
        async with asyncio.timeout(_SEARCH_SECONDS):
            for actor in {void.student_id for void in voids}:
                look_at(await host.history((course, actor)))
            if len(owners) < len(targets):
                async for arrivals in host.journal():
                    look_at(arrivals)
                    if len(owners) == len(targets):
                        break
    return owners
