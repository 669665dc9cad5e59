"""Whether the worker makes progress: its watchdog, and the endpoints that report on it.

Both run in threads of their own, so they work while the event loop is stuck.
"""

import logging
import os
import threading
import time
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from learnstream.agents.settings import FIRST_HTTP_PORT, WorkerSettings
from learnstream.schemas.errors import OperationError

STARTING = "starting"

_TICK_SECONDS = 0.5
_READY_SECONDS = 10
_PORTS_TRIED = 100

_log = logging.getLogger(__name__)


class Watchdog:
    """Ends the process when `beat` has not been called for `patience` seconds."""

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.trouble: str | None = None
        """Why there is no progress, where that is known."""
        self.not_serving: str | None = STARTING
        self._quiet = 0.0
        threading.Thread(target=self._watch, daemon=True).start()

    def beat(self) -> None:
        self._quiet = 0.0

    @property
    def why_not_ready(self) -> str | None:
        stalled = "no progress" if self._quiet > _READY_SECONDS else None
        return self.trouble or self.not_serving or stalled

    def _watch(self) -> None:
        # Counting ticks, not reading a clock: a process that was frozen has not been stuck.
        while self._quiet < self.patience:
            time.sleep(_TICK_SECONDS)
            self._quiet += _TICK_SECONDS
        cause = self.trouble or f"{self.not_serving or 'stalled'}; check that Kafka answers"
        _log.error(
            "error: no progress for %g s: %s. Then start the worker again: nothing is lost",
            self.patience,
            cause,
        )
        os._exit(1)


def serve_health(settings: WorkerSettings, watchdog: Watchdog, registry: CollectorRegistry) -> None:
    """Answer /healthz, /readyz and /metrics until the process ends."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._reply(200, generate_latest(registry), CONTENT_TYPE_LATEST)
            elif path == "/readyz" and (why := watchdog.why_not_ready):
                self._reply(503, f"{why}\n".encode())
            elif path in ("/healthz", "/readyz"):
                self._reply(200, b"ok\n")
            else:
                self._reply(404, b"try /healthz, /readyz or /metrics\n")

        def log_message(self, *_: object) -> None:
            pass

        def _reply(self, status: int, body: bytes, kind: str = "text/plain; charset=utf-8") -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    free_choice = range(FIRST_HTTP_PORT, FIRST_HTTP_PORT + _PORTS_TRIED)
    ports = free_choice if settings.http_port is None else [settings.http_port]
    server = _listen(settings.http_host, ports, Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    _log.info("Health and metrics at http://%s:%d", settings.http_host, server.server_port)


def _listen(
    host: str, ports: Iterable[int], handler: type[BaseHTTPRequestHandler]
) -> ThreadingHTTPServer:
    for port in ports:
        try:
            return ThreadingHTTPServer((host, port), handler)
        except OSError as error:
            cause = f"{host}:{port} ({error.strerror})"
    raise OperationError(f"cannot listen on {cause}; choose another --http-host or --http-port")
