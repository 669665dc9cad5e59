"""Every use of the private parts of Faust and its consumer, which are pinned for that reason.

Faust spends hundreds of microseconds on an event, and acknowledges it even if it was not handled.
So here one Faust event carries a whole fetch, and Faust neither commits nor seeks: `Feed` does.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, NamedTuple, TypeVar, cast

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer import fetcher as fetcher_module
from aiokafka.consumer.fetcher import Fetcher, PartitionRecords
from aiokafka.errors import NoOffsetForPartitionError, OffsetOutOfRangeError
from aiokafka.structs import OffsetAndMetadata
from faust.app.base import BootStrategy
from faust.tables.manager import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage

from learnstream.agents.shares import shares
from learnstream.runtime.cluster.journal import Record
from learnstream.runtime.cluster.kafka.batches import FetchedBatches
from learnstream.runtime.cluster.kafka.chunks import Chunk
from learnstream.runtime.cluster.kafka.failover import add_failover
from learnstream.runtime.cluster.kafka.log import CHUNK_BYTES, Place
from learnstream.runtime.cluster.kafka.topics import Committed, group_id
from learnstream.schemas.connection import KafkaSettings

_POLL_SECONDS = 0.25
_SILENCE_MS = 10_000

_Result = TypeVar("_Result")


class Fetched(NamedTuple):
    """What one poll brought."""

    records: dict[Place, tuple[list[Record], int]]
    """With the offset that follows them."""
    out_of_range: list[Place]
    silent: bool
    """Whether some partition's broker has not answered lately."""


class Source:
    """The group's consumer. It is in Faust's other thread, where heartbeats are never held up."""

    def __init__(self, consumer: Any, loop: asyncio.AbstractEventLoop) -> None:
        self._consumer, self._loop = consumer, loop

    @property
    def assignment(self) -> Any:
        """A new object after every rebalance; `tps` are its partitions."""
        return self._consumer._subscription.subscription.assignment

    def highwater(self, place: Place) -> int:
        state = self.assignment and self.assignment.state_value(TopicPartition(*place))
        return (state and (state.lso or state.highwater)) or 0

    async def fetch(self, assignment: Any, seeks: Mapping[Place, int]) -> Fetched:
        return await self._in_thread(self._fetch(assignment, seeks))

    async def committed(self, places: list[Place]) -> dict[Place, Committed]:
        wanted = [TopicPartition(*place) for place in places]
        found = await self._in_thread(self._consumer._coordinator.fetch_committed_offsets(wanted))
        return {at: Committed(got.offset, got.metadata or "") for at, got in found.items()}

    async def commit(self, offsets: Mapping[Place, Committed]) -> None:
        wanted = {TopicPartition(*at): OffsetAndMetadata(*own) for at, own in offsets.items()}
        await self._in_thread(self._consumer.commit(wanted))

    def _in_thread(self, call: Coroutine[Any, Any, _Result]) -> Awaitable[_Result]:
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self._loop))

    async def _fetch(self, assignment: Any, seeks: Mapping[Place, int]) -> Fetched:
        fetcher = self._consumer._fetcher
        # Nothing else ever reports that the group or the fetching has failed for good.
        self._consumer._coordinator.check_errors()
        if fetcher.error_future.done():
            fetcher.error_future.result()
        if assignment.active:
            for place, offset in seeks.items():
                fetcher.seek_to(TopicPartition(*place), offset)
            if not fetcher._records:
                waiter = fetcher._create_fetch_waiter()
                await asyncio.wait([waiter], timeout=_POLL_SECONDS)
                waiter.cancel()
        if not assignment.active:
            return Fetched({}, [], silent=True)
        stale = time.time() * 1000 - _SILENCE_MS
        silent = any(
            (assignment.state_value(at).timestamp or 0) < stale and at not in fetcher._records
            for at in assignment.tps
        )
        return await self._drain(assignment, Fetched({}, [], silent))

    async def _drain(self, assignment: Any, fetched: Fetched) -> Fetched:
        fetcher = self._consumer._fetcher
        unread = {at: self._unread(assignment, at) for at in fetcher._records}
        room = CHUNK_BYTES
        for at, share in shares(unread).items():
            records: list[Record] = []
            try:
                while at in fetcher._records and len(records) < share and room > 0:
                    start = assignment.state_value(at).position
                    for _, own, size in (await fetcher.fetched_records([at], 0, 1)).get(at, ()):
                        if own[0].offset < start:
                            own = [record for record in own if record.offset >= start]
                        records += own
                        room -= size
                    fetched.records[at] = (records, assignment.state_value(at).position)
                if at in fetcher._records and at in fetched.records:
                    fetcher._records.move_to_end(at)
            except OffsetOutOfRangeError:
                fetched.out_of_range.append(at)
            except NoOffsetForPartitionError:
                pass  # It came before the seek that every partition gets.
        return fetched

    def _unread(self, assignment: Any, at: TopicPartition) -> int:
        state = assignment.state_value(at)
        return self.highwater(at) - state.position if state and state.has_valid_position else 0


class Hooks(NamedTuple):
    """`fetch` gives lists of chunks, each list for one agent; `rewind` follows dropped events."""

    fetch: Callable[[Source], Awaitable[list[list[Chunk]]]]
    rewind: Callable[[], None]


class _FreshFetcher(Fetcher):  # type: ignore[misc]
    """Fetches ahead only in a backlog: otherwise what it brought would be a step old when read."""

    def _create_fetch_waiter(self) -> Any:
        self._notify(self._wait_consume_future)
        return super()._create_fetch_waiter()

    def _get_actions_per_node(self, assignment: Any) -> Any:
        if self._records or self._fetch_waiters:
            return super()._get_actions_per_node(assignment)
        return [], {}, self._fetcher_timeout, False, []


class _FreshConsumer(AIOKafkaConsumer):  # type: ignore[misc]
    async def start(self) -> None:
        add_failover(self._client)
        await super().start()
        self._fetcher.__class__ = _FreshFetcher


class _Thread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> Any:
        app = cast(ChunkedApp, self.app)
        session_ms = int(app.conf.broker_session_timeout * 1000)
        return _FreshConsumer(
            **app.kafka.client_options(),
            client_id="learnstream",
            group_id=app.conf.id,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=session_ms // 10,
            rebalance_timeout_ms=max(session_ms, 10_000),
            request_timeout_ms=session_ms + 20_000,
            # A restore may fetch nothing for long. The watchdog is what ends a stuck worker.
            max_poll_interval_ms=2**31 - 1,
            fetch_max_wait_ms=int(_POLL_SECONDS * 1000),
            fetch_max_bytes=16 * 1024 * 1024,
        )


class _Consumer(driver.Consumer):
    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def _getmany(self, active_partitions: Any, timeout: float) -> Any:
        source = Source(self._thread._ensure_consumer(), self._thread.thread_loop)
        fetched = await cast(ChunkedApp, self.app).hooks.fetch(source)
        return {TP(chunks[0].cursor.topic, chunks[0].partition): [chunks] for chunks in fetched}

    def _to_message(self, tp: TP, record: Any) -> ConsumerMessage:
        generation = self.app.consumer_generation_id
        return ConsumerMessage(
            tp.topic, tp.partition, 0, 0.0, 0, None, None, record, None, 0, 0, tp,
            generation_id=generation,
        )  # fmt: skip

    async def perform_seek(self) -> None:
        cast(ChunkedApp, self.app).hooks.rewind()

    def highwater(self, tp: TP) -> int:
        return 0  # Faust's own asserts that the partition is assigned, and races with rebalances.

    def on_buffer_full(self, tp: TP) -> None:
        """A full queue holds up the next fetch, which is all the back-pressure that is needed."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's check only logs, and fails on a partition that awaits its seek."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class _NoTables(TableManager):
    async def on_start(self) -> None:
        # Without Faust's second of sleep. Its recovery service is what resumes after a rebalance.
        await self._update_channels()
        await self.recovery.start()


class _NoProducer(BootStrategy):
    enable_kafka_producer = False  # `Log` sends whole batches and awaits their delivery.


class _PassThrough(faust.Schema):  # type: ignore[type-arg]
    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


class ChunkedApp(faust.App):
    """A Faust app whose agents receive lists of `Chunk`."""

    BootStrategy = _NoProducer

    def __init__(self, kafka: KafkaSettings, session_timeout: float, hooks: Hooks) -> None:
        self.kafka, self.hooks = kafka, hooks
        # The consumer then hands over slices of records, in bounded memory and without a copy.
        fetcher_module.MemoryRecords = FetchedBatches
        PartitionRecords._consumer_record = lambda _self, _partition, record: record
        super().__init__(
            group_id(kafka),
            broker="aiokafka://",
            broker_session_timeout=session_timeout,
            stream_buffer_maxsize=1,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
            TableManager=_NoTables,
            loop=asyncio.get_running_loop(),
        )

    def chunks(self, *topics: str) -> Any:
        return self.topic(*topics, schema=_PassThrough(), acks=False)

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """There are no tables, and a container may have nowhere to write."""
