"""Costs that must stay flat for a year. Each is measured at one size, and at ten times that."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from random import Random
from statistics import median
from types import SimpleNamespace
from unittest.mock import patch

from prometheus_client import CollectorRegistry
from redis import Redis

import learnstream
from benchmarks.speed.one_student import serving
from benchmarks.speed.pipeline import PARTITIONS, Pipeline, running
from benchmarks.speed.setup import Setup
from learnstream.agents import learner
from learnstream.engine.engine import Engine
from learnstream.engine.state import StudentState, is_unsettled
from learnstream.hosts.cluster import journal, switching
from learnstream.hosts.cluster.kafka.chunks import Cursor
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.redis.client import RedisClient
from learnstream.hosts.cluster.redis.store import Store
from learnstream.hosts.cluster.relearning import Priors
from learnstream.hosts.host import Host
from learnstream.hosts.metrics import WorkerMetrics
from learnstream.hosts.opening import Cluster, open_host
from learnstream.hosts.sqlite import decisions
from learnstream.hosts.sqlite.database import DATABASE, one_value
from learnstream.schemas.canonical import canonical_json
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.event_structs import ResponseStruct, VoidStruct
from learnstream.schemas.identity import StudentKey

_SIZES, _HOSTS = {"1x": 1, "10x": 10}, ("sqlite", "cluster")
TARGETS = {
    f"{key}_{size}": ("<=", bound)
    for size in _SIZES
    for key, bound in {
        "restore_ratio": 2,
        "parameters_over_events": 1,
        "erase_wait_s": 1,
        **{f"{host}_{who}_wait_s": 0.2 for host in _HOSTS for who in ("classmate", "late_class")},
    }.items()
}

_START = datetime(2026, 1, 5, tzinfo=UTC)
_ITEMS, _ITEMS_A_SKILL, _CLASS = 240, 10, 30
_RESTORES = 5
_POLL_SECONDS, _PATIENCE_SECONDS = 0.02, 120
_random, _ids = Random(0), count()


async def measure(setup: Setup) -> dict[str, float]:
    figures = await _first_start(setup)
    for size, times in _SIZES.items():
        own = await _restore(setup, 100 * times) | await _quiet_week(setup, 1000 * times)
        for kind in _HOSTS:
            own |= await _late_events(setup, kind, 5000 * times)
            own |= await _late_class(setup, kind, 500 * times)
        own |= await _erase(setup, 200_000 * times) | await _decisions(setup, 30_000 * times)
        figures |= {f"{key}_{size}": figure for key, figure in own.items()}
    return figures


def _answer(student: str, minute: int | None = None) -> ResponseStruct:
    item = _random.randrange(_ITEMS)
    return ResponseStruct(
        event_id=f"e{next(_ids)}",
        student_id=student,
        item=f"q{item}",
        skills=(f"skill-{item // _ITEMS_A_SKILL}",),
        correct=_random.random() < 0.7,
        timestamp=None if minute is None else _START + timedelta(minutes=minute),
    )


def _void(answer: ResponseStruct) -> VoidStruct:
    return VoidStruct(
        event_id=f"e{next(_ids)}", student_id=answer.student_id, target=answer.event_id
    )


async def _caught_up(host: Host) -> None:
    async with asyncio.timeout(_PATIENCE_SECONDS):
        while not (await host.status())["caught_up"]:
            await asyncio.sleep(0.2)


async def _restore(setup: Setup, length: int) -> dict[str, float]:
    """A class in which each student has this many answers, and a derivation for every 25."""

    async def cost(worker: Pipeline, host: Host) -> float:
        await _caught_up(host)
        await asyncio.sleep(1)  # For the group's offsets, below which a restore is silent.
        before = sum(worker.processes[0].cpu_times()[:2])
        for _ in range(_RESTORES):
            with Redis.from_url(setup.redis) as redis:
                redis.flushall()
            await _caught_up(host)
        return (sum(worker.processes[0].cpu_times()[:2]) - before) / _RESTORES

    events = [_answer(f"s{who}") for _ in range(length) for who in range(_CLASS)]
    async with running(setup, "worker") as worker:
        kafka = KafkaSettings(kafka=setup.kafka, prefix=worker.prefix)
        host = open_host(Cluster(kafka, RedisSettings(redis=setup.redis), 60), None)
        async with host.connected():
            await host.amend(events)
            plain = await cost(worker, host)
            for turn in range(length // 25):
                await host.amend([*map(_void, events[turn * _CLASS : (turn + 1) * _CLASS])])
                await _caught_up(host)
            derived = await cost(worker, host)
        async with KafkaClient.open(kafka) as client:
            stored = [one.value or b"" async for one in _journal(client)]
    sizes = [len(one) for one in stored if one.startswith(journal.DERIVATION)]
    return {
        "restore_s": derived,
        "restore_ratio": derived / plain,
        "derive_record_kb": median(sizes) / 1000,
    }


async def _quiet_week(setup: Setup, answers: int) -> dict[str, float]:
    """The real learner on a simulated clock: five days' answers, which come five seconds apart."""
    engine, clock = Engine(), SimpleNamespace(now=0)
    states, event_bytes = dict[StudentKey, StudentState](), 0
    settings = KafkaSettings(kafka=setup.kafka, prefix=f"quiet-{answers}")
    store = Store(RedisClient(RedisSettings(redis=setup.redis)), settings.prefix)
    async with KafkaClient.open(settings) as kafka:
        kafka.layout = kafka.admin.prepare(len(PARTITIONS))
        switch = await switching.join(kafka, store, engine, Priors())
        restorer = switching.Restorer(kafka, store, engine, switch)
        metrics = WorkerMetrics(CollectorRegistry())
        agent = learner.LearnerAgent(kafka, store, engine, restorer, Priors(), metrics)
        cursor = Cursor(kafka.topics.evidence, learner.EVIDENCE_PARTITION, "", 0, 0)
        with patch.object(learner, "time", SimpleNamespace(monotonic=lambda: clock.now)):
            for number in range(answers):
                event = _answer(f"s{number % _CLASS}")
                event_bytes += journal.STUDENT_KEY_LENGTH + len(canonical_json(event))
                states |= (step := engine.step(states, [event])).states
                heard = [SimpleNamespace(key=b"0", value=piece) for piece in step.evidence]
                await agent.take([cursor.chunk(heard, number + 1)])  # type: ignore[arg-type]
                clock.now += 5 if (number + 1) % (answers // 5) else 20 * 3600
                await agent.publish(cursor)
        stored = [one async for one in _journal(kafka)]
    size = sum(len(one.key or b"") + len(one.value or b"") for one in stored)
    return {"parameters_over_events": size / event_bytes}


async def _journal(kafka: KafkaClient) -> AsyncIterator[journal.Record]:
    for place in kafka.places(kafka.topics.journal):
        async for records in kafka.read(place, 0):
            for record in records:
                yield record


async def _send_late(host: Host, students: Sequence[str], minute: int) -> None:
    """Post a late answer for each, and wait until all of them show."""
    await host.apply([_answer(student, minute) for student in students])
    async with asyncio.timeout(_PATIENCE_SECONDS):
        for student in students:
            while not (one := await host.student(("default", student))) or is_unsettled(one.state):
                await asyncio.sleep(_POLL_SECONDS)


async def _play(host: Host, students: Sequence[str], length: int) -> None:
    events = [_answer(student, minute) for minute in range(length) for student in students]
    for start in range(0, len(events), 5000):
        await host.amend(events[start : start + 5000])
    await _caught_up(host)
    await host.apply([_answer("classmate")])


async def _late_events(setup: Setup, kind: str, length: int) -> dict[str, float]:
    """Each belongs a hundred events back. The first has the whole history to derive."""
    async with serving(setup, kind, length) as (host, _):
        await _play(host, ["child"], length)
        rounds = [await _beside_posts(host, _send_late(host, ["child"], length - 100))]
        await asyncio.sleep(length / 5000)  # The rest after a derivation grows with its work.
        for _ in range(3):
            await asyncio.sleep(1.2)
            rounds.append(await _beside_posts(host, _send_late(host, ["child"], length - 100)))
    (first, *later), waits = zip(*rounds, strict=True)
    return {
        f"{kind}_first_late_s": first,
        f"{kind}_late_s": median(later),
        f"{kind}_classmate_wait_s": max(waits),
    }


async def _late_class(setup: Setup, kind: str, length: int) -> dict[str, float]:
    """A class whose answers are interleaved, and whose tablets all come back online at once."""
    students = [f"s{who}" for who in range(_CLASS)]
    async with serving(setup, kind, length * _CLASS) as (host, _):
        await _play(host, students, length)
        seconds, wait = await _beside_posts(host, _send_late(host, students, length - 100))
    return {f"{kind}_late_class_s": seconds, f"{kind}_late_class_wait_s": wait}


async def _beside_posts(host: Host, job: Awaitable[object]) -> tuple[float, float]:
    """The seconds that the job takes, and a classmate's longest wait for a post meanwhile."""
    waits, task, began = [0.0], asyncio.ensure_future(job), time.perf_counter()
    while not task.done():
        posted = time.perf_counter()
        await host.apply([_answer("classmate")])
        waits.append(time.perf_counter() - posted)
        await asyncio.wait([task], timeout=_POLL_SECONDS)
    await task
    return time.perf_counter() - began, max(waits)


async def _erase(setup: Setup, events: int) -> dict[str, float]:
    """The journal is filled with copies of one student's thousand rows, which is quicker."""
    host = open_host(folder := setup.scratch / f"erase-{events}", Engine())
    async with host.running():
        await host.amend([_answer("child") for _ in range(1000)])
    with closing(sqlite3.connect(folder / DATABASE)) as db, db:
        for copy in range(1, events // 1000):
            db.execute(
                "INSERT INTO journal SELECT NULL, ?, event, content, arrived_at, record, kind "
                "FROM journal WHERE position <= 1000",
                [copy.to_bytes(16)],
            )
    async with (host := open_host(folder, Engine())).running():
        await host.apply([_answer("classmate")])
        seconds, wait = await _beside_posts(host, host.erase([("default", "child")]))
    shutil.rmtree(folder)
    return {"erase_s": seconds, "erase_wait_s": wait}


async def _decisions(setup: Setup, announced: int) -> dict[str, float]:
    """The rows that are left of this many decisions about 7,500 students' skills."""
    host = open_host(folder := setup.scratch / f"decisions-{announced}", engine := Engine())
    async with host.running():
        await host.apply([_answer("child")])
    right = [
        ResponseStruct(event_id=f"e{at}", student_id="s", skills=("a",), correct=True)
        for at in range(30)
    ]
    (key, state), *_ = engine.step({}, right).states.items()
    (made,) = engine.decisions(key, state)
    each = [made.model_copy(update={"student_id": f"s{who}"}) for who in range(7500)]
    with closing(sqlite3.connect(folder / DATABASE)) as db, db:
        decisions.announce(db, each * (announced // len(each)))
        while decisions.prune(db):
            pass
        return {"decisions_rows": one_value(db, "SELECT count(*) FROM decisions")}


async def _first_start(setup: Setup) -> dict[str, float]:
    """A worker in a copy of the package that has no compiled kernels."""
    copy, figures = setup.scratch / "fresh", dict[str, float]()
    ignore = shutil.ignore_patterns("*.kernel")
    shutil.copytree(Path(learnstream.__file__).parent, copy / "learnstream", ignore=ignore)
    places = {"XDG_CACHE_HOME": str(copy), "NUMBA_CACHE_DIR": str(copy), "PYTHONPATH": str(copy)}
    servers = ["--kafka", setup.kafka, "--redis", setup.redis, "--prefix", "fresh"]
    command = [sys.executable, "-m", "learnstream", "worker", *servers, "--model", setup.bundle]
    began, signs = time.monotonic(), {"port": "Health", "topics": "topics", "ready": "Ready"}
    worker = await asyncio.create_subprocess_exec(
        *map(str, command), cwd=copy, env=os.environ | places, stderr=subprocess.PIPE
    )
    try:
        assert worker.stderr
        for name, sign in signs.items():
            while sign.encode() not in await worker.stderr.readuntil():
                pass
            figures[f"first_start_{name}_s"] = time.monotonic() - began
    finally:
        with suppress(ProcessLookupError):
            worker.kill()
        await worker.wait()
    return figures
