"""The requests that go to Kafka through aiokafka: appends, fetches and the workers' group."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.client import CoordinationType
from aiokafka.errors import (
    KafkaConnectionError,
    KafkaError,
    LeaderNotAvailableError,
    RequestTimedOutError,
    for_code,
)
from aiokafka.protocol.admin import DescribeGroupsRequest
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.fetch import FetchRequest

from learnstream.broker.admin import why_unreachable
from learnstream.hosts.cluster.errors import UnavailableError
from learnstream.hosts.cluster.journal import Record
from learnstream.hosts.cluster.kafka.batches import Slice, pick, unpack
from learnstream.hosts.cluster.kafka.failover import add_failover
from learnstream.hosts.cluster.kafka.topics import LARGEST_RECORD_BYTES, Committed, group_id
from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.errors import OperationError

Place = tuple[str, int]
"""(topic, partition)."""

_REPLY_BYTES = 3 * 1024 * 1024  # It is copied twice as it is read. A larger batch still comes.
_READ_COMMITTED = 1
_RETRY_SECONDS = 0.1

_Answer = TypeVar("_Answer")


class Fetched(NamedTuple):
    """A partition's part of the reply to a fetch: an error code or 0, its end, and its batches.

    The end counts records that an open transaction holds back.
    """

    error: int
    end: int
    aborted: Sequence[tuple[int, int]]
    data: bytes


class Connection:
    """The connections to all brokers. A request is tried again for `patience` seconds."""

    def __init__(self, settings: KafkaSettings, patience: float) -> None:
        self._settings, self._patience = settings, patience
        self._producer = AIOKafkaProducer(
            **settings.client_options(),
            enable_idempotence=True,
            max_request_size=LARGEST_RECORD_BYTES,
            request_timeout_ms=int(patience * 1000),
        )
        self._client = self._producer.client
        add_failover(self._client)

    async def start(self) -> None:
        with self.explained():
            try:
                await self._producer.start()
            except KafkaConnectionError as error:
                cause = await asyncio.to_thread(why_unreachable, self._settings)
                raise KafkaConnectionError(cause or error.args[0]) from error

    async def stop(self) -> None:
        # Stopping waits for sends that a lost broker will never confirm.
        await asyncio.wait([asyncio.ensure_future(self._producer.stop())], timeout=2)

    async def append(self, batches: Mapping[Place, Any]) -> dict[Place, int]:
        """Store one batch in each partition, and give the offset that follows each."""
        receipts = {}
        with self.explained(), self._renewed_on_failure():
            for (topic, number), batch in batches.items():
                partition = number % len(await self._producer.partitions_for(topic))
                sent = await self._producer.send_batch(batch, topic, partition=partition)
                receipts[topic, number] = sent
            stored = zip(receipts, await asyncio.gather(*receipts.values()), strict=True)
        return {at: receipt.offset + batches[at].record_count() for at, receipt in stored}

    @contextmanager
    def _renewed_on_failure(self) -> Iterator[None]:
        """A refused batch leaves a gap in our sequence numbers, so Kafka would refuse all others.

        Once it has forgotten them, aiokafka asks for a new producer id and counts from 0.
        """
        try:
            yield
        except KafkaError:
            self._producer._txn_manager.__init__(None, 0)
            raise

    def leader(self, place: Place) -> int | None:
        leader: int | None = self._client.cluster.leader_for_partition(TopicPartition(*place))
        return leader

    def find_leaders(self, topics: Iterable[str]) -> None:
        """Start to look them up, and keep them current from then on."""
        for topic in topics:
            self._client.add_topic(topic)
        self._client.force_metadata_update()

    async def await_partition(self, place: Place) -> None:
        async def request() -> None:
            self.find_leaders([place[0]])
            await self._client.force_metadata_update()
            if self.leader(place) is None:
                raise LeaderNotAvailableError(place[0])

        await self._retried(request)

    async def fetch(
        self, leader: int | None, offsets: Mapping[Place, int], size: int, wait_ms: int
    ) -> dict[Place, Fetched]:
        """One request, for `size` bytes or one batch of each partition. Raises `KafkaError`.

        The reply's room goes to them in the order given, so a topic may be named more than once.
        """
        wanted = [
            (topic, [(place[1], offsets[place], size) for place in places])
            for topic, places in groupby(offsets, itemgetter(0))
        ]
        request = FetchRequest(wait_ms, 1, _REPLY_BYTES, _READ_COMMITTED, wanted)
        # Kafka answers a connection's requests in turn, so one that may wait needs its own.
        reply = await self._client.send(leader, request, group="waits" if wait_ms else "reads")
        aborted = -3 if reply.API_VERSION >= 11 else -2
        return {
            (topic, own[0]): Fetched(own[1], own[2], own[aborted] or (), own[-1] or b"")
            for topic, partitions in reply.topics
            for own in partitions
        }

    async def read(self, place: Place, offset: int, size: int) -> tuple[Iterator[Slice], int]:
        """At least one batch from `offset` on, and the offset that follows."""
        return await self._read(
            place, offset, size, lambda own: unpack(own.data, offset, own.aborted)
        )

    async def read_at(
        self, place: Place, offsets: Sequence[int], size: int
    ) -> tuple[list[Record], int]:
        """The same from the first of these offsets on, but only the records at them."""
        return await self._read(place, offsets[0], size, lambda own: pick(own.data, offsets))

    async def _read(
        self, place: Place, offset: int, size: int, parse: Callable[[Fetched], tuple[_Answer, int]]
    ) -> tuple[_Answer, int]:
        async def request() -> tuple[_Answer, int]:
            await self._producer.partitions_for(place[0])
            for own in (await self.fetch(self.leader(place), {place: offset}, size, 0)).values():
                if own.error:
                    raise for_code(own.error)()
                records, end = parse(own)
                if end > offset:
                    return records, end
            raise RequestTimedOutError(f"{place[0]} sent nothing")

        return await self._retried(request)

    async def committed(self) -> dict[Place, Committed]:
        question = OffsetFetchRequest(group_id(self._settings), None)
        reply = await self._ask_coordinator(question, lambda reply: reply.error_code)
        return {
            (topic, partition): Committed(offset, noted or "")
            for topic, partitions in reply.topics
            for partition, offset, noted, _ in partitions
            if offset >= 0
        }

    async def members(self) -> int:
        question = DescribeGroupsRequest([group_id(self._settings)])
        reply = await self._ask_coordinator(question, lambda reply: reply.groups[0][0])
        return len(reply.to_object()["groups"][0]["members"])

    async def _ask_coordinator(self, question: Any, error_of: Callable[[Any], int]) -> Any:
        # Not through confluent-kafka, which reads past the end of the note on an offset, and can
        # abort the process when a coordinator goes silent (librdkafka issue 4605).
        group = group_id(self._settings)

        async def request() -> Any:
            coordinator = await self._client.coordinator_lookup(CoordinationType.GROUP, group)
            reply = await self._client.send(coordinator, question)
            if error := error_of(reply):
                raise for_code(error)()
            return reply

        return await self._retried(request)

    @contextmanager
    def explained(self, kind: type[OperationError] = OperationError) -> Iterator[None]:
        """Turn aiokafka's errors into ones for the user."""
        try:
            yield
        except KafkaError as error:
            raise kind(
                f"Kafka at {self._settings.kafka} failed ({error}); check it, and start again"
            ) from error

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
