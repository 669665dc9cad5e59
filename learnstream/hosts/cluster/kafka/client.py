"""Kafka as the agents and the operations use it: whole batches out, ranges of a partition in."""

import asyncio
import time
from bisect import bisect_left
from collections import deque
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager
from itertools import islice
from typing import Self, TypeVar

from learnstream.broker.admin import OUTAGE_SECONDS
from learnstream.hosts.cluster.errors import UnavailableError
from learnstream.hosts.cluster.journal import Entry, Record
from learnstream.hosts.cluster.kafka.batches import pack
from learnstream.hosts.cluster.kafka.connection import Connection
from learnstream.hosts.cluster.kafka.connection import Place as Place
from learnstream.hosts.cluster.kafka.topics import (
    LARGEST_RECORD_BYTES,
    Committed,
    Layout,
    Topic,
    TopicAdmin,
)
from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.errors import OperationError

CHUNK_RECORDS = 4096
"""The most records that are worked on at once."""
CHUNK_BYTES = 4 * 1024 * 1024
"""About the most bytes of records that are worked on at once."""
FETCH_BYTES = 1024 * 1024

_BATCH_BYTES = 512 * 1024
# Reading one record of a history fetches its whole batch. But in smaller ones a chunk would reach
# the modeler in pieces, and each student's state would be stored once for every piece.
_JOURNAL_BATCH_BYTES = 192 * 1024
_FEW_BATCHES_BYTES = 8 * 1024
_USUAL_RECORD_BYTES = 300
_RECORDS_WORTH_A_FETCH = 1000
_FETCHES_AHEAD = 8

_Answer = TypeVar("_Answer")


class KafkaClient:
    """A connection to the installation's topics, for asyncio. Open it with `KafkaClient.open`.

    `on_progress` is called as a long read advances.
    """

    def __init__(self, settings: KafkaSettings, admin: TopicAdmin, patience: float) -> None:
        self.settings, self.topics, self.admin = settings, settings.topics, admin
        self.layout: Layout = {}
        self.on_progress: Callable[[], None] = lambda: None
        self.connection = Connection(settings, patience)

    @classmethod
    @asynccontextmanager
    async def open(
        cls, settings: KafkaSettings, patience: float = OUTAGE_SECONDS, replicas: int | None = None
    ) -> AsyncIterator[Self]:
        kafka = cls(settings, TopicAdmin(settings, replicas), patience)
        try:
            kafka.layout = kafka.admin.layout()
            await kafka.connection.start()
            yield kafka
        finally:
            await kafka.connection.stop()
            kafka.admin.close()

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
        """The workers' offsets."""
        return await self.connection.committed()

    async def workers(self) -> int:
        return await self.connection.members()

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
        if decisions and (decisions.cleanup != "compact" or decisions.partitions < partitions):
            await _asked(self.admin.fit_decisions, partitions)
            await self.connection.await_partition((name, partitions - 1))
            more = max(partitions, decisions.partitions)
            (layout or self.layout)[name] = decisions._replace(cleanup="compact", partitions=more)

    async def send(self, entries: Mapping[Place, Sequence[Entry]]) -> dict[Place, int]:
        """Return, once Kafka has stored every record, the offset after each partition's last.

        A partition number beyond those of its topic wraps around.
        """
        now, ends = int(time.time() * 1000), dict[Place, int]()
        waiting = {at: pack(own, now, self._batch_bytes(at[0])) for at, own in entries.items()}
        # One batch a partition at a time: a later one must never pass one that failed.
        while ready := {at: batch for at in waiting if (batch := next(waiting[at], None))}:
            ends |= await self.connection.append(ready)
        return ends

    async def read(
        self, place: Place, start: int, end: int | None = None
    ) -> AsyncGenerator[list[Record]]:
        """The records from `start` to before `end` (default: the present end), in chunks."""
        end = (await self.ends([place]))[place] if end is None else end
        while start < end:
            slices, start = await self.connection.read(place, start, FETCH_BYTES)
            chunk, size = list[Record](), 0
            for reached, records, own_size in slices:
                chunk += records if reached <= end else [one for one in records if one.offset < end]
                size += own_size
                is_full = len(chunk) >= CHUNK_RECORDS or size >= CHUNK_BYTES
                if chunk and (is_full or reached == start):
                    yield chunk
                    chunk, size = [], 0
                    self.on_progress()

    async def read_at(self, place: Place, offsets: Iterable[int]) -> AsyncIterator[list[Record]]:
        """The records that still exist at these offsets, in order. Long gaps are not read.

        The broker works on the next few fetches while the caller works on the last.
        """
        runs = _runs(sorted(set(offsets)))
        reads = (asyncio.create_task(self._read_run(place, run)) for run in runs)
        ahead = deque(islice(reads, _FETCHES_AHEAD))
        try:
            while ahead:
                ahead += islice(reads, 1)
                yield await ahead.popleft()
        finally:
            for read in ahead:
                read.cancel()
            await asyncio.gather(*ahead, return_exceptions=True)

    async def _read_run(self, place: Place, offsets: Sequence[int]) -> list[Record]:
        found: list[Record] = []
        while offsets:
            # A fetch starts with the whole of the first offset's batch, and may cut the last one.
            slack = min(_FEW_BATCHES_BYTES * len(offsets), _JOURNAL_BATCH_BYTES // 3)
            size = slack + (offsets[-1] - offsets[0]) * _USUAL_RECORD_BYTES
            records, reached = await self.connection.read_at(place, offsets, size)
            found += records
            offsets = offsets[bisect_left(offsets, reached) :]
            self.on_progress()
        return found

    def _batch_bytes(self, topic: str) -> int:
        wanted = _JOURNAL_BATCH_BYTES if topic == self.topics.journal else _BATCH_BYTES
        return min(wanted, self.layout[topic].largest_batch)


def _runs(offsets: Sequence[int]) -> Iterator[Sequence[int]]:
    """The offsets in runs, which each lie so close that one fetch should take them all."""
    first = 0
    for at in range(1, len(offsets) + 1):
        if (
            at == len(offsets)
            or offsets[at] - offsets[at - 1] > _RECORDS_WORTH_A_FETCH
            or offsets[at] - offsets[first] > FETCH_BYTES // _USUAL_RECORD_BYTES
        ):
            yield offsets[first:at]
            first = at


async def _asked(question: Callable[..., _Answer], *arguments: object) -> _Answer:
    try:
        return await asyncio.to_thread(question, *arguments)
    except OperationError as error:
        raise UnavailableError(str(error)) from error
