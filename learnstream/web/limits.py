"""Each token's share of the gateway: a rate, and a number of requests and streams at once."""

import asyncio
import math
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from fastapi import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from learnstream.web.tokens import Grant, Role

BYTES_PER_REQUEST = 4096
"""Each further part of this size, of a body and its reply together, counts as one more request."""
EVENTS_PER_REQUEST = 100
"""So does each such part of a history that is gone through again."""
SAVED_SECONDS = 60
"""A token can save up its rate for this long, as for an upload after playing offline."""
REQUESTS_AT_ONCE = 4
STREAMS_AT_ONCE = 16
PLAYERS_WORTH: dict[Role, int] = {"player": 1, "teacher": 10, "server": 250}
"""What each limit is multiplied by. An operator has no limits."""

_STREAM_RETRY_SECONDS = 15
_HOLDERS_KEPT = 100_000
_SHARE = "learnstream.share"


class Share:
    """One holder's bucket of requests. It can go into debt, since a reply's size comes last."""

    def __init__(self, rate: float, players_worth: int) -> None:
        self._rate = rate * players_worth
        self._balance, self._filled_at = self._rate * SAVED_SECONDS, monotonic()
        self.turns = asyncio.Semaphore(REQUESTS_AT_ONCE * players_worth)
        self._free_streams = STREAMS_AT_ONCE * players_worth

    def spend(self, requests: int) -> None:
        self._balance -= requests

    def check(self) -> None:
        """429 unless there is enough for one more request."""
        now = monotonic()
        earned, self._filled_at = (now - self._filled_at) * self._rate, now
        self._balance = min(self._balance + earned, max(1, self._rate * SAVED_SECONDS))
        if self._balance < 1:
            raise _too_many(math.ceil((1 - self._balance) / self._rate), "is over its rate limit")

    @contextmanager
    def streaming(self) -> Iterator[None]:
        """Count a stream while it is open; 429 if there are too many."""
        if not self._free_streams:
            raise _too_many(_STREAM_RETRY_SECONDS, "has too many streams open")
        self._free_streams -= 1
        try:
            yield
        finally:
            self._free_streams += 1


class Shares:
    """The shares of recent callers. A new token for the same student or groups has the same one."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._shares: OrderedDict[object, Share] = OrderedDict()

    def of(self, grant: Grant | None) -> Share | None:
        """None for a caller who has no limits."""
        if grant is None or grant.role not in PLAYERS_WORTH or not self._rate:
            return None
        holder = (grant.role, grant.course, grant.holder or grant.groups)
        share = self._shares.pop(holder, None) or Share(self._rate, PLAYERS_WORTH[grant.role])
        self._shares[holder] = share
        if len(self._shares) > _HOLDERS_KEPT:
            self._shares.popitem(last=False)
        return share

    async def admit(self, grant: Grant | None, scope: Scope) -> None:
        """Wait for the caller's turn, or refuse with 429. `Metering` ends the turn."""
        if _SHARE not in scope and (share := self.of(grant)):
            await share.turns.acquire()
            scope[_SHARE] = share
            share.check()
            share.spend(1)


class Metering:
    """Middleware that charges bytes to a request's share, and ends its turn when it is answered."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        uncharged, answered = 0, False

        def charge(message: Message) -> Message:
            nonlocal uncharged
            if share := scope.get(_SHARE):
                size = uncharged + len(message.get("body", b""))
                requests, uncharged = divmod(size, BYTES_PER_REQUEST)
                share.spend(requests)
            return message

        def end_turn() -> None:
            nonlocal answered
            if not answered and (share := scope.get(_SHARE)):
                share.turns.release()
            answered = True

        async def metered_receive() -> Message:
            return charge(await receive())

        async def metered_send(message: Message) -> None:
            end_turn()
            await send(charge(message))

        try:
            await self._app(scope, metered_receive, metered_send)
        finally:
            end_turn()


def _too_many(seconds: int, what: str) -> HTTPException:
    """A 429 that says what the token did, and when to try again."""
    detail = f"this token {what}; try again in {seconds} s"
    return HTTPException(429, detail, {"Retry-After": str(seconds)})
