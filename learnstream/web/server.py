"""Running the application under uvicorn."""

import asyncio
import socket
from collections.abc import Awaitable, Callable

import uvicorn

from learnstream.formats.live import Rules
from learnstream.schemas.errors import InputError, OperationError
from learnstream.web.app import create_app
from learnstream.web.guard import is_loopback
from learnstream.web.host import Host
from learnstream.web.settings import GatewaySettings

_SHUTDOWN_SECONDS = 10


class _Server(uvicorn.Server):
    """Ends its decision streams when it stops, and returns rather than dying of the signal."""

    def __init__(self, config: uvicorn.Config, host: Host) -> None:
        super().__init__(config)
        self._host = host

    def handle_exit(self, sig: int, frame: object) -> None:
        self.force_exit, self.should_exit = self.should_exit, True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._host.bell.close()
        await super().shutdown(sockets)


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
    server = _Server(config, host)
    async with host.running():
        with _listen(settings) as listener:

            async def accompany() -> None:
                try:
                    while not server.started:
                        await asyncio.sleep(0.01)
                    await alongside(_address(listener))
                    server.should_exit |= stop_after
                except Exception:
                    server.should_exit = True
                    raise

            companion = asyncio.create_task(accompany())
            await server.serve([listener])
            if not companion.cancel():
                companion.result()


def _listen(settings: GatewaySettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise OperationError(
            f"cannot listen on {settings.host}, port {settings.port}: {error.strerror}; "
            "choose another with --port or --host"
        ) from None
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address(listener: socket.socket) -> str:
    name, port = listener.getsockname()[:2]
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
