"""CPU for one event, and memory, as backlogs drain."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing
from statistics import median

from kafka.admin import KafkaAdminClient
from redis import Redis

from benchmarks.speed.load import Crowd
from benchmarks.speed.pipeline import Cost, Pipeline, Setup, running

STUDENTS = 10_000
ROUNDS = 3
_TURNS = 10
_HISTORY_STUDENTS, _LONG_HISTORY, _SHORT_HISTORY, _HISTORY_TURNS = 100, 10_000, 10, 200
_REBALANCE_SECONDS = 10


async def against_the_textbook(setup: Setup) -> dict[str, float]:
    """The textbook agent gets a tenth of the turns, which take it longer."""
    async with (
        running(setup, "worker") as worker,
        running(setup, "textbook") as textbook,
        running(setup, "relay") as relay,
    ):
        ours, theirs, floor = await _alternate(
            await _warmed(worker, STUDENTS, _TURNS),
            await _warmed(textbook, STUDENTS, 1),
            await _warmed(relay, STUDENTS, _TURNS),
        )
    return {
        "stream_speedup": _median_ratio(theirs, ours),
        "worker_us": _microseconds(ours),
        "textbook_us": _microseconds(theirs),
        "relay_us": _microseconds(floor),
        "worker_events_per_wall_second": median(cost.events / cost.wall_seconds for cost in ours),
    }


async def as_students_grow(setup: Setup) -> dict[str, float]:
    """Both populations get the same number of events in a round."""
    async with running(setup, "worker") as small, running(setup, "worker") as large:
        play_small = await _warmed(small, STUDENTS, _TURNS)
        before = _redis(setup, "used_memory")
        play_large = await _warmed(large, 10 * STUDENTS, _TURNS // 10)
        few, many = await _alternate(play_small, play_large)
        stored = _redis(setup, "used_memory") - before
    return {
        "population_ratio": _median_ratio(many, few),
        "worker_mb_10k_students": max(cost.peak_megabytes for cost in few),
        "worker_mb_100k_students": max(cost.peak_megabytes for cost in many),
        "redis_bytes_per_student": stored / (10 * STUDENTS),
    }


async def as_history_grows(setup: Setup) -> dict[str, float]:
    """The long histories arrive as one backlog of a million events."""
    veterans = Crowd("veteran", _HISTORY_STUDENTS)
    async with running(setup, "worker") as worker:
        await worker.feed(veterans.profiles() + veterans.play(_SHORT_HISTORY))
        before, members = _redis(setup, "used_memory"), _members(setup, worker)
        backlog = await worker.feed(veterans.play(_LONG_HISTORY))
        stored = _redis(setup, "used_memory") - before
        # A worker whose heartbeats starve is put out of its group, and returns under a new id.
        lost_membership = len(members - _members(setup, worker))
        names = (f"newcomer{number}" for number in range(ROUNDS))

        async def play_newcomers() -> Cost:
            newcomers = Crowd(next(names), _HISTORY_STUDENTS)
            await worker.feed(newcomers.profiles() + newcomers.play(_SHORT_HISTORY - 1))
            return await worker.feed(newcomers.play(_HISTORY_TURNS))

        short, long = await _alternate(
            play_newcomers, lambda: worker.feed(veterans.play(_HISTORY_TURNS))
        )
    return {
        "history_ratio": _median_ratio(long, short),
        "redis_bytes_per_event": stored / backlog.events,
        "backlog_events": backlog.events,
        "backlog_drain_s": backlog.wall_seconds,
        "backlog_peak_mb": backlog.peak_megabytes,
        "backlog_lost_membership": lost_membership,
    }


async def between_two_workers(setup: Setup) -> dict[str, float]:
    async with running(setup, "worker", copies=2) as workers:
        play = await _warmed(workers, STUDENTS, 2 * _TURNS)
        await asyncio.sleep(_REBALANCE_SECONDS)
        before = _redis(setup, "used_cpu_user", "used_cpu_sys")
        cost = await play()
        redis_seconds = _redis(setup, "used_cpu_user", "used_cpu_sys") - before
    return {
        "two_workers_us": cost.microseconds,
        "two_workers_busier_share": max(cost.cpu_seconds) / sum(cost.cpu_seconds),
        "redis_us": redis_seconds / cost.events * 1e6,
        "redis_cpu_share": redis_seconds / (redis_seconds + sum(cost.cpu_seconds)),
    }


_Round = Callable[[], Awaitable[Cost]]


async def _warmed(pipeline: Pipeline, students: int, turns: int) -> _Round:
    """Every student has a stored state before anything is measured."""
    crowd = Crowd("student", students)
    await pipeline.feed(crowd.profiles())
    return lambda: pipeline.feed(crowd.play(turns))


async def _alternate(*sides: _Round) -> list[list[Cost]]:
    """Taking turns spreads the machine's slow moments over all sides."""
    costs: list[list[Cost]] = [[] for _ in sides]
    for _ in range(ROUNDS):
        for side, own in zip(sides, costs, strict=True):
            own.append(await side())
    return costs


def _microseconds(costs: list[Cost]) -> float:
    return median(cost.microseconds for cost in costs)


def _median_ratio(above: list[Cost], below: list[Cost]) -> float:
    pairs = zip(above, below, strict=True)
    return median(upper.microseconds / lower.microseconds for upper, lower in pairs)


def _redis(setup: Setup, *figures: str) -> float:
    with Redis.from_url(setup.redis) as redis:
        info = redis.info()
    return sum(info[name] for name in figures)


def _members(setup: Setup, workers: Pipeline) -> set[str]:
    group = f"{workers.prefix}.workers"
    with closing(KafkaAdminClient(bootstrap_servers=setup.kafka)) as admin:
        members = admin.describe_groups([group])[group]["members"]
    assert members, f"{group} is not the workers' group"
    return {member["member_id"] for member in members}
