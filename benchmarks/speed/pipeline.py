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

from benchmarks.speed.wire import Record, send_in_batches
from learnstream.schemas.topics import Topics

Program = Literal["worker", "textbook", "relay"]

PARTITIONS = list(range(8))
_STALL_SECONDS = 120
_SAMPLE_SECONDS = 0.1
_partitioner = DefaultPartitioner()


class Setup(NamedTuple):
    """The servers, the bundle, and a folder for logs."""

    kafka: str
    redis: str
    bundle: Path
    scratch: Path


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

    async def feed(self, records: Sequence[Record]) -> Cost:
        """Publish the records as one backlog, and measure until every prediction is in Kafka.

        Outputs are consumed and counted afterwards, so that counting takes no core from the work.
        """
        target = await self._predictions_written() + len(records)
        self.outputs.pause(*self.outputs.assignment())
        began, cpu_before = time.monotonic(), self._cpu_seconds()
        await self.publish(records)
        peak = await self._watch_until(target)
        cpu = [now - then for now, then in zip(self._cpu_seconds(), cpu_before, strict=True)]
        cost = Cost(len(records), cpu, time.monotonic() - began, peak)
        self.outputs.resume(*self.outputs.assignment())
        if (counted := await self._count_predictions()) != len(records):
            raise SystemExit(f"{self.prefix}: {len(records)} events gave {counted} predictions")
        return cost

    async def _watch_until(self, target: int) -> float:
        peak, seen, moved = 0, 0, time.monotonic()
        while seen < target:
            await asyncio.sleep(_SAMPLE_SECONDS)
            peak = max(peak, *(process.memory_info().rss for process in self.processes))
            if (written := await self._predictions_written()) > seen:
                seen, moved = written, time.monotonic()
            elif time.monotonic() - moved > _STALL_SECONDS:
                raise SystemExit(f"{self.prefix} stalled {target - seen} predictions short")
        return peak / 1e6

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
        if program != "worker":
            admin.create_topics([NewTopic(name, len(PARTITIONS), 1) for name in topics])
        stack.callback(admin.delete_topics, list(topics))
        processes = []
        for copy in range(copies):
            log = setup.scratch / f"{prefix}-{copy}.log"
            process = _start(_command(setup, program, prefix), log)
            stack.callback(process.wait)
            stack.callback(process.kill)
            processes.append(psutil.Process(process.pid))
            while program == "worker" and "Ready" not in log.read_text():
                if process.poll() is not None:
                    raise SystemExit(f"the worker exited:\n{log.read_text()}")
                await asyncio.sleep(_SAMPLE_SECONDS)

        producer = AIOKafkaProducer(bootstrap_servers=setup.kafka, max_batch_size=2**19)
        outputs = AIOKafkaConsumer(bootstrap_servers=setup.kafka, auto_offset_reset="earliest")
        await stack.enter_async_context(producer)
        await stack.enter_async_context(outputs)
        followed = topics.predictions, topics.decisions
        outputs.assign([TopicPartition(name, number) for name in followed for number in PARTITIONS])
        yield Pipeline(prefix, processes, producer, outputs)


def _command(setup: Setup, program: Program, prefix: str) -> list[str]:
    if program != "worker":
        peer = f"benchmarks.speed.peers.{program}"
        return [peer, setup.kafka, prefix, setup.redis, str(setup.bundle)]
    return [
        *("learnstream", "worker", "--kafka", setup.kafka, "--redis", setup.redis),
        *("--prefix", prefix, "--model", str(setup.bundle), "--partitions", str(len(PARTITIONS))),
    ]


def _start(module_and_arguments: list[str], log: Path) -> subprocess.Popen[bytes]:
    # Spinning BLAS threads would be charged to the peers; a worker turns them off by itself.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with log.open("wb") as file:
        command = [sys.executable, "-m", *module_and_arguments]
        return subprocess.Popen(command, stdout=file, stderr=file, env=environment)
