"""One `redis-server`, set up as learnstream needs it."""

from collections.abc import Mapping
from pathlib import Path

from deploy.stack.server import HOST, Server, program

# States are mostly floats, which a rewrite of the append-only file would try in vain to compress.
DURABLE = {
    "appendonly": "yes",
    "maxmemory-policy": "noeviction",
    "save": "",
    "rdbcompression": "no",
}


def flags(options: Mapping[str, str]) -> list[str]:
    return [word for name, value in options.items() for word in (f"--{name}", value)]


class Redis(Server):
    """`options` are lines of redis.conf; they add to ours or replace them."""

    def __init__(
        self, directory: Path, port: int | None = None, *, options: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(directory, port)
        self._options = {
            "bind": HOST,
            "port": str(self.port),
            "dir": str(self.directory),
            # Leaves the directory in the process list, by which `down` knows its own server.
            "set-proc-title": "no",
            **DURABLE,
            **(options or {}),
        }

    @property
    def url(self) -> str:
        return f"redis://{HOST}:{self.port}"

    def prepare(self) -> list[str]:
        return [program("redis-server"), *flags(self._options)]

    def ready(self) -> bool:
        return "Ready to accept connections" in self.log.read_text(errors="replace")
