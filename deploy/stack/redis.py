"""One `redis-server`, set up as learnstream needs it."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from deploy.stack.server import HOST, Server, StackError, program

# After a crash, workers apply the journal from the last snapshot on. States are mostly floats,
# which it would try in vain to compress.
SETTINGS = {"save": "60 1", "maxmemory-policy": "noeviction", "rdbcompression": "no"}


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
            **SETTINGS,
            **(options or {}),
        }

    @property
    def url(self) -> str:
        return f"redis://{HOST}:{self.port}"

    def prepare(self) -> list[str]:
        if "appendonly" not in self._options and (self.directory / "appendonlydir").exists():
            self._take_over_append_only_files()
        return [program("redis-server"), *flags(self._options)]

    def _take_over_append_only_files(self) -> None:
        """Turn an earlier release's into a snapshot. Left there, they keep erased students."""
        reader = Redis(self.directory, self.port, options={"appendonly": "yes"}).start()
        reader.stop()
        if reader.process.returncode:
            raise StackError(f"Redis could not write a snapshot; see {self.log}")
        shutil.rmtree(self.directory / "appendonlydir")

    def ready(self) -> bool:
        return "Ready to accept connections" in self.log.read_text(errors="replace")
