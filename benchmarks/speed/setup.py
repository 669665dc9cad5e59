"""What a part of the benchmark is given: folders, a bundle, and private servers."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

from deploy.stack.kafka import Kafka
from deploy.stack.redis import Redis


class Skipped(Exception):
    """A part cannot run here. The message says what it lacks."""


class Setup(ExitStack):
    """Servers and the bundle are made on first use. `data` is the folder of the public data sets.

    `build` keeps the peers' environments from run to run, and `scratch` is deleted at the end.
    """

    def __init__(self, scratch: Path, build: Path, data: Path | None, bundle: Path | None) -> None:
        super().__init__()
        self.scratch, self.build, self.data, self._bundle = scratch, build, data, bundle
        self._redis: Redis | None = None
        self.callback(self.end_part)

    @cached_property
    def bundle(self) -> Path:
        from benchmarks.speed.load import train_default_bundle

        return (self._bundle or train_default_bundle(self.scratch / "bundle")).resolve()

    @cached_property
    def kafka(self) -> str:
        return self.enter_context(Kafka(self.scratch / "kafka")).address

    @property
    def redis(self) -> str:
        """The URL of a Redis that only this part has used."""
        self._redis = self._redis or Redis(Path(mkdtemp(dir=self.scratch))).start()
        return self._redis.url

    def public(self, name: str) -> Path:
        """A file of the public data sets, such as statics/train.csv.gz."""
        if self.data is None or not (self.data / name).exists():
            raise Skipped(f"it needs {name}; name its folder with --data")
        return self.data / name

    def end_part(self) -> None:
        if self._redis:
            self._redis.kill()
            self._redis = None
