"""What a route is given: the gateway's parts, the caller's grant, ids from the path, the body."""

import asyncio
from base64 import b64decode
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, HTTPException, Path, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BeforeValidator

from learnstream.formats.live import MAX_RECORD_BYTES, Rules
from learnstream.hosts.checking import Checker
from learnstream.hosts.host import Host
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Identifier
from learnstream.web.classroom.roster import Roster
from learnstream.web.limits import Shares
from learnstream.web.metrics import Metrics
from learnstream.web.revocations import Revocations
from learnstream.web.settings import GatewaySettings
from learnstream.web.tokens import Grant, session_key, verify

SESSION_COOKIE = "learnstream-session"

_MOST_DISCARDED = 64 * MAX_RECORD_BYTES
# More than one token can have under way, so that a player cannot take them all.
_LARGE_BODIES_AT_ONCE = 6


@dataclass(frozen=True)
class Gateway:
    """The parts that all requests share."""

    host: Host
    settings: GatewaySettings
    rules: Rules
    roster: Roster
    metrics: Metrics
    shares: Shares
    revocations: Revocations
    checker: Checker = field(default_factory=Checker)
    large_bodies: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(_LARGE_BODIES_AT_ONCE)
    )

    def rules_for(self, course: str) -> Rules:
        """How to read a request whose events are of this course, unless they name another."""
        return Rules(course, self.rules.pass_mark, self.host.contents)


class ReadingRoute(APIRoute):
    """A route that changes nothing, and so is run again if a rebuild switches engines under it."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def under_one_engine(request: Request) -> Response:
            return await gateway_of(request).host.under_one_engine(lambda: handle(request))

        return under_one_engine


def _decoded(segment: str) -> str:
    return unquote(segment, errors="strict")


def gateway_of(request: Request) -> Gateway:
    """What `Parts` gives, without the cost of a dependency."""
    gateway: Gateway = request.scope["app"].state["gateway"]
    return gateway


async def _gateway(request: Request) -> Gateway:
    return gateway_of(request)


Parts = Annotated[Gateway, Depends(_gateway)]
EncodedId = Annotated[Identifier, BeforeValidator(_decoded)]
PathId = Annotated[EncodedId, Path(description="Percent-encoded.")]


async def admit(
    request: Request, token: str | None, scheme: str = "Bearer", *, is_session: bool = False
) -> Grant | None:
    """The token's grant, once it is its turn; 401 or 429 if not. None where tokens are off."""
    gateway = gateway_of(request)
    if (secret := gateway.settings.token_secret) is None:
        return None
    try:
        if not token:
            raise InputError("this gateway needs a token, as Authorization: Bearer TOKEN")
        grant = verify(token, session_key(secret) if is_session else secret)
        if cause := why_ended(gateway, grant):
            raise InputError(cause)
    except InputError as error:
        raise HTTPException(401, str(error), {"WWW-Authenticate": scheme}) from None
    await gateway.shares.admit(grant, request.scope)
    return grant


def why_ended(gateway: Gateway, grant: Grant) -> str | None:
    """Why a token that has not expired is good no longer; None if it still is."""
    if gateway.revocations.is_revoked(grant):
        return "the token has been revoked" + "; give new ones an iat claim" * (not grant.issued)
    # A link stays in a browser's history. A server's token is spared: games depend on it.
    if (grant.made_from or grant.role == "teacher") and gateway.revocations.is_spent(grant):
        return "the token has been used to sign in to the class page, or signed out"
    return None


def _credentials(request: Request, scheme: str) -> str | None:
    given, _, credentials = request.headers.get("authorization", "").partition(" ")
    return credentials.strip() if given.lower() == scheme else None


def session_of(request: Request) -> str | None:
    """The class page's cookie. It counts only beside a header that no other site can add to it."""
    return request.cookies.get(SESSION_COOKIE) if "x-class-page" in request.headers else None


async def caller_of(request: Request) -> Grant | None:
    """What `Caller` gives, without the cost of a dependency."""
    if gateway_of(request).settings.token_secret is None:
        return None
    if session := session_of(request):
        return await admit(request, session, is_session=True)
    return await admit(request, _credentials(request, "bearer"))


async def _listener(
    request: Request,
    access_token: Annotated[
        str | None, Query(description="The token, from an EventSource, which cannot set headers.")
    ] = None,
) -> Grant | None:
    return await admit(request, _credentials(request, "bearer") or access_token)


async def _basic_caller(request: Request) -> Grant | None:
    token = _credentials(request, "bearer")
    if basic := _credentials(request, "basic"):
        with suppress(ValueError):
            token = b64decode(basic).decode("latin-1").rpartition(":")[2]
    return await admit(request, token, 'Basic realm="learnstream"')


Caller = Annotated[Grant | None, Depends(caller_of)]
Listener = Annotated[Grant | None, Depends(_listener)]
BasicCaller = Annotated[Grant | None, Depends(_basic_caller)]
"""Also takes the token as the password of Basic authentication, under any user name."""


async def read_body(request: Request, limit: int = MAX_RECORD_BYTES) -> bytes:
    """The body, whatever its Content-Type; 413 if it is over the limit."""
    if "body" in (state := request.scope["state"]):  # For a `ReadingRoute`, or out of a form.
        return bytes(state["body"])
    headers = dict(request.scope["headers"])
    # Hanging up on a client that is still sending would hide the reply from it.
    most_read = _MOST_DISCARDED if headers.get(b"connection", b"").lower() == b"close" else limit
    announced, size, chunks = int(headers.get(b"content-length", 0)), 0, []
    has_more = announced <= most_read
    while has_more:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise HTTPException(400, "the body was cut short")
        if (size := size + len(message["body"])) <= limit:
            chunks.append(message["body"])
        has_more = message["more_body"] and size <= most_read
    if max(announced, size) > limit:
        remedy = "; send it in parts" if limit == MAX_RECORD_BYTES else ""
        raise HTTPException(413, f"the body is over {limit} bytes{remedy}")
    state["body"] = body = b"".join(chunks)
    return body
