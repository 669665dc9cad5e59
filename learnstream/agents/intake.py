"""Intake: input records in any live format become events in their student's journal partition."""

from collections import defaultdict
from collections.abc import Sequence

from learnstream.formats.live import RecentOwners, Rules, VoidError, parse_record
from learnstream.runtime.cluster import journal
from learnstream.runtime.cluster.dead_letters import dead_letter
from learnstream.runtime.cluster.journal import Entry, Record
from learnstream.runtime.cluster.kafka.batches import Oversized
from learnstream.runtime.cluster.kafka.chunks import Chunk
from learnstream.runtime.cluster.kafka.log import Log, Parcels, Place
from learnstream.runtime.metrics import WorkerMetrics
from learnstream.schemas.canonical import Canonical, canonical_json, canonicalise
from learnstream.schemas.dead_letters import Origin
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.schemas.topics import student_key


class Intake:
    """Validates input records and appends their events to the journal.

    After a crash some events are appended again. The modeler knows them by their ids.
    """

    def __init__(self, log: Log, rules: Rules, partitions: int, metrics: WorkerMetrics) -> None:
        self._log, self._rules, self._partitions, self._metrics = log, rules, partitions, metrics
        self._suffixes = journal.unique_suffixes()
        self._owners = RecentOwners()
        self._adds_nothing = rules.course == DEFAULT_COURSE and not rules.item_skills

    async def take(self, chunks: Sequence[Chunk]) -> None:
        """An input offset counts as done only once its events or its dead letter are stored."""
        parcels: defaultdict[Place, list[Entry]] = defaultdict(list)
        for chunk in chunks:
            self._sort(chunk, parcels)
        await self.append(parcels)
        for chunk in chunks:
            chunk.cursor.done = chunk.end
        self._metrics.intake_records.inc(sum(len(chunk.records) for chunk in chunks))

    async def append(self, parcels: Parcels) -> None:
        await self._log.send(parcels)

    def _sort(self, chunk: Chunk, parcels: defaultdict[Place, list[Entry]]) -> None:
        topic, partitions, suffixes = self._log.topics.journal, self._partitions, self._suffixes
        for record in chunk.records:
            plain = self._adds_nothing and canonicalise(record.value or b"")
            for course, student_id, json in (
                (plain,) if plain else self._read(chunk, record, parcels)
            ):
                student = student_key(course, student_id)
                place = (topic, journal.partition_of(student, partitions))
                parcels[place].append((student + next(suffixes), journal.EVENT + json))

    def _read(
        self, chunk: Chunk, record: Record, parcels: defaultdict[Place, list[Entry]]
    ) -> list[Canonical]:
        """The record's usable events with their JSON. The rest of it becomes a dead letter."""
        origin = f"{chunk.cursor.topic_id} {chunk.partition} {record.offset}"
        events: list[Canonical] = []
        faults: list[InputError] = []
        read = (
            [record.fault]
            if isinstance(record, Oversized)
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
                events.append(Canonical(event.course, event.student_id, canonical_json(event)))
            except InputError as error:
                faults.append(error)
        if faults:
            place = (self._log.topics.dead_letters, chunk.partition)
            parcels[place].append((None, self._letter(chunk, record, faults)))
        return events

    def _letter(self, chunk: Chunk, record: Record, faults: list[InputError]) -> bytes:
        """One letter a record: one for each bad member of a list would repeat all its bytes."""
        kind = "voided" if all(isinstance(fault, VoidError) for fault in faults) else "invalid"
        self._metrics.dead_letters[kind].inc()
        origin = Origin(topic=chunk.cursor.topic, partition=chunk.partition, offset=record.offset)
        cause = "; ".join(dict.fromkeys(map(str, faults)))
        return dead_letter(kind, cause, origin, record.key, record.value, self._log.letter_limit)
