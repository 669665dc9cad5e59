"""Correcting and exporting one student, in a small journal and in one ten times its size."""

import asyncio
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median

from benchmarks.speed.load import Crowd
from benchmarks.speed.pipeline import running
from benchmarks.speed.setup import Setup
from learnstream.engine.bundle_files import load_bundle
from learnstream.engine.engine import Engine
from learnstream.runtime.host import Audience, Host
from learnstream.runtime.opening import Cluster, open_host
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.events import Event, Response, Void, parse_event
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
_ROUNDS = 5
_REST_SECONDS = 2.5
"""Longer than the host makes a student of this size wait between derivations."""
_PATIENCE_SECONDS = 60
_KEY = ("default", "one")
_START = datetime(2026, 1, 5, tzinfo=UTC)


def measure(setup: Setup) -> dict[str, float]:
    return {
        f"{kind}_{name}": figure
        for kind in _HOSTS
        for name, figure in asyncio.run(_on(setup, kind)).items()
    }


async def _on(setup: Setup, kind: str) -> dict[str, float]:
    seconds: defaultdict[str, list[float]] = defaultdict(list)
    for classmates in _CLASSMATES:
        async with _serving(setup, kind, classmates) as (host, flags):
            for events in _journal(classmates):
                await host.amend(events)
            while not (await host.status())["caught_up"]:
                await asyncio.sleep(0.5)
            jobs = {"correct": _correct, "export": _export}
            for name, job in (jobs | {"export_command": partial(_export_command, flags)}).items():
                seconds[name].append(await _median_of_rounds(host, job))
            if classmates == _CLASSMATES[-1]:
                figures = await _late_upload(host)
    for job, (small, large) in seconds.items():
        figures |= {f"{job}_seconds": large, f"{job}_ratio": large / small}
    return figures


@asynccontextmanager
async def _serving(setup: Setup, kind: str, size: int) -> AsyncIterator[tuple[Host, list[str]]]:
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


def _journal(classmates: int) -> Iterator[list[Event]]:
    crowd, student, events = Crowd("classmate", classmates), SimulatedStudent(_KEY[1]), []
    for turn in range(_EVENTS):
        dated = {"timestamp": _START + timedelta(minutes=turn), "event_id": f"e{turn}"}
        events += [student.step().model_copy(update=dated)]
        events += [parse_event(record) for _, record in crowd.play(1)]
        if turn % 100 == 99:
            yield events
            events = []


async def _median_of_rounds(host: Host, job: Callable[[Host, int], Awaitable[None]]) -> float:
    times = []
    for number in range(_ROUNDS):
        await asyncio.sleep(_REST_SECONDS if job is _correct else 0)
        began = time.perf_counter()
        await job(host, number)
        times.append(time.perf_counter() - began)
    return median(times)


async def _correct(host: Host, number: int) -> None:
    """From posting a void until the student reads as derived."""
    before = await _generation(host)
    await host.apply([Void(event_id=f"void-{number}", student_id=_KEY[1], target=f"e{number}")])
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
        answer = Response(event_id=f"late-{number}", student_id=_KEY[1], correct=True)
        await host.apply([answer.model_copy(update={"timestamp": when})])
        if number % 10 == 0:
            waits.append(asyncio.create_task(_wait_for(host, answer, f"classmate-{number // 10}")))
    longest = max(await asyncio.gather(*waits))
    await asyncio.sleep(2 * _REST_SECONDS)
    return {"late_derivations": await _generation(host) - before, "late_wait_seconds": longest}


async def _wait_for(host: Host, answer: Response, student_id: str) -> float:
    began = time.perf_counter()
    await host.apply([answer.model_copy(update={"student_id": student_id})])
    return time.perf_counter() - began


async def _generation(host: Host) -> int:
    (student,) = await host.read(Audience(*_KEY))
    return student.state.generation
