"""Fetching ahead from the partitions' leaders, and sharing each chunk's room among partitions.

It runs in the agents' own thread, and records are parsed only as an agent takes them. So an agent
gets all that has come by the time it is free, and no chunk grows old in a queue.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from aiokafka.errors import KafkaError, OffsetOutOfRangeError, TopicAuthorizationFailedError

from learnstream.hosts.cluster.journal import Record, student_of
from learnstream.hosts.cluster.kafka.batches import Slice, unpack
from learnstream.hosts.cluster.kafka.chunks import Chunk, Cursor
from learnstream.hosts.cluster.kafka.client import CHUNK_BYTES, CHUNK_RECORDS, FETCH_BYTES
from learnstream.hosts.cluster.kafka.connection import Connection, Fetched, Place

SMALL_SHARE = 1024
_MANY_PARTITIONS = 4
_LONG_RUN = 128
_AHEAD_BYTES = 768 * 1024
_LONG_WAIT_MS, _SHORT_WAIT_MS = 250, 20
_RETRY_SECONDS = 0.1
_SILENCE_SECONDS = 10


def shares(unread: Mapping[Place, int]) -> dict[Place, int]:
    """The most to take from each partition whose turn it is. `unread` has the longest wait first.

    Those that keep up and those that are behind each have a chunk's room, so neither starves the
    other. When many are behind, one takes all of it: a student who recurs in it is stored once.
    """
    behind = [place for place, count in unread.items() if count > SMALL_SHARE]
    share = CHUNK_RECORDS if len(behind) >= _MANY_PARTITIONS else SMALL_SHARE
    given, room = {}, CHUNK_RECORDS
    for place, count in unread.items():
        if count <= SMALL_SHARE and room > 0:
            given[place] = SMALL_SHARE
            room -= count
    return given | dict.fromkeys(behind[: CHUNK_RECORDS // share], share)


def _is_one_students(records: Sequence[Record]) -> bool:
    if len(records) < _LONG_RUN or not (student := student_of(records[0])):
        return False
    return student == student_of(records[len(records) // 2]) == student_of(records[-1])


class _Buffer:
    """What has been fetched of one partition since its cursor's last seek."""

    def __init__(self, cursor: Cursor, end: int) -> None:
        self.cursor, self.next_offset, self.end = cursor, cursor.fetched, end
        self.held: deque[tuple[Iterator[Slice], int, int]] = deque()
        """For each fetch: its slices, the offset that follows them, and the bytes left."""
        self.seeks, self.size, self.heard_at = cursor.seeks, 0, -float("inf")

    @property
    def is_current(self) -> bool:
        return self.seeks == self.cursor.seeks

    def add(self, fetched: Fetched) -> None:
        slices, end = unpack(fetched.data, self.next_offset, fetched.aborted)
        if end > self.next_offset:
            self.held.append((slices, end, len(fetched.data)))
            self.size, self.next_offset = self.size + len(fetched.data), end

    def take(self, most_records: int, most_bytes: int) -> tuple[Chunk, int]:
        records: list[Record] = []
        size, reached = 0, self.cursor.fetched
        while self.held and len(records) < most_records and size < most_bytes:
            slices, end, weight = self.held[0]
            reached, own, own_size = next(slices)
            records += own
            size += own_size
            used = weight if reached == end else min(own_size, weight)
            self.held[0], self.size = (slices, end, weight - used), self.size - used
            if reached == end:
                self.held.popleft()
            # One student's events are modelled one after another, while everyone else waits.
            if most_records <= SMALL_SHARE and _is_one_students(own):
                break
        return self.cursor.chunk(records, reached), size


class Reply(NamedTuple):
    """What one fetch brought for one partition."""

    buffer: _Buffer
    offset: int
    fetched: Fetched


class Fetcher:
    """Keeps one fetch going at each leader, and holds what comes until it is taken."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._buffers: dict[Place, _Buffer] = {}
        self._requests: dict[int | None, asyncio.Task[list[Reply]]] = {}
        self._changed = asyncio.Event()

    def end(self, place: Place) -> int:
        """Where the partition ended when its leader last said."""
        return self._buffers[place].end if place in self._buffers else 0

    def is_heard(self) -> bool:
        """Whether every partition's leader has answered lately."""
        lately = time.monotonic() - _SILENCE_SECONDS
        return all(own.held or own.heard_at > lately for own in self._buffers.values())

    def waiting(self) -> list[Place]:
        """The partitions that have records to take."""
        return [at for at, own in self._buffers.items() if own.held and own.is_current]

    async def receive(self, cursors: Mapping[Place, Cursor]) -> list[Reply]:
        """Wait a moment, or until a leader replies or records are taken. `keep` must follow."""
        self._follow(cursors)
        self._request()
        timer = asyncio.get_running_loop().call_later(_LONG_WAIT_MS / 1000, self._wake)
        await self._changed.wait()
        timer.cancel()
        self._changed.clear()
        done = [leader for leader, request in self._requests.items() if request.done()]
        return [reply for leader in done for reply in self._requests.pop(leader).result()]

    def _wake(self, *_: object) -> None:
        self._changed.set()

    def keep(self, replies: Iterable[Reply]) -> list[Cursor]:
        """Hold the replies' records. Returns the cursors that are outside their partitions."""
        outside, now = [], time.monotonic()
        for buffer, offset, fetched in replies:
            cursor, place = buffer.cursor, (buffer.cursor.topic, buffer.cursor.partition)
            if not buffer.is_current or buffer is not self._buffers.get(place):
                continue
            if fetched.error == OffsetOutOfRangeError.errno:
                if not buffer.held and offset == buffer.next_offset:
                    outside.append(cursor)
            elif not fetched.error:
                buffer.end, buffer.heard_at = fetched.end, now
                # After a move of leaders, the old one and the new one may both reply.
                if fetched.data and offset == buffer.next_offset:
                    buffer.add(fetched)
        return outside

    def take(self, cursors: Mapping[Place, Cursor], topics: Collection[str]) -> list[Chunk]:
        """A chunk from each partition of these topics whose turn it is."""
        self._follow(cursors)
        buffers = {at: self._buffers[at] for at in self.waiting() if at[0] in topics}
        chunks, room = [], CHUNK_BYTES
        unread = {at: own.end - own.cursor.fetched for at, own in buffers.items()}
        for at, share in shares(unread).items():
            if room > 0:
                chunk, size = buffers[at].take(share, room)
                chunks.append(chunk)
                room -= size
                self._buffers[at] = self._buffers.pop(at)  # To the back of the queue.
        self._wake()  # There may be more to hand over, and room for more.
        return chunks

    def _follow(self, cursors: Mapping[Place, Cursor]) -> None:
        for place in self._buffers.keys() - cursors.keys():
            del self._buffers[place]
        for place, cursor in cursors.items():
            buffer = self._buffers.get(place)
            if not (buffer and buffer.cursor is cursor and buffer.is_current):
                self._buffers[place] = _Buffer(cursor, self.end(place))

    def _request(self) -> None:
        led: defaultdict[int | None, dict[Place, _Buffer]] = defaultdict(dict)
        for place, buffer in self._buffers.items():
            led[self._connection.leader(place)][place] = buffer
        for leader, buffers in led.items():
            if leader not in self._requests:
                wanted = {at: own for at, own in buffers.items() if own.size < _AHEAD_BYTES}
                if wanted:
                    wait_ms = _LONG_WAIT_MS if len(wanted) == len(buffers) else _SHORT_WAIT_MS
                    offsets = {at: own.next_offset for at, own in wanted.items()}
                    request = asyncio.create_task(self._fetch(leader, wanted, offsets, wait_ms))
                    request.add_done_callback(self._wake)
                    self._requests[leader] = request

    async def _fetch(
        self,
        leader: int | None,
        buffers: Mapping[Place, _Buffer],
        offsets: Mapping[Place, int],
        wait_ms: int,
    ) -> list[Reply]:
        try:
            found = await self._connection.fetch(leader, offsets, FETCH_BYTES, wait_ms)
        except KafkaError as error:
            if not error.retriable:
                raise
            found = {}
        for (topic, _), own in found.items():
            if own.error == TopicAuthorizationFailedError.errno:
                raise TopicAuthorizationFailedError(topic)
        # Any other error of a partition may pass as leaders move. The watchdog sets the limit.
        if not found or any(own.error for own in found.values()):
            self._connection.find_leaders(topic for topic, _ in offsets)
            await asyncio.sleep(_RETRY_SECONDS)
        return [Reply(buffers[at], offsets[at], own) for at, own in found.items()]
