"""CPU for one event, and memory, as backlogs drain."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from statistics import median

from kafka.admin import KafkaAdminClient
from redis import Redis

from benchmarks.profiling import profile
from benchmarks.speed.load import Crowd, Scholars
from benchmarks.speed.pipeline import Cost, Pipeline, running
from benchmarks.speed.setup import Setup

TARGETS = {
    "peer_speedup": (">=", 0.9),
    "starter_speedup": (">=", 1.5),
    "history_ratio": ("<=", 1.5),
    "population_ratio": ("<=", 1.3),
    "skills_ratio": ("<=", 1.5),
    "worker_mb_10k_students": ("<=", 400),
    "worker_mb_100k_students": ("<=", 400),
    "backlog_peak_mb": ("<=", 400),
    "backlog_lost_membership": ("<=", 0),
    "redis_bytes_per_student": ("<=", 16_000),
    "redis_bytes_per_event": ("<=", 32),
}
STUDENTS = 10_000
ROUNDS = 3
TURNS = 10
_HISTORY_STUDENTS, _LONG_HISTORY, _SHORT_HISTORY, _HISTORY_TURNS = 100, 10_000, 10, 200
_SCHOLARS, _FEW_SKILLS, _MANY_SKILLS, _SCHOLAR_TURNS = 200, 500, 5000, 50
_REBALANCE_SECONDS = 10
_SNAPSHOT_MINUTES = 3
_COMPONENTS = {
    "profile_posttest_us": ("models.posttest",),
    "profile_engine_us": ("engine", "models", "tutoring"),
    "profile_redis_us": ("hosts.cluster.redis",),
    "profile_intake_us": ("agents.intake", "schemas.canonical", "schemas.events", "formats"),
    "profile_kafka_us": (
        "hosts.cluster.kafka",
        "agents.fetching",
        "agents.faust_hooks",
        "agents.partitions",
        "(",
    ),
    "profile_modeler_us": ("",),
}
"""The starts of their modules' names. The first that fits takes a function."""
# Its children write the snapshots.
_REDIS_CPU = ("used_cpu_user", "used_cpu_sys", "used_cpu_user_children", "used_cpu_sys_children")


async def against_quix_streams(setup: Setup) -> dict[str, float]:
    """All sides get the same events. Kafka's own CPU is counted on none.

    The rounds take less than the minute between snapshots, so ours are charged a whole one more.
    """
    crowd, rounds = Crowd("student", STUDENTS), []
    async with (
        running(setup, "worker") as worker,
        running(setup, "starter") as starter,
        running(setup, "quix") as quix,
    ):
        warm_up = crowd.profiles()
        for side in worker, starter, quix:
            await side.feed(warm_up, until_committed=True)
        for _ in range(ROUNDS):
            load = crowd.play(TURNS)
            ours = await _with_redis(setup, worker.feed(load, until_committed=True))
            theirs = await quix.feed(load, until_committed=True)
            plain = await _with_redis(setup, starter.feed(load, until_committed=True))
            rounds.append((ours, theirs.microseconds, plain))
        snapshot_us = await _snapshot_seconds(setup) / (2 * ROUNDS * len(load)) * 1e6
    figures = [
        {
            "peer_speedup": quix_us / (ours.microseconds + redis_us + snapshot_us),
            "starter_speedup": quix_us / (plain.microseconds + plain_redis_us + snapshot_us),
            "worker_us": ours.microseconds,
            "redis_us": redis_us + snapshot_us,
            "starter_us": plain.microseconds,
            "starter_redis_us": plain_redis_us + snapshot_us,
            "quix_us": quix_us,
            "worker_events_per_wall_second": ours.events / ours.wall_seconds,
        }
        for (ours, redis_us), quix_us, (plain, plain_redis_us) in rounds
    ]
    return {name: median(measured[name] for measured in figures) for name in figures[0]}


async def with_snapshots(setup: Setup) -> dict[str, float]:
    """Redis's cost over several minutes, in which each student has an event every five seconds."""
    crowd = Crowd("student", STUDENTS)
    async with running(setup, "worker") as worker:
        await worker.feed(crowd.profiles())
        names = (*_REDIS_CPU, "rdb_saves")
        before, began = [_redis(setup, name) for name in names], time.monotonic()
        for turn in range(turns := 12 * _SNAPSHOT_MINUTES):
            await worker.feed(crowd.play(1))
            await asyncio.sleep(began + 5 * (turn + 1) - time.monotonic())
        *spent, saves = (_redis(setup, name) - was for name, was in zip(names, before, strict=True))
    return {
        "snapshots_taken": saves,
        "redis_over_minutes_us": sum(spent) / (turns * STUDENTS) * 1e6,
        "snapshots_us": sum(spent[2:]) / (turns * STUDENTS) * 1e6,
    }


async def by_component(setup: Setup) -> dict[str, float]:
    """The worker's profile, summed over the modules of each component."""
    figures = dict.fromkeys(_COMPONENTS, 0.0)
    for name, spent in (await profile(setup, steady=False)).items():
        module = name.removeprefix("learnstream.")
        figures[next(key for key, own in _COMPONENTS.items() if module.startswith(own))] += spent
    return figures


async def as_students_grow(setup: Setup) -> dict[str, float]:
    """Both populations get the same number of events in a round."""
    async with running(setup, "worker") as small, running(setup, "worker") as large:
        play_small = await _warmed(small, STUDENTS, TURNS)
        before = _redis(setup, "used_memory")
        play_large = await _warmed(large, 10 * STUDENTS, TURNS // 10)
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


async def as_skills_grow(setup: Setup) -> dict[str, float]:
    """Both sides answer as often, and on as many skills, whatever the number that they have met."""
    costs = []
    async with running(setup, "worker") as worker:
        for skills in _FEW_SKILLS, _MANY_SKILLS:
            scholars = Scholars(f"met-{skills}", _SCHOLARS)
            await worker.feed(scholars.meet(skills), until_committed=True)
            rounds = []
            for _ in range(ROUNDS):
                load = worker.feed(scholars.answer(_SCHOLAR_TURNS), until_committed=True)
                cost, redis_us = await _with_redis(setup, load)
                rounds.append((cost.microseconds + redis_us, redis_us))
            costs.append([median(column) for column in zip(*rounds, strict=True)])
    (few, few_redis), (many, many_redis) = costs
    return {"skills_ratio": many / few, "skills_redis_ratio": many_redis / few_redis}


async def between_two_workers(setup: Setup) -> dict[str, float]:
    async with running(setup, "worker", copies=2) as workers:
        play = await _warmed(workers, STUDENTS, 2 * TURNS)
        await asyncio.sleep(_REBALANCE_SECONDS)
        cost = await play()
    return {
        "two_workers_us": cost.microseconds,
        "two_workers_busier_share": max(cost.cpu_seconds) / sum(cost.cpu_seconds),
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


async def _with_redis(setup: Setup, feeding: Awaitable[Cost]) -> tuple[Cost, float]:
    """The cost, and Redis's CPU microseconds for an event."""
    before = _redis(setup, *_REDIS_CPU)
    cost = await feeding
    return cost, (_redis(setup, *_REDIS_CPU) - before) / cost.events * 1e6


async def _snapshot_seconds(setup: Setup) -> float:
    before = _redis(setup, *_REDIS_CPU)
    with Redis.from_url(setup.redis) as redis:
        if not _redis(setup, "rdb_bgsave_in_progress"):
            redis.bgsave()
    while _redis(setup, "rdb_bgsave_in_progress"):
        await asyncio.sleep(0.1)
    return _redis(setup, *_REDIS_CPU) - before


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
