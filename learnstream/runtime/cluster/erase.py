"""Removing a student from Redis, the journal and the decisions topic. No worker need be running."""

import time
from collections.abc import Iterable

from learnstream.runtime.cluster import journal
from learnstream.runtime.cluster.kafka.log import Log, Place
from learnstream.runtime.cluster.redis.store import Store, Wanted
from learnstream.runtime.cluster.switching import find_switch
from learnstream.runtime.erasure import Erasure, courses_in
from learnstream.schemas.topics import student_key

_PROMPT_SECONDS = 90 * 24 * 3600  # Outlasts a summer in which no worker runs.


async def courses_of(log: Log, student_id: str) -> set[str]:
    """The courses in which the journal has events of this student."""
    courses: set[str] = set()
    places = [(log.topics.journal, partition) for partition in range(log.journal.partitions)]
    for place, start in (await log.starts(places)).items():
        async for records in log.read(place, start):
            courses |= courses_in((journal.event_json(one) or b"" for one in records), student_id)
    return courses


async def erase(log: Log, store: Store, courses: Iterable[str], student_id: str) -> dict[str, int]:
    """How many journal records were removed in each course. If it is cut short, run it again."""
    # This refuses a journal with added partitions, where the mark could miss the student.
    await find_switch(log, store)
    return {course: await _erase(log, store, student_key(course, student_id)) for course in courses}


async def _erase(log: Log, store: Store, student: bytes) -> int:
    partition = journal.partition_of(student, log.journal.partitions)
    place = (log.topics.journal, partition)

    # 1. The mark: from here on every reader of the journal shuts the student out.
    trace = _Trace(log, place, student)
    await trace.read()
    mark_entry = journal.erasure_entry(student, max(time.time(), trace.latest))
    await trace.read(end=(await log.send({place: [mark_entry]}))[place])

    # 2. Redis: the served space, one that a rebuild is filling, leftovers, and the outbox.
    for mark in trace.marks:
        store.shadow().erase(partition, student, mark)
        store.erase(partition, student, mark)
    store.sweep()
    _clear_outbox(store, partition, student)

    # 3. Tombstones. A decision that a worker publishes after these is undone by its audit.
    for own in log.places(log.topics.decisions):
        decided = _Trace(log, own, student)
        await decided.read()
        await log.send({own: [(key, None) for key in decided.keys]})
    await log.send({place: [(key, None) for key in trace.keys]})
    return len(trace.keys)


async def prompt_compaction(log: Log, store: Store, partition: int) -> None:
    """Append to a partition that had an erasure lately, in case nothing else does.

    Kafka never compacts a partition's newest segment, and starts another only on an append.
    """
    if store.last_erased_at(partition) > time.time() - _PROMPT_SECONDS:
        topics = (log.topics.journal, log.topics.decisions)
        await log.send({(topic, partition): [(b"compact", None)] for topic in topics})


class _Trace:
    """What one partition holds of a student."""

    def __init__(self, log: Log, place: Place, student: bytes) -> None:
        self._log, self._place, self._student, self._next = log, place, student, 0
        self.keys: set[bytes | None] = set()
        """Of the records that have no tombstone yet, apart from `marks`."""
        self.marks: list[Erasure] = []
        self.latest = 0.0
        """The latest date among them. A game's fast clock must not let its events back in."""

    async def read(self, end: int | None = None) -> None:
        """Read on, by default to the present end."""
        start = max(self._next, (await self._log.starts([self._place]))[self._place])
        async for records in self._log.read(self._place, start, end):
            self._next = records[-1].offset + 1
            for record in records:
                if journal.student_of(record) == self._student:
                    self._note(record)

    def _note(self, record: journal.Record) -> None:
        found = journal.read_record(record)
        if found is None:
            self.keys.discard(record.key)
        elif isinstance(found, Erasure):
            self.marks.append(found)
            self.latest = max(self.latest, found.at)
        else:
            self.keys.add(record.key)
            if isinstance(found, journal.Journaled) and found.event.timestamp:
                self.latest = max(self.latest, found.event.timestamp.timestamp())


def _clear_outbox(store: Store, partition: int, student: bytes) -> None:
    """If this loses to another writer, that one has replaced the outbox."""
    reading = store.read({partition: Wanted(published="")})[partition]
    if reading.head and reading.outbox:
        others = {
            role: [
                (key, value)
                for key, value in entries
                if not (value and key and key.startswith(student))
            ]
            for role, entries in reading.outbox.items()
        }
        store.rewrite(partition, reading.head, others)
