"""Running the application under uvicorn."""

import asyncio
import math
import os
import socket
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

import uvicorn
from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from learnstream.formats.live import Rules
from learnstream.hosts.host import Host
from learnstream.schemas.errors import InputError, OperationError
from learnstream.web.app import create_app
from learnstream.web.classroom.roster import Roster
from learnstream.web.guard import HEADERS, is_loopback
from learnstream.web.settings import GatewaySettings

STALLED_SECONDS = 30.0
"""The longest that a request may take to arrive, or a reply may wait to be read."""

_MOST_HEADER_BYTES = 16 * 1024
_MOST_PIPELINED = 128
_SHUTDOWN_SECONDS = 10
_TIMED_OUT = b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class _Connection(HttpToolsProtocol):
    """uvicorn's connection, with limits on time and size. Its own only closes one that is idle."""

    _arriving: asyncio.TimerHandle | None = None
    _unread: asyncio.TimerHandle | None = None
    _header_bytes = 0
    _has_refused = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._unanswered: deque[RequestResponseCycle] = deque()
        self._watch_request()

    def data_received(self, data: bytes) -> None:
        if self._has_refused:
            return
        self._unset_keepalive_if_required()
        self._header_bytes += len(data)
        try:
            self.parser.feed_data(data)
        except HttpParserUpgrade as offer:
            self._decline_upgrade(data[offer.args[0] :])
        except HttpParserError:
            self._refuse("The request is not valid HTTP.")
        else:
            if self._header_bytes > _MOST_HEADER_BYTES:
                self._refuse("The request's headers are too long.")
        self._watch_request()

    def on_headers_complete(self) -> None:
        """An error here is the parser's, and so a 400."""
        hosts = [name for name, _ in self.headers].count(b"host")
        if hosts > 1 or (not hosts and self.parser.get_http_version() != "1.0"):
            raise ValueError("a request names one host")
        if len(self._unanswered) >= _MOST_PIPELINED or self.parser.get_method() == b"CONNECT":
            raise ValueError("the request cannot be served")
        if not self.parser.should_upgrade():
            self.url = self.url.replace(b"#", b"%23")  # The parser would cut an id short there.
            super().on_headers_complete()
            self._unanswered.append(self.cycle)
            # Trailers would otherwise join the headers.
            self.headers, self._header_bytes = [], 0

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._header_bytes = 0

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()
            self._header_bytes = 0

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._unanswered.popleft()
        self._watch_request()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch_reply()

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._unread:
            self._unread.cancel()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        for timer in filter(None, (self._arriving, self._unread)):
            timer.cancel()
        for cycle in self._unanswered:  # uvicorn tells only the last.
            cycle.disconnected = True
            cycle.message_event.set()

    def _refuse(self, cause: str) -> None:
        """Read no more. Earlier requests are answered first, or a 400 would pass for theirs."""
        self._has_refused = True
        if earlier := [cycle for cycle in self._unanswered if not cycle.more_body]:
            earlier[-1].keep_alive = False
        else:
            self.send_400_response(cause)

    def _decline_upgrade(self, rest: bytes) -> None:
        """Read the request again without its offer, since the parser skips the body after one."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        lines = [b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = HttpRequestParser(self)
        self.data_received(
            b"%b %b HTTP/%b\r\n%b\r\n%b" % (method, self.url, version, b"".join(lines), rest)
        )

    def _watch_request(self) -> None:
        """A request's time runs once those before it are answered."""
        is_due = not self._unanswered or (self.cycle.more_body and not self.pipeline)
        if is_due and not self.timeout_keep_alive_task and not self.transport.is_closing():
            self._arriving = self._arriving or self.loop.call_later(STALLED_SECONDS, self._give_up)
        elif self._arriving:
            self._arriving.cancel()
            self._arriving = None

    def _watch_reply(self, unsent_before: float = math.inf) -> None:
        """A slow reader is spared for as long as it takes anything."""
        if (unsent := self.transport.get_write_buffer_size()) < unsent_before:
            self._unread = self.loop.call_later(STALLED_SECONDS, self._watch_reply, unsent)
        else:
            self.transport.abort()

    def _give_up(self) -> None:
        if not (self._unanswered and self._unanswered[0].response_started):
            self.transport.write(_TIMED_OUT)
        self.transport.close()


class _Server(uvicorn.Server):
    """uvicorn's server, with a companion task. Stopping ends that and the decision streams."""

    def __init__(
        self, config: uvicorn.Config, host: Host, accompany: Callable[[], Awaitable[None]]
    ) -> None:
        super().__init__(config)
        self._host, self._accompany = host, accompany

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.companion = asyncio.ensure_future(self._accompany())

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.companion.cancel()
        self._host.notifier.close()
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: object) -> None:
        # uvicorn's own raises the signal again, which would skip the host's closing.
        self.force_exit, self.should_exit = self.should_exit, True


async def run_gateway(
    host: Host,
    settings: GatewaySettings,
    rules: Rules,
    alongside: Callable[[str], Awaitable[None]],
    *,
    roster: Roster | None = None,
    stop_after: bool = False,
) -> None:
    """Serve until a signal, or until `alongside` fails. It gets the address once that answers."""
    if not is_loopback(settings.host) and settings.token_secret is None:
        raise InputError(
            f"--host {settings.host} would open every student's data to the network; "
            "turn tokens on with LEARNSTREAM_TOKEN_SECRET (32 or more random characters)"
        )
    app = create_app(host, settings, rules, roster)
    config = uvicorn.Config(
        app,
        # An access log would hold student ids, and the tokens of streams.
        access_log=False,
        log_config=None,
        lifespan="off",
        http=_Connection,
        ws="none",
        server_header=False,
        headers=[*HEADERS.items()],
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )

    async def accompany() -> None:
        try:
            await alongside(_address(listener))
        except Exception:
            server.should_exit = True
            raise
        server.should_exit |= stop_after

    server = _Server(config, host, accompany)
    async with host.running(), AsyncExitStack() as following:
        if settings.token_secret:
            revocations = app.state.gateway.revocations
            await revocations.read()
            following.callback(asyncio.create_task(revocations.follow()).cancel)
        if roster:
            following.callback(asyncio.create_task(roster.follow()).cancel)
        with _listen(settings) as listener:
            await server.serve([listener])
    if server.companion.done() and not server.companion.cancelled():
        server.companion.result()


def _listen(settings: GatewaySettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        # `create_server` adds the address to the system's own words.
        reason = (
            error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        )
        raise OperationError(
            f"cannot listen on {settings.host}, port {settings.port}: {reason}; "
            "choose another with --port or --host"
        ) from None
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address(listener: socket.socket) -> str:
    name, port = listener.getsockname()[:2]
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
