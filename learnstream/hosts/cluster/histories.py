"""Reading students out of the journal: one by the index in Redis, or everyone by a scan."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence

from pydantic_core import to_json

from learnstream.engine.history import Arrival
from learnstream.hosts.cluster import journal, journal_checks
from learnstream.hosts.cluster.journal import (
    DeriveRecord,
    ErasureRecord,
    Found,
    Journaled,
    Record,
    Switch,
    Unusable,
)
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.redis.records import Head
from learnstream.hosts.cluster.redis.store import Store
from learnstream.journal.records import NO_PAST, Past
from learnstream.schemas.topics import student_key

_STUDENTS_AT_ONCE = 64

OfStudent = Journaled | DeriveRecord | Unusable


class Trace:
    """What the journal holds of one student."""

    def __init__(self, past: Past = NO_PAST) -> None:
        self.past = past
        self.records: dict[bytes | None, OfStudent] = {}
        """By key, those that have no tombstone, apart from erasure marks."""
        self.marks: list[ErasureRecord] = []
        """Those that were read from the journal. `past` also has any that Redis knew of."""

    def note(self, record: Record) -> None:
        found = journal.read_record(record)
        if isinstance(found, ErasureRecord | DeriveRecord):
            self.past = self.past.merged(found.past)
        if isinstance(found, ErasureRecord):
            self.marks.append(found)
        elif found is None:
            self.records.pop(record.key, None)
        elif isinstance(found, OfStudent):
            self.records[record.key] = found

    @property
    def events(self) -> list[Journaled]:
        return [found for found in self.records.values() if isinstance(found, Journaled)]


class Tracer:
    """Gathers the traces of some students of one partition."""

    def __init__(self, kafka: KafkaClient, partition: int, students: Iterable[bytes]) -> None:
        self._kafka, self._partition, self._next = kafka, partition, 0
        self.place = (kafka.topics.journal, partition)
        self.traces = {student: Trace() for student in students}
        self.is_trimmed = False
        """Whether `read_at` found that the students may have lost records."""

    def skip_by_index(self, store: Store) -> list[int]:
        """Go as far as Redis has applied the partition, and give the students' offsets so far."""
        head, indexed = store.index(self._partition, [*self.traces])
        if not head:
            return []
        journal_checks.check_identity(self._kafka, head)
        self._next = head.offset
        self.traces = {key: Trace(own.past) for key, own in zip(self.traces, indexed, strict=True)}
        return [offset for own in indexed for offset in (*own.applied, *own.others)]

    async def read_at(self, offsets: Sequence[int]) -> None:
        """Read those of the skipped records that a trimmed journal still has."""
        start = (await self._kafka.starts([self.place]))[self.place]
        self.is_trimmed = start > min(offsets, default=self._next)
        async for records in self._kafka.read_at(self.place, [at for at in offsets if at >= start]):
            self._note(records)

    async def read_on(self, end: int | None = None) -> None:
        """Read every record that is left, by default to the present end."""
        start = self._next or (await self._kafka.starts([self.place]))[self.place]
        async for records in self._kafka.read(self.place, start, end):
            self._next = records[-1].offset + 1
            self._note(records)

    def _note(self, records: Iterable[Record]) -> None:
        for record in records:
            if trace := self.traces.get(journal.student_of(record)):
                trace.note(record)


def by_partition(
    kafka: KafkaClient, students: Iterable[bytes], at_once: int = _STUDENTS_AT_ONCE
) -> Iterator[tuple[int, list[bytes]]]:
    """The students of each partition, a few at a time."""
    members: defaultdict[int, list[bytes]] = defaultdict(list)
    for student in dict.fromkeys(students):
        members[journal.partition_of(student, kafka.journal.partitions)].append(student)
    for partition, own in members.items():
        for start in range(0, len(own), at_once):
            yield partition, own[start : start + at_once]


async def trace(
    kafka: KafkaClient, store: Store, partition: int, students: Iterable[bytes]
) -> Tracer:
    """The students' traces to the journal's end, at a cost that follows their own records."""
    tracer = Tracer(kafka, partition, students)
    await tracer.read_at(tracer.skip_by_index(store))
    await tracer.read_on()
    return tracer


async def pasts_of(
    kafka: KafkaClient, store: Store, students: Iterable[bytes]
) -> AsyncIterator[tuple[bytes, Past]]:
    """Each student's past to the journal's end. It reads only what Redis has yet to apply."""
    for partition, own in by_partition(kafka, students):
        tracer = Tracer(kafka, partition, own)
        tracer.skip_by_index(store)
        await tracer.read_on()
        for student, found in tracer.traces.items():
            yield student, found.past


async def student_history(kafka: KafkaClient, store: Store, student: bytes) -> list[Arrival]:
    """One student's events in journal order, without repeated ids and what erasures shut out."""
    partition = journal.partition_of(student, kafka.journal.partitions)
    tracer = await trace(kafka, store, partition, [student])
    if tracer.is_trimmed:
        raise journal_checks.lost_journal(kafka, "was trimmed, and lacks events of this student")
    own = tracer.traces[student]
    return [one.arrival for one in counted(own.events, {student: own.past}, set())]


async def courses_of(kafka: KafkaClient, store: Store, student_id: str) -> set[str]:
    """The courses in which the journal has events of this id."""

    def indexed(heads: dict[int, Head]) -> tuple[set[str], dict[int, int]]:
        heads = {at: head for at, head in heads.items() if head.has_index}
        keys = {student_key(course, student_id): course for course in store.courses(heads)}
        courses = set()
        for partition, students in by_partition(kafka, keys):
            for student, own in zip(students, store.index(partition, students)[1], strict=False):
                if own.applied or own.others:
                    courses.add(keys[student])
        # An erasure that was cut short leaves events that the index no longer has.
        return courses, {at: head.offset for at, head in heads.items()} if courses else {}

    courses, applied = store.under_heads(indexed)
    written = b'"student_id":' + to_json(student_id)
    for place, start in (await kafka.starts(kafka.places(kafka.topics.journal))).items():
        async for records in kafka.read(place, max(start, applied.get(place[1], 0))):
            for found in (
                journal.read_record(one) for one in records if written in (one.value or b"")
            ):
                if isinstance(found, Journaled) and found.event.student_id == student_id:
                    courses.add(found.event.course)
    return courses


async def export_events(kafka: KafkaClient) -> AsyncIterator[list[Arrival]]:
    """Everyone's events, each student's in journal order, as `student_history` gives them.

    A trimmed journal raises, after all that is left of it was given.
    """
    for partition in range(kafka.journal.partitions):
        async for arrivals in partition_events(kafka, partition):
            yield arrivals
    await journal_checks.check_untrimmed(kafka)


async def partition_events(kafka: KafkaClient, partition: int) -> AsyncIterator[list[Arrival]]:
    """The same for one partition."""
    place = (kafka.topics.journal, partition)
    start, end = (await kafka.starts([place]))[place], (await kafka.ends([place]))[place]
    erased = await read_pasts(kafka, partition, (journal.ERASURE,), start, end)
    seen: set[bytes] = set()
    async for records in kafka.read(place, start, end):
        events = [one for one in map(journal.read_record, records) if isinstance(one, Journaled)]
        yield [one.arrival for one in counted(events, erased, seen)]


async def read_pasts(
    kafka: KafkaClient,
    partition: int,
    kinds: tuple[bytes, ...],
    start: int = 0,
    end: int | None = None,
) -> dict[bytes, Past]:
    """The past that records of these kinds give each student who has any."""
    pasts: dict[bytes, Past] = {}
    async for found in scan(kafka, partition, kinds, start, end):
        if isinstance(found, ErasureRecord | DeriveRecord):
            pasts[found.student] = pasts.get(found.student, NO_PAST).merged(found.past)
        elif isinstance(found, Journaled):
            pasts.setdefault(found.student, NO_PAST)
    return pasts


async def starting_pasts(kafka: KafkaClient, partition: int, switch: Switch) -> dict[bytes, Past]:
    """The pasts with which a partition is applied from its start.

    They hold every erasure, so nobody reappears. Of a student's derivations from before the
    switch, they leave only the last to do.
    """
    pasts: dict[bytes, Past] = {}
    begun_at = switch.begun_at[partition] if switch.begun_at else 0
    async for found in scan(kafka, partition, (journal.ERASURE, journal.DERIVATION)):
        if isinstance(found, ErasureRecord):
            past = found.past
        elif isinstance(found, DeriveRecord) and found.offset < begun_at and found.number > 1:
            past = Past((), found.number - 1)
        else:
            continue
        pasts[found.student] = pasts.get(found.student, NO_PAST).merged(past)
    return pasts


async def scan(
    kafka: KafkaClient,
    partition: int,
    kinds: tuple[bytes, ...],
    start: int = 0,
    end: int | None = None,
) -> AsyncIterator[Found | None]:
    """A partition's records of these kinds. It raises if the journal was trimmed past `start`."""
    place = (kafka.topics.journal, partition)
    journal_checks.check_start(kafka, partition, (await kafka.starts([place]))[place], start)
    async for records in kafka.read(place, start, end):
        for record in records:
            if record.value and record.value.startswith(kinds):
                yield journal.read_record(record)


def counted(
    events: Sequence[Journaled], pasts: dict[bytes, Past], seen: set[bytes]
) -> list[Journaled]:
    """The events, less repeated ids and what erasures shut out."""
    counting = []
    for found in events:
        if found.name not in seen and not pasts.get(found.student, NO_PAST).shuts_out(found):
            seen.add(found.name)
            counting.append(found)
    return counting
