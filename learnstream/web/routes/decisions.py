"""Decisions as server-sent events."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException
from fastapi.responses import StreamingResponse

from learnstream.runtime.host import Audience
from learnstream.schemas.errors import OperationError
from learnstream.schemas.events import Identifier
from learnstream.web.access import readable
from learnstream.web.routes.context import Gateway, Listener, Parts, PathId

_KEEP_ALIVE_SECONDS = 15.0

router = APIRouter()


@router.get(
    "/v1/courses/{course}/decisions",
    summary="Stream decisions",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}, "description": "A decision an event."}},
)
async def decisions(
    gateway: Parts,
    grant: Listener,
    course: PathId,
    student_id: Identifier | None = None,
    group: Identifier | None = None,
    last_event_id: Annotated[str | None, Header(description="Go on after this event.")] = None,
) -> StreamingResponse:
    """The current decisions, then each new one. The stream ends when its token expires."""
    audience = readable(grant, Audience(course, student_id, (group,) if group else None))
    if not gateway.host.engine.serves(course):
        raise HTTPException(404, "course: no bundle serves it")
    return StreamingResponse(
        _stream(gateway, audience, last_event_id, grant.expires if grant else math.inf),
        media_type="text/event-stream",
        headers={"X-Accel-Buffering": "no"},
    )


async def _stream(
    gateway: Gateway, audience: Audience, cursor: str | None, expires: float
) -> AsyncIterator[bytes]:
    host = gateway.host
    # A failed host ends the stream; the listener comes back with its last id, and misses nothing.
    with (
        suppress(OperationError),
        gateway.metrics.streams.track_inprogress(),
        host.bell.listen(audience) as rung,
    ):
        yield b"retry: 1000\n\n"
        while not host.bell.closed and time.time() < expires:
            rung.clear()
            announcements, cursor = await host.decisions(audience, cursor)
            if announcements:
                yield b"".join(
                    b"id: %b\n%b%b\n"
                    % (
                        after.encode(),
                        b"" if kind == "decision" else b"event: %b\n" % kind.encode(),
                        record and b"data: %b\n" % record,
                    )
                    for after, record, kind in announcements
                )
                continue
            try:
                await asyncio.wait_for(rung.wait(), min(_KEEP_ALIVE_SECONDS, expires - time.time()))
            except TimeoutError:
                yield b": still here\n\n"
