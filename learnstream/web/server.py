"""Running the application under uvicorn."""

import asyncio
import socket
from collections.abc import Awaitable, Callable

import uvicorn

from learnstream.formats.live import Rules
from learnstream.runtime.host import Host
from learnstream.schemas.errors import InputError, OperationError
from learnstream.web.app import create_app
from learnstream.web.guard import is_loopback
from learnstream.web.settings import GatewaySettings

_SHUTDOWN_SECONDS = 10


class _Server(uvicorn.Server):
    """Runs a companion while it serves, and ends it and the decision streams when it stops."""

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
        self._host.bell.close()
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
    stop_after: bool = False,
) -> None:
    """Serve until a signal, or until `alongside` fails. It gets the address once that answers."""
    if not is_loopback(settings.host) and settings.token_secret is None:
        raise InputError(
            f"--host {settings.host} would open every student's data to the network; "
            "turn tokens on with LEARNSTREAM_TOKEN_SECRET (32 or more random characters)"
        )
    config = uvicorn.Config(
        create_app(host, settings, rules),
        # An access log would hold student ids, and the tokens of streams.
        access_log=False,
        log_config=None,
        lifespan="off",
        ws="none",
        server_header=False,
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
    async with host.running():
        with _listen(settings) as listener:
            await server.serve([listener])
    if server.companion.done() and not server.companion.cancelled():
        server.companion.result()


def _listen(settings: GatewaySettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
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
