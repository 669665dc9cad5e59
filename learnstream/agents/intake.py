"""Intake: input records in any live format become events in their student's journal partition."""

from collections import defaultdict
from collections.abc import Sequence

from learnstream.formats.live import RecentOwners, Rules, VoidError, parse_record
from learnstream.hosts.cluster import journal
from learnstream.hosts.cluster.dead_letters import dead_letter
from learnstream.hosts.cluster.journal import Entry, Record
from learnstream.hosts.cluster.kafka.batches import Unreadable
from learnstream.hosts.cluster.kafka.chunks import Chunk
from learnstream.hosts.cluster.kafka.client import KafkaClient, Place
from learnstream.hosts.metrics import WorkerMetrics
from learnstream.schemas.canonical import Canonical, as_struct, canonical_json, canonicalise
from learnstream.schemas.dead_letters import Origin
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import DEFAULT_COURSE, within_limit
from learnstream.schemas.topics import student_key
from learnstream.tutoring.contents import Contents

Outgoing = defaultdict[Place, list[Entry]]


class Intake:
    """Validates input records and appends their events to the journal.

    After a crash some events are appended again. The modeler knows them by their ids.
    """

    def __init__(
        self, kafka: KafkaClient, rules: Rules, partitions: int, metrics: WorkerMetrics
    ) -> None:
        self._kafka, self._rules, self._partitions, self._metrics = (
            kafka,
            rules,
            partitions,
            metrics,
        )
        self._suffixes = journal.unique_suffixes()
        self._owners = RecentOwners()

    async def take(self, chunks: Sequence[Chunk]) -> None:
        """An input offset counts as done only once its events or its dead letter are stored."""
        outgoing: Outgoing = defaultdict(list)
        for chunk in chunks:
            self._sort(chunk, outgoing)
        await self.append(outgoing)
        for chunk in chunks:
            chunk.cursor.done = chunk.end
        self._metrics.intake_records.inc(sum(len(chunk.records) for chunk in chunks))

    def follow(self, contents: Contents) -> None:
        """A Caliper grade is read by whether the course lists its item."""
        self._rules = self._rules._replace(contents=contents)

    async def append(self, outgoing: Outgoing) -> None:
        await self._kafka.send(outgoing)

    def _sort(self, chunk: Chunk, outgoing: Outgoing) -> None:
        """Put each of the chunk's events with those for its student's partition."""
        suffixes, partitions, topic = self._suffixes, self._partitions, self._kafka.topics.journal
        # Only the full parser can tell an event that names the default course from one with none.
        unsure = None if self._rules.course == DEFAULT_COURSE else DEFAULT_COURSE
        for record in chunk.records:
            native = canonicalise(record.value or b"")
            events = (
                [native] if native and native[0] != unsure else self._read(chunk, record, outgoing)
            )
            for course, student_id, json in events:
                student = student_key(course, student_id)
                own = outgoing[topic, journal.partition_of(student, partitions)]
                own.append((student + next(suffixes), journal.EVENT + json))

    def _read(self, chunk: Chunk, record: Record, outgoing: Outgoing) -> list[Canonical]:
        """The record's usable events with their JSON. The rest of it becomes a dead letter."""
        origin = f"{chunk.cursor.topic_id} {chunk.partition} {record.offset}"
        events: list[Canonical] = []
        faults: list[InputError] = []
        read = (
            [record.fault]
            if isinstance(record, Unreadable)
            else parse_record(record.value or b"", self._rules, origin)
        )
        for event in read:
            if isinstance(event, VoidError):
                if (owner := self._owners.of_target(event.void)) is None:
                    faults.append(event)
                event = event.void_for(owner)
            elif isinstance(event, InputError):
                faults.append(event)
                continue
            self._owners.add(event)
            try:
                json = within_limit(canonical_json(as_struct(event)))
                events.append((event.course, event.student_id, json))
            except InputError as error:
                faults.append(error)
        if faults:
            place = (self._kafka.topics.dead_letters, chunk.partition)
            outgoing[place].append((None, self._letter(chunk, record, faults)))
        return events

    def _letter(self, chunk: Chunk, record: Record, faults: list[InputError]) -> bytes:
        """One letter a record: one for each bad member of a list would repeat all its bytes."""
        kind = "voided" if all(isinstance(fault, VoidError) for fault in faults) else "invalid"
        self._metrics.dead_letters[kind].inc()
        origin = Origin(topic=chunk.cursor.topic, partition=chunk.partition, offset=record.offset)
        cause = "; ".join(dict.fromkeys(map(str, faults)))
        return dead_letter(kind, cause, origin, record.key, record.value, self._kafka.letter_limit)
