"""Kafka as the agents and the operations use it: whole batches out, ranges of a partition in."""

import asyncio
import time
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Self, TypeVar

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.producer.message_accumulator import BatchBuilder

from learnstream.broker import OUTAGE_SECONDS
from learnstream.runtime.cluster.errors import UnavailableError
from learnstream.runtime.cluster.journal import Entry, Record
from learnstream.runtime.cluster.kafka.topics import LARGEST_RECORD_BYTES, Layout, Topic, TopicAdmin
from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.errors import OperationError

Place = tuple[str, int]
"""(topic, partition)."""
Parcels = Mapping[Place, Sequence[Entry]]

CHUNK_RECORDS = 4096
"""The most records that are worked on at once."""

_BATCH_BYTES = 512 * 1024

_Answer = TypeVar("_Answer")


class Log:
    """Open it with `Log.open`. `on_progress` is called as a long read or write advances."""

    def __init__(self, settings: KafkaSettings, admin: TopicAdmin, patience: float) -> None:
        self.settings, self.topics, self.admin = settings, settings.topics, admin
        self.layout: Layout = {}
        self.on_progress: Callable[[], None] = lambda: None
        self._patience = patience
        self._producer = AIOKafkaProducer(
            **settings.client_options(),
            enable_idempotence=True,
            max_batch_size=_BATCH_BYTES,
            max_request_size=LARGEST_RECORD_BYTES,
            request_timeout_ms=int(patience * 1000),
        )

    @classmethod
    @asynccontextmanager
    async def open(
        cls, settings: KafkaSettings, patience: float = OUTAGE_SECONDS
    ) -> AsyncIterator[Self]:
        log = cls(settings, TopicAdmin(settings), patience)
        try:
            log.layout = log.admin.layout()
            with log.explained():
                await log._producer.start()
            yield log
        finally:
            # Stopping waits for sends that a lost broker will never confirm.
            await asyncio.wait([asyncio.ensure_future(log._producer.stop())], timeout=2)
            log.admin.close()

    @property
    def journal(self) -> Topic:
        if self.topics.journal not in self.layout:
            raise OperationError(
                f"Kafka at {self.settings.kafka} has no topic {self.topics.journal}; "
                "check --prefix, or start `learnstream worker`, which creates the topics"
            )
        return self.layout[self.topics.journal]

    @property
    def letter_limit(self) -> int:
        return min(self.layout[self.topics.dead_letters].largest_batch, LARGEST_RECORD_BYTES)

    def places(self, topic: str) -> list[Place]:
        partitions = self.layout[topic].partitions if topic in self.layout else 0
        return [(topic, partition) for partition in range(partitions)]

    async def starts(self, places: Iterable[Place]) -> dict[Place, int]:
        return await _asked(self.admin.starts, places)

    async def ends(self, places: Iterable[Place]) -> dict[Place, int]:
        return await _asked(self.admin.ends, places)

    async def fresh_layout(self) -> Layout:
        return await _asked(self.admin.layout)

    async def fit_decisions(self) -> None:
        """Mend a decisions topic that the broker made up, say for a tutor that came first."""
        decisions, partitions = self.layout[self.topics.decisions], self.journal.partitions
        if decisions.cleanup != "compact" or decisions.partitions < partitions:
            await _asked(self.admin.fit_decisions, partitions)
            await self._producer.client.force_metadata_update()

    async def send(self, parcels: Parcels) -> dict[Place, int]:
        """Return, once Kafka has stored every record, the offset after each parcel's last.

        A partition number beyond those of its topic wraps around.
        """
        now = int(time.time() * 1000)
        waiting = {place: self._batches(place[0], own, now) for place, own in parcels.items()}
        ends: dict[Place, int] = {}
        with self.explained():
            # One batch a partition at a time: a later one must never pass one that failed.
            while ready := [(at, batch) for at in waiting if (batch := next(waiting[at], None))]:
                receipts = [await self._send_batch(at, batch) for at, batch in ready]
                for (at, batch), receipt in zip(
                    ready, await asyncio.gather(*receipts), strict=True
                ):
                    ends[at] = receipt.offset + batch.record_count()
        return ends

    async def read(
        self, place: Place, start: int, end: int | None = None
    ) -> AsyncGenerator[list[Record]]:
        """The records from `start` to before `end` (default: the present end), in chunks."""
        end = (await self.ends([place]))[place] if end is None else end
        if start >= end:
            return
        partition = TopicPartition(*place)
        with self.explained(UnavailableError):
            async with AIOKafkaConsumer(
                **self.settings.client_options(), auto_offset_reset="none", fetch_max_wait_ms=50
            ) as consumer:
                consumer.assign([partition])
                consumer.seek(partition, start)
                while start < end:
                    records, start = await self._fetch(consumer, partition, start)
                    self.on_progress()
                    if records := [record for record in records if record.offset < end]:
                        yield records

    @contextmanager
    def explained(self, kind: type[OperationError] = OperationError) -> Iterator[None]:
        """Turn aiokafka's errors into ones for the user."""
        try:
            yield
        except KafkaError as error:
            raise kind(
                f"Kafka at {self.settings.kafka} failed ({error}); check it, and start again"
            ) from error

    async def _fetch(
        self, consumer: Any, partition: TopicPartition, start: int
    ) -> tuple[list[Record], int]:
        for _ in range(int(self._patience * 2)):
            found = await consumer.getmany(timeout_ms=500, max_records=CHUNK_RECORDS)
            if (position := await consumer.position(partition)) > start:
                return found.get(partition, []), position
        raise KafkaError(f"{partition.topic} sent nothing for {self._patience:g} s")

    def _batches(self, topic: str, entries: Sequence[Entry], now: int) -> Iterator[Any]:
        size = min(_BATCH_BYTES, self.layout[topic].largest_batch)
        batch = BatchBuilder(size, 0)
        for key, value in entries:
            if batch.append(timestamp=now, key=key, value=value) is None:
                yield batch
                batch = BatchBuilder(size, 0)
                batch.append(timestamp=now, key=key, value=value)
        if entries:
            yield batch

    async def _send_batch(self, place: Place, batch: Any) -> Any:
        topic, partition = place
        partition %= len(await self._producer.partitions_for(topic))
        return await self._producer.send_batch(batch, topic, partition=partition)


async def _asked(question: Callable[..., _Answer], *arguments: object) -> _Answer:
    try:
        return await asyncio.to_thread(question, *arguments)
    except OperationError as error:
        raise UnavailableError(str(error)) from error
