"""Posting the members of a request, of which xAPI's and Caliper's need more care than our own.

Their senders take success to mean stored, and an xAPI void does not name its student.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from fastapi import HTTPException
from pydantic_core import to_json

from learnstream.engine.dating import CLOCK_ERROR_SECONDS
from learnstream.engine.history import Arrival
from learnstream.engine.outcomes import CONFLICT, Refused
from learnstream.formats.live import Received, VoidError, applying_order
from learnstream.formats.statements.records import NATIVE, student_of, time_of
from learnstream.hosts.host import Audience, Host, Outcome, Rejected
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.dead_letters import UNTRUSTED
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Event, Void
from learnstream.schemas.identity import student_digest
from learnstream.web.access import postable
from learnstream.web.posting import post_events, regrouped_repeats
from learnstream.web.routes.context import Gateway
from learnstream.web.tokens import Grant

_SEARCH_SECONDS = 5.0


async def post_received(
    gateway: Gateway,
    grant: Grant | None,
    course: str,
    received: Sequence[Received],
    *,
    whole: bool = False,
) -> AsyncIterator[tuple[int, Event, Outcome]]:
    """Yield each usable member's place, event and outcome.

    A statement that is rejected, or voids nothing yet, is also kept as a dead letter.
    With `whole`, a conflict with what is stored is a 409 before any is applied.
    """
    results = [result for _, result in received]
    open_voids = {place: one for place, one in enumerate(results) if isinstance(one, VoidError)}
    owners = await _owners(gateway.host, grant, [one.void for one in open_voids.values()])
    is_trusted = grant is None or grant.role in ("server", "operator")
    letters: list[tuple[Rejected, float]] = []

    def keep(place: int, kind: str, cause: str) -> None:
        member = received[place].member
        if member.format != NATIVE:
            student = student_of(member)
            owner = (course, student) if student else None
            kind = kind if is_trusted else UNTRUSTED
            letter = Rejected(kind, cause, to_json(member.document), owner)
            letters.append((letter, time_of(member)))

    for place, error in open_voids.items():
        results[place] = error.void_for(owners.get(error.void.target))
        if error.void.target not in owners:
            keep(place, "voided", str(error))
    placed = [(place, results[place]) for place in applying_order(received)]
    usable = [(place, one) for place, one in placed if not isinstance(one, InputError)]
    events = [event for _, event in usable]
    if whole and len(events) > 1:
        allowed = await postable(grant, gateway, events)
        conflicts = dict(enumerate(await gateway.host.conflicts(list(map(as_struct, allowed)))))
        if real := conflicts.keys() - await regrouped_repeats(gateway, grant, conflicts):
            raise HTTPException(409, f"statement {conflicts[min(real)].event_id}: {CONFLICT.cause}")
    async for number, outcome in post_events(gateway, grant, events):
        if isinstance(outcome, Refused):
            keep(usable[number][0], outcome.kind, outcome.cause)
        yield *usable[number], outcome
    for place, result in placed:
        if isinstance(result, InputError):
            gateway.metrics.events("rejected").inc()
            keep(place, "invalid", str(result))
    if letters and (kept := await _not_erased(gateway.host, letters)):
        await gateway.host.keep_rejected(kept)


async def _not_erased(host: Host, letters: Sequence[tuple[Rejected, float]]) -> list[Rejected]:
    """The letters, less those that an erasure would shut out if they were events of these times."""
    marks = await host.marks(list({one.student for one, _ in letters if one.student}))
    erased = {mark.student: mark.erased_at for mark in marks}
    return [
        letter
        for letter, at in letters
        if not (erased_at := letter.student and erased.get(student_digest(*letter.student).hex()))
        or erased_at < at <= time.time() + CLOCK_ERROR_SECONDS
    ]


async def _owners(host: Host, grant: Grant | None, voids: Sequence[Void]) -> dict[str, str]:
    """The student of each target that is found. A player may void nothing, so finds none."""
    if not voids or (grant and grant.role == "player"):
        return {}
    course, targets = voids[0].course, {void.target for void in voids}
    owners: dict[str, str] = {}
    # Ids are indexed for each student only, and a journal may be too long to read through.
    with suppress(TimeoutError):
        async with asyncio.timeout(_SEARCH_SECONDS):
            async for arrivals in _searched(host, grant, voids):
                for event, _ in arrivals:
                    if event.event_id in targets and event.course == course:
                        owners.setdefault(event.event_id, event.student_id)
                if len(owners) == len(targets):
                    break
    return owners


async def _searched(
    host: Host, grant: Grant | None, voids: Sequence[Void]
) -> AsyncIterator[list[Arrival]]:
    """A teacher's own students' histories; for others, the actors' and then the whole journal."""
    course = voids[0].course
    if grant and grant.role == "teacher":
        async for students in host.in_parts(Audience(course, groups=grant.groups)):
            for student in students:
                yield await host.history((course, student.student_id))
    else:
        for actor in {void.student_id for void in voids}:
            yield await host.history((course, actor))
        async for arrivals in host.journal():
            yield arrivals
