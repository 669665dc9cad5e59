"""Every use of the private parts of Faust and its consumer, which are pinned for that reason.

Faust spends hundreds of microseconds on an event, and acknowledges it even if it was not handled.
So here one Faust event stands for many records, and Faust neither fetches, seeks nor commits.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, NamedTuple, TypeVar, cast

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.structs import OffsetAndMetadata
from faust.app.base import BootStrategy
from faust.tables.manager import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage

from learnstream.hosts.cluster.kafka.chunks import Chunk
from learnstream.hosts.cluster.kafka.client import Place
from learnstream.hosts.cluster.kafka.failover import add_failover
from learnstream.hosts.cluster.kafka.topics import Committed, group_id
from learnstream.schemas.connection import KafkaSettings

_Result = TypeVar("_Result")


class Membership:
    """The worker's place in its group. It is kept in Faust's other thread, which is never busy."""

    def __init__(self, consumer: Any, loop: asyncio.AbstractEventLoop) -> None:
        self._consumer, self._loop = consumer, loop

    @property
    def assignment(self) -> Any:
        """A new object after every rebalance; `tps` are its partitions."""
        return self._consumer._subscription.subscription.assignment

    async def check(self) -> None:
        """Raise if the group has failed for good, which nothing else reports."""

        async def check_errors() -> None:
            self._consumer._coordinator.check_errors()

        await self._in_thread(check_errors())

    async def commit(self, offsets: Mapping[Place, Committed]) -> None:
        wanted = {TopicPartition(*at): OffsetAndMetadata(*own) for at, own in offsets.items()}
        await self._in_thread(self._consumer.commit(wanted))

    def _in_thread(self, call: Coroutine[Any, Any, _Result]) -> Awaitable[_Result]:
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self._loop))


class Delivery(NamedTuple):
    """A Faust event, which says that chunks wait for the agent that reads `place`."""

    place: Place
    take: Callable[[], list[Chunk]]


Fetch = Callable[[Membership], Awaitable[list[Delivery]]]


class _MemberOnly(AIOKafkaConsumer):  # type: ignore[misc]
    """A consumer that fetches nothing."""

    async def start(self) -> None:
        add_failover(self._client)
        await super().start()
        self._fetcher._get_actions_per_node = lambda _assignment: ([], {}, None, False, [])


class _Thread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> Any:
        app = cast(ChunkedApp, self.app)
        session_ms = int(app.conf.broker_session_timeout * 1000)
        return _MemberOnly(
            **app.kafka.client_options(),
            client_id="learnstream",
            group_id=app.conf.id,
            enable_auto_commit=False,
            session_timeout_ms=session_ms,
            # A heartbeat is how a worker hears of a rebalance, for which all the others wait.
            heartbeat_interval_ms=min(session_ms // 10, 500),
            rebalance_timeout_ms=max(session_ms, 10_000),
            request_timeout_ms=session_ms + 20_000,
            # It is never polled. The watchdog is what ends a stuck worker.
            max_poll_interval_ms=2**31 - 1,
        )


class _Consumer(driver.Consumer):
    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def _getmany(self, active_partitions: Any, timeout: float) -> Any:
        membership = Membership(self._thread._ensure_consumer(), self._thread.thread_loop)
        deliveries = await cast(ChunkedApp, self.app).fetch(membership)
        return {TP(*delivery.place): [delivery] for delivery in deliveries}

    def _to_message(self, tp: TP, record: Any) -> ConsumerMessage:
        generation = self.app.consumer_generation_id
        return ConsumerMessage(
            tp.topic, tp.partition, 0, 0.0, 0, None, None, record, None, 0, 0, tp,
            generation_id=generation,
        )  # fmt: skip

    async def perform_seek(self) -> None:
        """An event that Faust drops holds no records yet, so there is nothing to go back for."""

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
    enable_kafka_producer = False  # `KafkaClient` sends whole batches and awaits their delivery.


class _PassThrough(faust.Schema):  # type: ignore[type-arg]
    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


class ChunkedApp(faust.App):
    """A Faust app whose agents receive a `Delivery` at a time, from `fetch`."""

    BootStrategy = _NoProducer

    def __init__(self, kafka: KafkaSettings, session_timeout: float, fetch: Fetch) -> None:
        self.kafka, self.fetch = kafka, fetch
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
