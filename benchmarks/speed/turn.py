"""What a player's turn costs over HTTP: posting one answer, and asking for the next question."""

import asyncio
import json
import os
import random
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from itertools import count
from secrets import token_hex
from statistics import median, quantiles
from typing import Any

import httpx
import psutil
from redis import Redis

from benchmarks.speed.setup import Setup
from deploy.stack.server import HOST, free_port, listening
from learnstream.web.tokens import Grant, sign

TARGETS = {
    "turn_ratio": ("<=", 2),
    "one_request_turn_ratio": ("<=", 1.2),
    "cluster_turn_ratio": ("<=", 4),
}
PLAYERS, ROUNDS, TURNS = 200, 5, 10
_SKILLS, _ITEMS_A_SKILL, _STRANDS = 24, 10, 3
_ITEMS = {f"item-{n}": f"skill-{n // _ITEMS_A_SKILL}" for n in range(_SKILLS * _ITEMS_A_SKILL)}
_COURSE = {
    "items": [{"item": item, "skills": [skill]} for item, skill in _ITEMS.items()],
    "prerequisites": [
        {"skill": f"skill-{n}", "requires": f"skill-{n - _STRANDS}"}
        for n in range(_STRANDS, _SKILLS)
    ],
}
_SHARE_RIGHT = 0.75
_LENGTH = re.compile(rb"content-length: (\d+)")

_ids = count()


class Player:
    """A game on one open connection, which answers the questions that it is given."""

    def __init__(self, secret: str | None) -> None:
        self._id, self._item = f"player-{next(_ids)}", "item-0"
        self._random, self._headers = random.Random(self._id), "Content-Type: application/json"
        if secret:
            self._headers += f"\r\nAuthorization: Bearer {_token('player', self._id, secret)}"

    async def connect(self, port: int) -> asyncio.StreamWriter:
        self._reader, self._writer = await asyncio.open_connection(HOST, port)
        return self._writer

    async def turn(self, one_request: bool) -> None:
        answer = {
            "type": "response",
            "event_id": token_hex(16),
            "student_id": self._id,
            "timestamp": datetime.now(UTC).isoformat(),
            "item": self._item,
            "skills": [_ITEMS[self._item]],
            "correct": self._random.random() < _SHARE_RIGHT,
        }
        reply = await self._post("/v1/events" + "?next=true" * one_request, answer)
        if reply.get("results", [reply])[0]["status"] != "applied":
            raise RuntimeError(f"an answer was not applied: {reply}")
        path = f"/v1/courses/default/students/{self._id}/next"
        question = reply["next"] if one_request else await self._post(path, {})
        self._item = question["item"] or self._item

    async def _post(self, path: str, document: object) -> Any:
        body = json.dumps(document)
        head = f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(body)}"
        self._writer.write(f"{head}\r\n{self._headers}\r\n\r\n{body}".encode())
        headers = await self._reader.readuntil(b"\r\n\r\n")
        reply = await self._reader.readexactly(int(_LENGTH.search(headers)[1]))
        if not headers.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"{path}: {reply!r}")
        return json.loads(reply)


class Game:
    """Players at one server. Each of the `meters` gives some part's CPU seconds so far."""

    def __init__(
        self,
        port: int,
        meters: Sequence[Callable[[], float]],
        secret: str | None = None,
        one_request: bool = False,
    ) -> None:
        self._port, self._meters, self._one_request = port, meters, one_request
        self._players = [Player(secret) for _ in range(PLAYERS)]

    async def cost(self) -> list[float]:
        """Each part's CPU microseconds for a turn, when all play as fast as they can."""

        async def play(player: Player) -> None:
            for _ in range(TURNS):
                await player.turn(self._one_request)

        with await self._connected():
            before, began = [meter() for meter in self._meters], time.monotonic()
            await asyncio.gather(*map(play, self._players))
            self.capacity = PLAYERS * TURNS / (time.monotonic() - began)
            spent = [meter() - then for meter, then in zip(self._meters, before, strict=True)]
        return [seconds / (PLAYERS * TURNS) * 1e6 for seconds in spent]

    async def p99_ms(self) -> float:
        """Turns fall due at random, at half of the latest capacity. A wait counts from then."""
        waits, pauses = [], random.Random(0)

        async def play(player: Player, due: float) -> None:
            for _ in range(TURNS):
                due += pauses.uniform(0, 2 * PLAYERS / (self.capacity / 2))
                await asyncio.sleep(due - time.monotonic())
                await player.turn(self._one_request)
                waits.append(time.monotonic() - due)

        with await self._connected():
            await asyncio.gather(*(play(player, time.monotonic()) for player in self._players))
        return quantiles(waits, n=100)[-1] * 1e3

    async def _connected(self) -> ExitStack:
        connections = ExitStack()
        for player in self._players:
            connections.enter_context(closing(await player.connect(self._port)))
        return connections


async def in_a_folder(setup: Setup) -> dict[str, float]:
    secret = token_hex()
    with (
        gateway(["--data", setup.scratch / "turn"]) as plain,
        gateway(["--data", setup.scratch / "turn-tokens"], secret) as guarded,
        gateway(["--data", setup.scratch / "turn-model", "--model", setup.bundle]) as whole,
    ):
        games = {
            "turn": Game(*plain),
            "one_request_turn": Game(*plain, one_request=True),
            "token_turn": Game(*guarded, secret),
            "whole_model_turn": Game(*whole),
        }
        return await side_by_side(games, "bare_turn_us")


async def on_a_cluster(setup: Setup) -> dict[str, float]:
    options = ["--kafka", setup.kafka, "--redis", setup.redis, "--prefix", f"turn-{token_hex(4)}"]
    with (
        started(["learnstream", "worker", *options, "--partitions", 8]) as worker,
        Redis.from_url(setup.redis) as redis,
    ):
        while not redis.dbsize() and worker.poll() is None:
            await asyncio.sleep(0.1)
        with gateway(options) as (port, meters):
            meters += [lambda: _cpu_seconds(worker), lambda: _redis_seconds(redis)]
            games = {
                "cluster_turn": Game(port, meters),
                "cluster_one_request_turn": Game(port, meters, one_request=True),
            }
            return await side_by_side(games, "cluster_bare_turn_us")


async def side_by_side(games: dict[str, Game], bare_key: str) -> dict[str, float]:
    """Each game's cost, over that of the bare routes in the same round, and its players' wait."""
    port = free_port()
    with started(["benchmarks.speed.peers.bare_turn", port], port) as server:
        everyone = [Game(port, [lambda: _cpu_seconds(server)]), *games.values()]
        _, *rounds = [[await game.cost() for game in everyone] for _ in range(1 + ROUNDS)]
    bare, *costs = zip(*rounds, strict=True)
    figures = {bare_key: median(map(sum, bare))}
    for (name, game), own in zip(games.items(), costs, strict=True):
        ratios = (sum(ours) / sum(theirs) for ours, theirs in zip(own, bare, strict=True))
        figures |= {f"{name}_ratio": median(ratios), f"{name}_us": median(map(sum, own))}
        if len(parts := [*map(median, zip(*own, strict=True))]) > 1:
            keys = (f"{name}_{part}_us" for part in ("gateway", "worker", "redis"))
            figures |= zip(keys, parts, strict=True)
        figures[f"{name}_p99_ms"] = median([await game.p99_ms() for _ in range(3)])
    return figures


@contextmanager
def gateway(
    options: Sequence[object], secret: str | None = None
) -> Iterator[tuple[int, list[Callable[[], float]]]]:
    """The port of a `serve` that has the course, and its meter."""
    port, variables = free_port(), {"LEARNSTREAM_TOKEN_SECRET": secret} if secret else {}
    with started(["learnstream", "serve", *options, "--port", port], port, **variables) as server:
        headers = {"Authorization": f"Bearer {_token('server', None, secret)}"} if secret else {}
        address = f"http://{HOST}:{port}/v1/courses/default"
        put = httpx.put(address, json=_COURSE, headers=headers, timeout=60, trust_env=False)
        put.raise_for_status()
        yield port, [lambda: _cpu_seconds(server)]


@contextmanager
def started(
    module_and_arguments: Sequence[object], port: int | None = None, **variables: str
) -> Iterator[psutil.Popen]:
    """A Python program, once it listens on the port."""
    command = [sys.executable, "-m", *map(str, module_and_arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | variables) as process:
        try:
            while port and not listening(port) and process.poll() is None:
                time.sleep(0.1)
            yield process
        finally:
            process.kill()


def _token(role: str, holder: str | None, secret: str) -> str:
    return sign(
        Grant(role=role, course="default", holder=holder, expires=time.time() + 3600), secret
    )


def _cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def _redis_seconds(redis: Redis) -> float:
    """With that of the children that write its files."""
    spent = redis.info("cpu")
    return sum(seconds for name, seconds in spent.items() if not name.endswith("main_thread"))
