"""Kafka as the agents and the operations use it: whole batches out, ranges of a partition in."""

import asyncio
import time
from collections import defaultdict
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager, contextmanager
from typing import Any, NamedTuple, Self, TypeVar

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.client import CoordinationType
from aiokafka.errors import KafkaError, LeaderNotAvailableError, RequestTimedOutError, for_code
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.fetch import FetchRequest

from learnstream.broker.admin import OUTAGE_SECONDS
from learnstream.runtime.cluster.errors import UnavailableError
from learnstream.runtime.cluster.journal import Entry, Record
from learnstream.runtime.cluster.kafka.batches import Slice, pack, unpack
from learnstream.runtime.cluster.kafka.failover import add_failover
from learnstream.runtime.cluster.kafka.topics import (
    LARGEST_RECORD_BYTES,
    Committed,
    Layout,
    Topic,
    TopicAdmin,
    group_id,
)
from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.errors import OperationError

Place = tuple[str, int]
"""(topic, partition)."""
Parcels = Mapping[Place, Sequence[Entry]]

CHUNK_RECORDS = 4096
"""The most records that are worked on at once."""
CHUNK_BYTES = 4 * 1024 * 1024
"""About the most bytes of records that are worked on at once."""

_BATCH_BYTES = 512 * 1024
_JOURNAL_BATCH_BYTES = 64 * 1024  # Reading one record of a history fetches its whole batch.
_FETCH_BYTES = 1024 * 1024
_FEW_BATCHES_BYTES = 8 * 1024
_REPLY_BYTES = 64 * 1024 * 1024
_READ_COMMITTED = 1
_RETRY_SECONDS = 0.1

_Answer = TypeVar("_Answer")


class Fetched(NamedTuple):
    """A partition's part of the reply to a fetch: an error code or 0, its end, and its batches."""

    error: int
    end: int
    aborted: Sequence[tuple[int, int]]
    data: bytes


class Log:
    """A connection to the installation's topics, for asyncio. Open it with `Log.open`.

    `on_progress` is called as a long read advances.
    """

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
        self._client = self._producer.client
        add_failover(self._client)

    @classmethod
    @asynccontextmanager
    async def open(
        cls, settings: KafkaSettings, patience: float = OUTAGE_SECONDS, replicas: int | None = None
    ) -> AsyncIterator[Self]:
        log = cls(settings, TopicAdmin(settings, replicas), patience)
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

    async def committed(self) -> dict[Place, Committed]:
        """The workers' offsets. confluent-kafka would read past the end of the id noted in each."""
        client, group = self._client, group_id(self.settings)

        async def request() -> Any:
            coordinator = await client.coordinator_lookup(CoordinationType.GROUP, group)
            reply = await client.send(coordinator, OffsetFetchRequest(group, None))
            if reply.error_code:
                raise for_code(reply.error_code)()
            return reply.topics

        return {
            (topic, partition): Committed(offset, noted or "")
            for topic, partitions in await self._retried(request)
            for partition, offset, noted, _ in partitions
            if offset >= 0
        }

    async def fresh_layout(self) -> Layout:
        return await _asked(self.admin.layout)

    async def topic_ids(self) -> dict[str, str]:
        return await _asked(self.admin.ids)

    async def warnings(self) -> list[str]:
        """What an operator should know of the topics, though work goes on."""
        few = await _asked(self.admin.too_few_replicas, self.layout)
        return few + self.admin.limitations(self.layout)

    async def fit_decisions(self, layout: Layout | None = None) -> None:
        """Mend a decisions topic that the broker made up, say for a tutor that came first.

        Given a new layout, call it before that is used: decisions would go to too few partitions.
        """
        name, partitions = self.topics.decisions, self.journal.partitions
        decisions = (layout or self.layout).get(name)

        async def await_partitions() -> None:
            await self._client.force_metadata_update()
            if self.leader((name, partitions - 1)) is None:
                raise LeaderNotAvailableError(name)

        if decisions and (decisions.cleanup != "compact" or decisions.partitions < partitions):
            await _asked(self.admin.fit_decisions, partitions)
            await self._client.add_topic(name)
            await self._retried(await_partitions)
            more = max(partitions, decisions.partitions)
            (layout or self.layout)[name] = decisions._replace(cleanup="compact", partitions=more)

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
        while start < end:
            slices, start = await self._slices(place, start, _FETCH_BYTES)
            chunk, size = list[Record](), 0
            for reached, records, own_size in slices:
                chunk += records if reached <= end else [one for one in records if one.offset < end]
                size += own_size
                if chunk and (
                    len(chunk) >= CHUNK_RECORDS or size >= CHUNK_BYTES or reached == start
                ):
                    yield chunk
                    chunk, size = [], 0
                    self.on_progress()

    async def read_at(self, place: Place, offsets: Iterable[int]) -> list[Record]:
        """The records that still exist at these offsets, in order. Only their batches are read."""
        wanted, found, reached = set(offsets), list[Record](), 0
        for offset in sorted(wanted):
            if offset >= reached:
                slices, reached = await self._slices(place, offset, _FEW_BATCHES_BYTES)
                found += [one for own in slices for one in own.records if one.offset in wanted]
        return found

    def leader(self, place: Place) -> int | None:
        leader: int | None = self._client.cluster.leader_for_partition(TopicPartition(*place))
        return leader

    def find_leaders(self, topics: Iterable[str]) -> None:
        """Start to look them up, and keep them current from then on."""
        for topic in topics:
            self._client.add_topic(topic)
        self._client.force_metadata_update()

    async def fetch(
        self, leader: int | None, offsets: Mapping[Place, int], size: int, wait_ms: int
    ) -> dict[Place, Fetched]:
        """One request, for `size` bytes or one batch of each partition. Raises `KafkaError`."""
        wanted = defaultdict(list)
        for (topic, partition), offset in offsets.items():
            wanted[topic].append((partition, offset, size))
        request = FetchRequest(wait_ms, 1, _REPLY_BYTES, _READ_COMMITTED, list(wanted.items()))
        # Kafka answers a connection's requests in turn, so one that may wait needs its own.
        reply = await self._client.send(leader, request, group="waits" if wait_ms else "reads")
        aborted = -3 if reply.API_VERSION >= 11 else -2
        return {
            (topic, own[0]): Fetched(own[1], own[3], own[aborted] or (), own[-1] or b"")
            for topic, partitions in reply.topics
            for own in partitions
        }

    @contextmanager
    def explained(self, kind: type[OperationError] = OperationError) -> Iterator[None]:
        """Turn aiokafka's errors into ones for the user."""
        try:
            yield
        except KafkaError as error:
            raise kind(
                f"Kafka at {self.settings.kafka} failed ({error}); check it, and start again"
            ) from error

    async def _slices(self, place: Place, offset: int, size: int) -> tuple[Iterator[Slice], int]:
        """At least one batch from `offset` on, and the offset that follows."""

        async def request() -> tuple[Iterator[Slice], int]:
            await self._producer.partitions_for(place[0])
            for own in (await self.fetch(self.leader(place), {place: offset}, size, 0)).values():
                if own.error:
                    raise for_code(own.error)()
                slices, end = unpack(own.data, offset, own.aborted)
                if end > offset:
                    self.on_progress()
                    return slices, end
            raise RequestTimedOutError(f"{place[0]} sent nothing")

        return await self._retried(request)

    async def _retried(self, request: Callable[[], Awaitable[_Answer]]) -> _Answer:
        deadline = time.monotonic() + self._patience
        with self.explained(UnavailableError):
            while True:
                try:
                    return await request()
                except KafkaError as error:
                    if not error.retriable or time.monotonic() > deadline:
                        raise
                await asyncio.sleep(_RETRY_SECONDS)
                await self._client.force_metadata_update()

    def _batches(self, topic: str, entries: Sequence[Entry], now: int) -> Iterator[Any]:
        size = _JOURNAL_BATCH_BYTES if topic == self.topics.journal else _BATCH_BYTES
        return pack(entries, now, min(size, self.layout[topic].largest_batch))

    async def _send_batch(self, place: Place, batch: Any) -> Any:
        topic, partition = place
        partition %= len(await self._producer.partitions_for(topic))
        return await self._producer.send_batch(batch, topic, partition=partition)


async def _asked(question: Callable[..., _Answer], *arguments: object) -> _Answer:
    try:
        return await asyncio.to_thread(question, *arguments)
    except OperationError as error:
        raise UnavailableError(str(error)) from error
