"""Prometheus metrics and the gateway's log. Neither holds a path, an id or a token."""

import logging
import time
import traceback
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_WARNINGS_A_MINUTE = 10

_log = logging.getLogger(__name__)


async def failed(*_: object) -> JSONResponse:
    """The reply after a fault."""
    return JSONResponse({"detail": "the gateway failed; see its log"}, 500)


class Warnings:
    """A log of what callers can repeat at will: each message once a minute, and only a few."""

    def __init__(self) -> None:
        self._minute = 0.0
        self._logged: set[str] = set()

    def warn(self, message: str) -> None:
        if (minute := time.monotonic() // 60) != self._minute:
            self._minute, self._logged = minute, set()
        if message not in self._logged and len(self._logged) < _WARNINGS_A_MINUTE:
            self._logged.add(message)
            _log.warning("%s", message)


class Metrics:
    """One gateway's Prometheus metrics."""

    def __init__(self, registry: CollectorRegistry) -> None:
        ProcessCollector(registry=registry)
        requests = Counter(
            "learnstream_gateway_requests", "Requests.", ["route", "status"], registry=registry
        )
        seconds = Histogram(
            "learnstream_gateway_request_seconds", "Time to reply.", ["route"], registry=registry
        )
        events = Counter(
            "learnstream_gateway_events", "Events posted.", ["status"], registry=registry
        )
        self.streams = Gauge(
            "learnstream_gateway_streams", "Open decision streams.", registry=registry
        )
        # Finding a series by its labels costs more than counting in it.
        self.requests, self.seconds = cache(requests.labels), cache(seconds.labels)
        self.events = cache(events.labels)


class Observe:
    """Middleware that counts each reply under its route's name, and turns a fault into a 500."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, replied = time.perf_counter(), False

        async def count_and_send(message: Message) -> None:
            nonlocal replied
            if message["type"] == "http.response.start":
                replied, route = True, getattr(scope.get("route"), "name", None) or "other"
                self._metrics.requests(route, message["status"]).inc()
                self._metrics.seconds(route).observe(time.perf_counter() - began)
            await send(message)

        try:
            await self._app(scope, receive, count_and_send)
        except Exception as error:
            # The error's own message may quote an event.
            frames = "".join(traceback.format_tb(error.__traceback__))
            _log.error("a request failed with %s\n%s", type(error).__name__, frames)
            if not replied:
                await (await failed())(scope, receive, count_and_send)
