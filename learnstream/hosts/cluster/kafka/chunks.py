"""Records travel in chunks: those of one partition that an agent takes at one time."""

from collections.abc import Sequence
from typing import NamedTuple

from learnstream.hosts.cluster.journal import Record


class Cursor:
    """A reader's place in one partition."""

    def __init__(self, topic: str, partition: int, topic_id: str, start: int, done: int) -> None:
        self.topic, self.partition, self.topic_id = topic, partition, topic_id
        self.done = done
        """Everything below this has had its effects delivered. The group's offset follows it."""
        self.fetched = start
        """Where the next chunk starts."""
        self.seeks = 0
        """How often `seek` was called. What was read before the last call is out of date."""

    def seek(self, offset: int) -> None:
        """Read on from here."""
        self.fetched = offset
        self.seeks += 1

    def chunk(self, records: Sequence[Record], end: int) -> "Chunk":
        start, self.fetched = self.fetched, end
        return Chunk(self, self.seeks, start, end, records)

    def idle(self) -> "Chunk":
        return self.chunk((), self.fetched)


class Chunk(NamedTuple):
    """Every record from `start` to before `end`. Gaps in their offsets are normal."""

    cursor: Cursor
    seeks: int
    start: int
    end: int
    records: Sequence[Record]

    @property
    def partition(self) -> int:
        return self.cursor.partition
