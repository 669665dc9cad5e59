"""A server process that keeps its ports and its files across restarts."""

import random
import shutil
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

HOST = "127.0.0.1"

# Below the ephemeral range, where an outgoing connection could take the port of a stopped server.
_SPARE_PORTS = range(20_000, 32_000)
_START_SECONDS = 180
_STOP_SECONDS = 60
_handed_out: set[int] = set()


class StackError(Exception):
    """A server cannot run here. The message says why."""


def free_port() -> int:
    """A loopback port that nothing listens on, and that this process has not been given before."""
    while True:
        port = random.SystemRandom().choice(_SPARE_PORTS)
        if port not in _handed_out and not listening(port):
            _handed_out.add(port)
            return port


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise StackError(f"{name} is not on the PATH; install it and try again")
    return path


def docker_answers() -> bool:
    """Whether there is an engine, and not only the client."""
    if shutil.which("docker") is None:
        return False
    return subprocess.run(["docker", "info"], capture_output=True, check=False).returncode == 0


class Server(ABC):
    """Runs from `start` to `stop`, or for the length of a `with` block."""

    process: subprocess.Popen[bytes]

    def __init__(self, directory: Path, port: int | None) -> None:
        self.directory = directory.resolve()
        self.directory.mkdir(parents=True, exist_ok=True)
        self.port = port or free_port()
        self.log = self.directory / "server.log"

    @abstractmethod
    def prepare(self) -> list[str]:
        """Write what the server needs into its directory, and return its command."""

    @abstractmethod
    def ready(self) -> bool:
        """Whether it serves requests yet."""

    def start(self, *, detached: bool = False) -> Self:
        """Return once it serves. A detached server outlives the terminal that started it."""
        if listening(self.port):
            raise StackError(f"another program already listens on {HOST}:{self.port}")
        command = self.prepare()
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=detached,
            )
        try:
            self._wait_until_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self) -> None:
        """Shut down cleanly, also if frozen."""
        self.process.terminate()
        self.thaw()
        try:
            self.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def freeze(self) -> None:
        """It keeps its connections, takes new ones, and replies to none."""
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_error: object) -> None:
        self.kill()

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not self.ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                said = self.log.read_text(errors="replace")[-2000:]
                raise StackError(f"{type(self).__name__} did not start. {self.log} ends:\n{said}")
            time.sleep(0.05)
