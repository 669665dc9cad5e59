"""Records travel in chunks: all that one fetch brought for one partition."""

from collections.abc import Sequence
from typing import NamedTuple

from learnstream.runtime.cluster.journal import Record


class Cursor:
    """A reader's place in one partition."""

    def __init__(self, topic: str, partition: int, topic_id: str, start: int, done: int) -> None:
        self.topic, self.partition, self.topic_id = topic, partition, topic_id
        self.done = done
        """Everything below this has had its effects delivered. The group's offset follows it."""
        self.fetched = self.taken = start
        """Where the next chunk from Kafka starts, and where the next one for the agent must."""
        self.must_seek = True
        self.lap = 0

    def seek(self, offset: int) -> None:
        """Read on from here. Chunks that are on their way are dropped."""
        self.fetched = self.taken = offset
        self.must_seek = True
        self.lap += 1

    def chunk(self, records: Sequence[Record], end: int) -> "Chunk":
        start, self.fetched = self.fetched, end
        return Chunk(self, self.lap, start, end, records)

    def take(self, chunk: "Chunk") -> bool:
        """Whether the chunk is the next one. If one went missing before it, both are read again."""
        if chunk.lap != self.lap:
            return False
        if chunk.start != self.taken:
            self.seek(self.taken)
            return False
        self.taken = chunk.end
        return True

    def idle(self) -> "Chunk":
        return Chunk(self, self.lap, self.taken, self.taken, ())


class Chunk(NamedTuple):
    """Every record from `start` to before `end`. Gaps in their offsets are normal."""

    cursor: Cursor
    lap: int
    start: int
    end: int
    records: Sequence[Record]

    @property
    def partition(self) -> int:
        return self.cursor.partition
