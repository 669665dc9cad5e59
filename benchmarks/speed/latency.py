"""Seconds from publishing an event to receiving its prediction, under a steady load."""

import asyncio
import json
import time
from collections.abc import Sequence
from statistics import median

import numpy as np

from benchmarks.speed.load import Crowd
from benchmarks.speed.pipeline import Pipeline, partition_of, running
from benchmarks.speed.setup import Setup
from benchmarks.speed.wire import Record

TARGETS = {"latency_ratio": ("<=", 1.6), "flood_longest_wait_other_partitions_s": ("<=", 0.5)}
RATE = 500
ROUNDS = 5
FLOOD = 20_000
_STUDENTS = 10_000
_ROUND_SECONDS = 10
_GIVE_UP_SECONDS = 120


async def against_the_relay(setup: Setup) -> dict[str, float]:
    crowd = Crowd("steady", _STUDENTS)
    per_round = RATE * _ROUND_SECONDS
    warm_up = crowd.profiles() + crowd.play(5)
    load = crowd.play(ROUNDS * per_round // _STUDENTS + 1)
    async with running(setup, "worker") as worker, running(setup, "relay") as relay:
        for pipeline in worker, relay:
            await pipeline.feed(warm_up)
        ours, bare = [], []
        for start in range(0, ROUNDS * per_round, per_round):
            for pipeline, rounds in (worker, ours), (relay, bare):
                seconds = await waits(pipeline, load[start : start + per_round])
                rounds.append(np.percentile(seconds, [50, 99]) * 1000)
    (p50, p99), (relay_p50, relay_p99) = np.median(ours, axis=0), np.median(bare, axis=0)
    return {
        "latency_ratio": median(own[1] / floor[1] for own, floor in zip(ours, bare, strict=True)),
        "worker_p50_ms": p50,
        "worker_p99_ms": p99,
        "relay_p50_ms": relay_p50,
        "relay_p99_ms": relay_p99,
    }


async def beside_a_flood(setup: Setup) -> dict[str, float]:
    """One student sends `FLOOD` events at once while the others play on."""
    crowd, flood = Crowd("steady", RATE * _ROUND_SECONDS), Crowd("flooding", 1).play(FLOOD)
    async with running(setup, "worker") as worker:
        await worker.feed(crowd.profiles())
        load = crowd.play(1)
        await worker.publish(flood)
        seconds = await waits(worker, load)
    behind = np.array([partition_of(key) == partition_of(flood[0][0]) for key, _ in load])
    return {
        "flood_longest_wait_same_partition_s": seconds[behind].max(),
        "flood_longest_wait_other_partitions_s": seconds[~behind].max(),
    }


async def waits(pipeline: Pipeline, records: Sequence[Record]) -> np.ndarray:
    places = {json.loads(value)["event_id"]: place for place, (_, value) in enumerate(records)}
    sent, received = np.zeros(len(records)), np.zeros(len(records))

    async def publish() -> None:
        began = time.perf_counter()
        for place, (key, value) in enumerate(records):
            await asyncio.sleep(began + place / RATE - time.perf_counter())
            sent[place] = time.perf_counter()
            await pipeline.producer.send(pipeline.topics.gameplay, value, key)

    async def receive() -> None:
        while places:
            fetched = await pipeline.outputs.getmany(timeout_ms=1000)
            now = time.perf_counter()
            for source, outputs in fetched.items():
                for output in outputs if source.topic == pipeline.topics.predictions else ():
                    place = places.pop(json.loads(output.value)["event_id"], None)
                    if place is not None:
                        received[place] = now

    async with asyncio.timeout(_GIVE_UP_SECONDS):
        await asyncio.gather(publish(), receive())
    return received - sent
