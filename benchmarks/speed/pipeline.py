"""A program under load: it reads the gameplay topic and writes one prediction for each event."""

import asyncio
import os
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import psutil
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.partitioner import DefaultPartitioner
from kafka.admin import KafkaAdminClient, NewTopic

from benchmarks.speed.peers import PEERS
from benchmarks.speed.peers.environments import quix_python
from benchmarks.speed.setup import Setup
from benchmarks.speed.wire import Record, send_in_batches
from learnstream.schemas.topics import Topics

Program = Literal["worker", "starter", "sampled", "quix", "relay"]
"""`starter` is a worker with no bundle, and `sampled` one that can be profiled."""

PARTITIONS = list(range(8))
_STALL_SECONDS = 120
_SAMPLE_SECONDS = 0.1
_partitioner = DefaultPartitioner()


class Cost(NamedTuple):
    """What a load took, from its first event to its last prediction."""

    events: int
    cpu_seconds: list[float]
    """Of each process."""
    wall_seconds: float
    peak_megabytes: float

    @property
    def microseconds(self) -> float:
        """CPU for one event."""
        return sum(self.cpu_seconds) / self.events * 1e6


def partition_of(key: bytes) -> int:
    return _partitioner(key, PARTITIONS, PARTITIONS)


@dataclass
class Pipeline:
    """`outputs` follows the predictions and the decisions."""

    prefix: str
    processes: list[psutil.Process]
    logs: list[Path]
    admin: KafkaAdminClient
    producer: AIOKafkaProducer
    outputs: AIOKafkaConsumer

    @property
    def topics(self) -> Topics:
        return Topics.under(self.prefix)

    async def publish(self, records: Sequence[Record]) -> None:
        partitions = {key: partition_of(key) for key in {key for key, _ in records}}
        shares = defaultdict(list)
        for record in records:
            shares[partitions[record[0]]].append(record)
        queued = await asyncio.gather(
            *(
                send_in_batches(self.producer, self.topics.gameplay, partition, share)
                for partition, share in shares.items()
            )
        )
        await asyncio.gather(*(delivery for deliveries in queued for delivery in deliveries))

    async def feed(self, records: Sequence[Record], *, until_committed: bool = False) -> Cost:
        """Publish the records as one backlog, and measure until every prediction is in Kafka.

        `until_committed` also counts the CPU of work that a program puts off until it commits.
        Outputs are consumed and counted afterwards, so that counting takes no core from the work.
        """
        target = await self._predictions_written() + len(records)
        self.outputs.pause(*self.outputs.assignment())
        began, cpu_before = time.monotonic(), self._cpu_seconds()
        await self.publish(records)
        peak = await self.await_predictions(target)
        wall_seconds = time.monotonic() - began
        while until_committed and not await self._has_committed():
            await asyncio.sleep(_SAMPLE_SECONDS)
        cpu = [now - then for now, then in zip(self._cpu_seconds(), cpu_before, strict=True)]
        cost = Cost(len(records), cpu, wall_seconds, peak)
        self.outputs.resume(*self.outputs.assignment())
        if (counted := await self._count_predictions()) != len(records):
            raise RuntimeError(f"{self.prefix}: {len(records)} events gave {counted} predictions")
        return cost

    async def await_predictions(self, target: int) -> float:
        """Wait until Kafka holds this many. Returns the peak megabytes of any process meanwhile."""
        peak, seen, moved = 0, 0, time.monotonic()
        while seen < target:
            await asyncio.sleep(_SAMPLE_SECONDS)
            peak = max(peak, *(process.memory_info().rss for process in self.processes))
            if (written := await self._predictions_written()) > seen:
                seen, moved = written, time.monotonic()
            elif time.monotonic() - moved > _STALL_SECONDS:
                raise RuntimeError(f"{self.prefix} stalled {target - seen} predictions short")
        return peak / 1e6

    async def _has_committed(self) -> bool:
        (offsets,) = self.admin.list_group_offsets(f"{self.prefix}.workers").values()
        read = {self.topics.gameplay, *(topic for topic, _ in offsets)}
        places = {
            TopicPartition(topic, number)
            for topic in read - {self.topics.evidence}
            for number in PARTITIONS
        }
        ends = await self.outputs.end_offsets(list(places))
        return all(at in offsets and offsets[at].offset >= end for at, end in ends.items() if end)

    async def _count_predictions(self) -> int:
        ends = await self.outputs.end_offsets(list(self.outputs.assignment()))
        counted = 0
        for place, end in ends.items():
            while await self.outputs.position(place) < end:
                fetched = await self.outputs.getmany(timeout_ms=1000)
                counted += sum(
                    len(records)
                    for source, records in fetched.items()
                    if source.topic == self.topics.predictions
                )
        return counted

    async def _predictions_written(self) -> int:
        places = [TopicPartition(self.topics.predictions, number) for number in PARTITIONS]
        return sum((await self.outputs.end_offsets(places)).values())

    def _cpu_seconds(self) -> list[float]:
        return [sum(process.cpu_times()[:2]) for process in self.processes]


@asynccontextmanager
async def running(setup: Setup, program: Program, copies: int = 1) -> AsyncIterator[Pipeline]:
    """The program on topics of its own."""
    prefix = f"{program}-{uuid.uuid4().hex[:8]}"
    topics = Topics.under(prefix)
    async with AsyncExitStack() as stack:
        admin = stack.enter_context(closing(KafkaAdminClient(bootstrap_servers=setup.kafka)))
        if not (is_ours := program in ("worker", "starter", "sampled")):
            admin.create_topics([NewTopic(name, len(PARTITIONS), 1) for name in topics])
        stack.callback(admin.delete_topics, list(topics))
        processes, logs = [], [setup.scratch / f"{prefix}-{copy}.log" for copy in range(copies)]
        for log in logs:
            process = _start(_command(setup, program, prefix), log)
            stack.callback(process.wait)
            stack.callback(process.kill)
            processes.append(psutil.Process(process.pid))
            while is_ours and "Ready" not in log.read_text():
                if process.poll() is not None:
                    raise RuntimeError(f"the worker exited:\n{log.read_text()}")
                await asyncio.sleep(_SAMPLE_SECONDS)

        producer = AIOKafkaProducer(bootstrap_servers=setup.kafka, max_batch_size=2**19)
        outputs = AIOKafkaConsumer(bootstrap_servers=setup.kafka, auto_offset_reset="earliest")
        await stack.enter_async_context(producer)
        await stack.enter_async_context(outputs)
        followed = topics.predictions, topics.decisions
        outputs.assign([TopicPartition(name, number) for name in followed for number in PARTITIONS])
        yield Pipeline(prefix, processes, logs, admin, producer, outputs)


def _command(setup: Setup, program: Program, prefix: str) -> list[str]:
    if program == "quix":
        job = [quix_python(setup.build), "-P", PEERS / "quix.py"]
        return [*map(str, job), setup.kafka, prefix, str(setup.scratch / prefix)]
    if program == "relay":
        return [sys.executable, "-m", "benchmarks.speed.peers.relay", setup.kafka, prefix]
    return [
        *(sys.executable, "-m", "benchmarks.profiling" if program == "sampled" else "learnstream"),
        *("worker", "--kafka", setup.kafka, "--redis", setup.redis, "--prefix", prefix),
        *("--partitions", str(len(PARTITIONS))),
        *(() if program == "starter" else ("--model", str(setup.bundle))),
    ]


def _start(command: list[str], log: Path) -> subprocess.Popen[bytes]:
    # Spinning BLAS threads would be charged to the peers; a worker turns them off by itself.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with log.open("wb") as file:
        return subprocess.Popen(command, stdout=file, stderr=file, env=environment)
