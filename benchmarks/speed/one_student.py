"""Correcting and exporting one student, in a small journal and in one ten times its size."""

import asyncio
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median

from msgspec.structs import replace

from benchmarks.speed.load import Crowd
from benchmarks.speed.pipeline import running
from benchmarks.speed.setup import Setup
from learnstream.engine.engine import Engine
from learnstream.hosts.host import Audience, Host
from learnstream.hosts.opening import Cluster, open_host
from learnstream.models.bundle_files import load_bundle
from learnstream.schemas.canonical import as_struct, read_canonical
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.event_structs import EventStruct, ResponseStruct, VoidStruct
from learnstream.simulation import SimulatedStudent

_HOSTS, _JOBS = ("sqlite", "cluster"), ("correct", "export")
TARGETS = {
    **{f"{host}_{job}_seconds": ("<=", 2) for host in _HOSTS for job in _JOBS},
    **{f"{host}_{job}_ratio": ("<=", 1.5) for host in _HOSTS for job in _JOBS},
    **{f"{host}_late_derivations": ("<=", 100) for host in _HOSTS},
}

_EVENTS = 1000
_CLASSMATES = (19, 199)
"""Each sends an event between two of the student's, so the history is spread over the journal."""
_REST_SECONDS = 2.5
"""Longer than the host makes a student of this size wait between derivations."""
_ROUNDS_AND_REST = {"correct": (5, _REST_SECONDS), "export": (25, 0), "export_command": (5, 0)}
_PATIENCE_SECONDS = 60
_KEY = ("default", "one")
_START = datetime(2026, 1, 5, tzinfo=UTC)

_Job = Callable[[int], Awaitable[None]]


def measure(setup: Setup) -> dict[str, float]:
    return {
        f"{kind}_{name}": figure
        for kind in _HOSTS
        for name, figure in asyncio.run(_on(setup, kind)).items()
    }


async def _on(setup: Setup, kind: str) -> dict[str, float]:
    """The two journals take turns, which spreads the machine's slow moments over both."""
    async with AsyncExitStack() as stack:
        sides = [await stack.enter_async_context(serving(setup, kind, n)) for n in _CLASSMATES]
        for (host, _), classmates in zip(sides, _CLASSMATES, strict=True):
            for events in _journal(classmates):
                await host.amend(events)
            while not (await host.status())["caught_up"]:
                await asyncio.sleep(0.5)
        jobs: dict[str, list[_Job]] = {
            "correct": [partial(_correct, host) for host, _ in sides],
            "export": [partial(_export, host) for host, _ in sides],
            "export_command": [partial(_export_command, flags) for _, flags in sides],
        }
        figures = {}
        for name, own in jobs.items():
            small, large = await _medians(own, *_ROUNDS_AND_REST[name])
            figures |= {f"{name}_seconds": large, f"{name}_ratio": large / small}
        return figures | await _late_upload(sides[-1][0])


@asynccontextmanager
async def serving(setup: Setup, kind: str, size: int) -> AsyncIterator[tuple[Host, list[str]]]:
    engine = Engine([load_bundle(setup.bundle)])
    if kind == "sqlite":
        host = open_host(folder := setup.scratch / f"one-student-{size}", engine)
        async with host.running():
            yield host, ["--data", str(folder)]
        return
    async with running(setup, "worker") as workers:
        kafka = KafkaSettings(kafka=setup.kafka, prefix=workers.prefix)
        host = open_host(Cluster(kafka, RedisSettings(redis=setup.redis), 60), engine)
        async with host.running():
            yield host, ["--kafka", kafka.kafka, "--prefix", kafka.prefix, "--redis", setup.redis]


def _journal(classmates: int) -> Iterator[list[EventStruct]]:
    crowd, student, events = Crowd("classmate", classmates), SimulatedStudent(_KEY[1]), []
    for turn in range(_EVENTS):
        dated = {"timestamp": _START + timedelta(minutes=turn), "event_id": f"e{turn}"}
        events += [replace(as_struct(student.step()), **dated)]
        events += [read_canonical(record) for _, record in crowd.play(1)]
        if turn % 100 == 99:
            yield events
            events = []


async def _medians(jobs: list[_Job], rounds: int, rest: float) -> list[float]:
    times: list[list[float]] = [[] for _ in jobs]
    for number in range(rounds):
        await asyncio.sleep(rest)
        for job, own in zip(jobs, times, strict=True):
            began = time.perf_counter()
            await job(number)
            own.append(time.perf_counter() - began)
    return [*map(median, times)]


async def _correct(host: Host, number: int) -> None:
    """From posting a void until the student reads as derived."""
    before = await _generation(host)
    await host.apply(
        [VoidStruct(event_id=f"void-{number}", student_id=_KEY[1], target=f"e{number}")]
    )
    async with asyncio.timeout(_PATIENCE_SECONDS):
        while await _generation(host) == before:
            pass


async def _export(host: Host, _: int) -> None:
    if sum([len(lines) async for lines in host.export([_KEY])]) <= _EVENTS:
        raise RuntimeError("the export lacks events")


async def _export_command(flags: list[str], *_: object) -> None:
    export = [sys.executable, "-m", "learnstream", "export", "--student", _KEY[1], *flags]
    await asyncio.to_thread(subprocess.run, export, capture_output=True, check=True)


async def _late_upload(host: Host) -> dict[str, float]:
    """Last month's answers come one at a time, and after every tenth a classmate answers."""
    before, waits = await _generation(host), []
    for number in range(_EVENTS):
        when = _START - timedelta(days=30, minutes=-number)
        answer = ResponseStruct(event_id=f"late-{number}", student_id=_KEY[1], correct=True)
        await host.apply([replace(answer, timestamp=when)])
        if number % 10 == 0:
            waits.append(asyncio.create_task(_wait_for(host, answer, f"classmate-{number // 10}")))
    longest = max(await asyncio.gather(*waits))
    await asyncio.sleep(2 * _REST_SECONDS)
    return {"late_derivations": await _generation(host) - before, "late_wait_seconds": longest}


async def _wait_for(host: Host, answer: ResponseStruct, student_id: str) -> float:
    began = time.perf_counter()
    await host.apply([replace(answer, student_id=student_id)])
    return time.perf_counter() - began


async def _generation(host: Host) -> int:
    (student,) = await host.read(Audience(*_KEY))
    return student.state.generation
