"""aiokafka's connections, made to get past a broker that is frozen or that resets them.

A frozen broker takes connections and never replies. aiokafka would wait out its request timeout for
every question that happens to go there, and make no other connection meanwhile. This uses private
parts of aiokafka, which is pinned for that reason.
"""

import asyncio
import random
from collections import defaultdict
from collections.abc import Callable, Collection, Coroutine, Hashable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.errors import KafkaConnectionError, KafkaError
from aiokafka.protocol.metadata import MetadataRequest

from learnstream.broker.admin import SILENCE_SECONDS
from learnstream.hosts.cluster.kafka.replies import Replies

_METADATA_MS = 3000
_HEAD_START_SECONDS = 1.0
_BOOTSTRAP_ATTEMPTS = 12


def add_failover(client: AIOKafkaClient) -> None:
    """Call it before the client's producer or consumer starts."""
    client.__class__ = _FailoverClient
    client._metadata_max_age_ms = _METADATA_MS
    client._connecting = defaultdict(asyncio.Lock)


class _FailoverClient(AIOKafkaClient):  # type: ignore[misc]
    _get_conn_lock = nullcontext()  # One lock for each connection, in place of one for all.

    async def bootstrap(self) -> None:
        own = super().bootstrap

        async def attempt() -> bool:
            with _closed_is_lost():
                await own()  # It tries the addresses in a random order.
            return True

        if not await _first_answer([attempt] * _BOOTSTRAP_ATTEMPTS):
            raise KafkaConnectionError("no broker answers")

    async def send(self, *request: Any, **options: Any) -> Any:
        with _closed_is_lost():
            return await super().send(*request, **options)

    async def _get_conn(
        self, node: int | None, *, group: Hashable = ConnectionGroup.DEFAULT
    ) -> Any:
        if (known := self._conns.get((node, group))) and known.connected():
            return known
        try:
            async with asyncio.timeout(SILENCE_SECONDS), self._connecting[node, group]:
                former = self._conns.get((node, group))
                connection = await super()._get_conn(node, group=group)
                if connection and connection is not former and connection.connected():
                    Replies(connection)
                return connection
        except TimeoutError:
            self.force_metadata_update()
            return None

    async def _metadata_update(self, cluster: Any, topics: Collection[str] | None) -> bool:
        names = None if topics is None else list(topics)
        # A topic that the broker made up would have the wrong retention and compaction.
        request = MetadataRequest(names, allow_auto_topic_creation=False)
        nodes = [broker.nodeId for broker in self.cluster.brokers()]
        random.shuffle(nodes)
        metadata = await _first_answer(partial(self._metadata_of, at, request) for at in nodes)
        if metadata is None:
            return False
        cluster.update_metadata(metadata)
        # Kafka stops listing a silent broker as it moves the leaders. Closing the connections to
        # it fails the requests that wait there, which are then sent to the new leaders.
        for (node, _), connection in list(self._conns.items()):
            if cluster.broker_metadata(node) is None:
                connection.close()
        return True

    async def _metadata_of(self, node: int, request: MetadataRequest) -> Any:
        metadata = await self.send(node, request)
        return metadata if metadata.brokers else None


@contextmanager
def _closed_is_lost() -> Iterator[None]:
    """uvloop refuses a write just after a reset, with an error that aiokafka would not retry."""
    try:
        yield
    except RuntimeError as error:
        if "the handler is closed" not in str(error):
            raise
        raise KafkaConnectionError("the connection was reset") from None


async def _first_answer(attempts: Iterable[Callable[[], Coroutine[Any, Any, Any]]]) -> Any:
    """The first result that is not None. An attempt starts when the last has failed or is slow."""
    waiting = list(attempts)
    running: set[asyncio.Task[Any]] = set()
    try:
        while waiting or running:
            if waiting:
                running.add(asyncio.create_task(_unless_failed(waiting.pop())))
            done, running = await asyncio.wait(
                running, timeout=_HEAD_START_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            for answer in filter(None, (task.result() for task in done)):
                return answer
        return None
    finally:
        for task in running:
            task.cancel()


async def _unless_failed(attempt: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
    try:
        return await attempt()
    except KafkaError:
        return None
