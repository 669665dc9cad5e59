"""The route that streams decisions, as server-sent events."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import nullcontext, suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent

from learnstream.hosts.host import Announcement, Audience
from learnstream.schemas.errors import OperationError
from learnstream.schemas.events import Identifier
from learnstream.web.access import readable
from learnstream.web.routes.context import Listener, Parts, PathId, why_ended

_RETRY_MS = 1000
# A quiet stream's id must keep up, since a host may know only the recent ones.
_REFRESH_SECONDS = 60.0

router = APIRouter()


async def _audience(
    gateway: Parts,
    grant: Listener,
    course: PathId,
    student_id: Identifier | None = None,
    group: Identifier | None = None,
) -> AsyncIterator[Audience]:
    """Whom the stream follows. Refusals come from here, since the route runs after the headers."""
    audience = readable(grant, Audience(course, student_id, (group,) if group else None))
    if not gateway.host.engine.serves(course):
        raise HTTPException(404, "course: no bundle serves it")
    share = gateway.shares.of(grant)
    with share.streaming() if share else nullcontext(), gateway.metrics.streams.track_inprogress():
        yield audience


@router.get(
    "/v1/courses/{course}/decisions", summary="Stream decisions", response_class=EventSourceResponse
)
async def decisions(
    gateway: Parts,
    grant: Listener,
    audience: Annotated[Audience, Depends(_audience)],
    last_event_id: Annotated[str | None, Header(description="Go on after this event.")] = None,
    first_after: Annotated[
        str | None, Query(alias="last_event_id", description="The same, for a new EventSource.")
    ] = None,
    once: Annotated[bool, Query(description="End when there is nothing more to say.")] = False,
) -> AsyncIterator[ServerSentEvent]:
    """Server-sent events, as described above: the current decisions, then each new `Decision`,
    erasure and departure. The stream ends when its token expires or is revoked."""
    host, expires = gateway.host, grant.expires if grant else math.inf
    cursor, last_id = last_event_id or first_after or None, None
    yield ServerSentEvent(retry=_RETRY_MS)
    # A failed host ends the stream; the listener comes back with its last id, and misses nothing.
    with suppress(OperationError), host.notifier.listen(audience) as rung:
        while not host.notifier.closed and time.time() < expires:
            rung.clear()
            if grant and why_ended(gateway, grant):
                return
            from_the_start = cursor is None
            announcements, cursor = await host.decisions(audience, cursor)
            for announcement in announcements:
                from_the_start |= announcement.kind == "reset"
                last_id = announcement.cursor
                yield _as_event(announcement)
            if from_the_start or cursor != last_id:
                # With no data, this only sets the id that an EventSource will come back with.
                last_id = cursor
                yield ServerSentEvent(event="current" if from_the_start else None, id=cursor)
            if not announcements:
                if once:
                    return
                with suppress(TimeoutError):
                    await asyncio.wait_for(
                        rung.wait(), min(_REFRESH_SECONDS, expires - time.time())
                    )


def _as_event(announcement: Announcement) -> ServerSentEvent:
    """Only decisions have no name, so a listener that knows of nothing else sees nothing else."""
    cursor, record, kind = announcement
    name = None if kind == "decision" else kind
    return ServerSentEvent(event=name, id=cursor, raw_data=record.decode() or None)
