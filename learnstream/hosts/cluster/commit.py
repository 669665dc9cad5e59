"""A pending commit: a micro-batch on its way through the processor. Nothing here does I/O."""

import time
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from heapq import merge
from itertools import groupby, islice
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learnt
from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.state import load_state
from learnstream.hosts.cluster import journal
from learnstream.hosts.cluster.dead_letters import dead_letter
from learnstream.hosts.cluster.histories import counted
from learnstream.hosts.cluster.journal import (
    DeriveRecord,
    Edition,
    EditionRecord,
    Journaled,
    ParameterRecord,
    Record,
    Unusable,
    Version,
)
from learnstream.hosts.cluster.micro_batch import Control, MicroBatch, first_needed, offset_of
from learnstream.hosts.cluster.parameters import ParameterCache
from learnstream.hosts.cluster.redis.records import (
    OFFSET_BYTES,
    Audited,
    Changes,
    Commit,
    Head,
    Outbox,
    Reading,
    new_token,
)
from learnstream.hosts.cluster.redis.students import Student
from learnstream.hosts.metrics import WorkerMetrics
from learnstream.journal.courses import answer_key
from learnstream.journal.lives import Handover
from learnstream.journal.processor import Derived, Loaded, Outcome, Processor, is_accepted
from learnstream.journal.records import NO_PAST, Derivation
from learnstream.schemas.dead_letters import Origin
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.output_structs import dump_record
from learnstream.schemas.outputs import Decision, dump_output
from learnstream.schemas.topics import decision_key
from learnstream.tutoring.contents import NO_CONTENTS


class _Run(NamedTuple):
    """Records that follow one another in a partition, under one version of the parameters."""

    pending: "PendingCommit"
    edition: Edition
    version: Version
    is_new: bool
    """If not, their outputs were delivered before, and they are only being restored."""
    learnt: Learnt
    records: list[Journaled | DeriveRecord]


class PendingCommit:
    """The records of a micro-batch that come after the head, and what they change and publish."""

    def __init__(
        self, batch: MicroBatch, reading: Reading, head: Head, learnt: Learnt, letter_limit: int
    ) -> None:
        self.chunk, self.reading, self.head = batch.chunk, reading, head
        self._batch = batch.between(max(head.offset, self.chunk.start), self.chunk.end)
        self._learnt, self._version, self._letter_limit = learnt, head.version, letter_limit
        self._silent_until = max(head.silent_until, self.chunk.cursor.done)
        self.pasts = dict(reading.pasts)

        self.histories: Mapping[bytes, Sequence[Journaled]] = {}
        """The modeler gives the events of `to_derive`, unless some of a student's are lost."""
        self.named: Mapping[int, bytes] = {}
        """The modeler gives the `changes_named`."""
        self.snapshot: Sequence[bytes] = ()
        """The modeler gives the parts of `next_snapshot`."""
        self.contents = NO_CONTENTS
        """The modeler gives those of the head's edition."""
        self.reached: list[bytes] = []
        """The modeler gives the students whose answers `next_edition` changes."""
        self.awaits_audit = False
        """Whether tutors have yet to hear of a switch. Its audit then tells of derivations too."""
        self.derived: dict[bytes, Sequence[Decision]] = {}
        """For each student who was derived, and not only restored, the decisions announced."""

        self._changes = Changes(before=reading.students)
        self._owners: dict[bytes, StudentKey] = {}
        self._outbox: Outbox = defaultdict(list)
        self._events: list[EventStruct] = []
        self._outcomes: list[Outcome] = []
        self._letters: list[str] = []

    @property
    def to_derive(self) -> dict[bytes, int]:
        """For each stored student who is derived, the offset from which their events are needed."""
        firsts: dict[bytes, int] = {}
        for one in self._batch.controls:
            if not isinstance(one, DeriveRecord) or one.student not in self.reading.students:
                continue
            if (first := first_needed(one, self.reading)) is not None:
                firsts[one.student] = min(first, firsts.get(one.student, first))
        return firsts

    @property
    def changes_named(self) -> list[int]:
        """The offsets of the changes that its parameter records name, if those are next."""
        version, offsets = self._version, []
        for one in self._batch.controls:
            if isinstance(one, ParameterRecord) and one.follows(self.head.switch, version):
                version = one.version
                if isinstance(one.change, int):
                    offsets.append(one.change)
        return offsets

    @property
    def skills_to_read(self) -> dict[bytes, set[str] | None]:
        """For each stored student, the skills that their events name; None (all) if derived."""
        stored, named = self.reading.students, defaultdict[bytes, set[str]](set)
        for item in self._batch.events:
            if item.event.type in ("response", "resume", "result") and item.student in stored:
                event = self.contents.tagged(item.event)
                timeline, names = stored[item.student].state.timeline, getattr(event, "skills", ())
                if tested := self.contents.of(event.course).tested_skills:
                    names = (*names, *tested)
                named[item.student].update(
                    map(timeline.renamed.get, names, names) if timeline else names
                )
        heirs = stored.keys() & {one.student for one in self._handovers}
        whole = dict.fromkeys(self.to_derive.keys() | heirs)
        return {key: own for key, own in named.items() if own} | whole

    @property
    def _handovers(self) -> list[DeriveRecord]:
        return [
            one
            for one in self._batch.controls
            if isinstance(one, DeriveRecord)
            and one.lives is not None
            and (one.number or one.switch_id == self.head.switch.id)
        ]

    @property
    def next_snapshot(self) -> tuple[int, ...]:
        for one in self._batch.controls:
            if isinstance(one, ParameterRecord) and not one.version.changes:
                return one.version.snapshot if one.follows(self.head.switch, self._version) else ()
        return ()

    @property
    def next_edition(self) -> Edition:
        edition = self.head.edition
        for one in self._batch.controls:
            if isinstance(one, EditionRecord) and one.edition.number > edition.number:
                edition = one.edition
        return edition

    def runs(self, parameters: ParameterCache) -> Iterator[_Run]:
        """The records for the processor. Parameter records take effect as they are reached."""
        found = self._batch.in_order()
        first_new = bisect_left(found, self._silent_until, key=offset_of)
        yield from self._runs(found[:first_new], False, parameters)
        yield from self._runs(found[first_new:], True, parameters)

    def _runs(
        self, in_order: Sequence[Journaled | Control], is_new: bool, parameters: ParameterCache
    ) -> Iterator[_Run]:
        for kind, records in groupby(in_order, type):
            if kind is Journaled or kind is DeriveRecord:
                yield _Run(self, self.head.edition, self._version, is_new, self._learnt, [*records])  # type: ignore[list-item]
                continue
            for found in records:
                if isinstance(found, ParameterRecord):
                    self._learn(found, parameters)
                elif isinstance(found, Unusable):
                    self._index(found.record)
                    if is_new:
                        self._refuse(found.record, "invalid", str(found.error))

    def order(self, found: DeriveRecord, engine: Engine) -> Derivation | Handover:
        student, stored = found.student, self.reading.students.get(found.student)
        key = stored.key if stored else None
        if found.lives is not None:
            lives = found.lives if found.switch_id == self.head.switch.id else {}
            return Handover(student, found.number, key, lives, found.is_foreign)
        if self._outlived_erasure(found):
            return Derivation(student, 0, None, None)
        if (first := first_needed(found, self.reading)) is None:
            return Derivation(student, found.number, None, None)
        own = [one for one in self._events_by_student[student] if one.offset < found.offset]
        own = counted(own, self.pasts, {one.name for one in own if one.name in self.reading.seen})
        if own and not key and engine.serves(own[0].event.course):
            key = own[0].event.course, own[0].event.student_id
        if (applied := self.histories.get(student) if stored else ()) is None:
            return Derivation(student, found.number, key, None)
        history = [one.arrival for one in (*applied, *own) if one.offset >= first]
        start = found.head_start if first else None
        state = load_state(zlib.decompress(start.state)) if start else None
        return Derivation(student, found.number, key, history, state)

    @cached_property
    def _events_by_student(self) -> Mapping[bytes, list[Journaled]]:
        events = defaultdict(list)
        for one in self._batch.events:
            events[one.student].append(one)
        return events

    def _outlived_erasure(self, found: DeriveRecord) -> bool:
        """Whether its student was erased between the reading of their history and this record."""
        until = found.head_start.until if found.head_start else found.offset
        erasures = self.pasts.get(found.student, NO_PAST).erasures
        return any(until <= erasure.offset < found.offset for erasure in erasures)

    def take(self, run: _Run, outcomes: Iterator[Outcome]) -> None:
        """Note the outcome of each of the run's records, which are all of one kind."""
        own = [*islice(outcomes, len(run.records))]
        records: Sequence[Any] = run.records
        if isinstance(records[0], DeriveRecord):
            for order, outcome in zip(records, own, strict=True):
                self._take_derived(order, outcome, run.is_new)
        else:
            self._take_events(records, own, run.is_new)

    def _take_events(
        self, records: Sequence[Journaled], outcomes: Sequence[Outcome], is_new: bool
    ) -> None:
        seen, predictions = self._changes.seen, self._outbox["predictions"]
        answered, owners = self._changes.answered, self._owners
        for item, outcome in zip(records, outcomes, strict=True):
            event, student = item.event, item.student
            if type(outcome) is Applied:
                if is_new:
                    predictions.append((student, dump_record(outcome.record)))
                    if outcome.decisions:
                        self._announce(outcome.decisions)
            else:
                if is_new:
                    self._turn_away(item.record, outcome)
                if not is_accepted(outcome):
                    if outcome != "erased":
                        self._index(item.record)
                    if isinstance(outcome, Refused) and outcome.kind == "unknown_course":
                        self._changes.unserved.add(event.course)
                    continue
            if event.type != "action" and (key := answer_key(event)) is not None:
                answered[student] = answered.get(student, b"") + key.to_bytes(4)
            seen.append(item.name + item.content + item.offset.to_bytes(OFFSET_BYTES))
            if student not in owners:
                owners[student] = event.course, event.student_id
        if is_new:
            self._events += [item.event for item in records]
            self._outcomes += outcomes

    def _take_derived(self, order: DeriveRecord, outcome: Outcome, is_new: bool) -> None:
        self._index(order.record)
        if self._outlived_erasure(order):
            outcome = "erased"
        elif order.lives is None and outcome is not None:
            self._changes.settled.append(order.student)
        if is_new and isinstance(outcome, Derived):
            self._announce(news := () if self.awaits_audit else outcome.decisions)
            if order.lives is None:
                self.derived[order.student] = [*self.derived.get(order.student, ()), *news]
        elif is_new:
            self._turn_away(order.record, outcome)

    def _turn_away(self, record: Record, outcome: Outcome) -> None:
        if isinstance(outcome, Refused):
            self._refuse(record, outcome.kind, outcome.cause)
        elif outcome == "erased":  # Its writer could not know of the erasure.
            self._outbox["journal"].append((record.key, None))

    def finish(self, processor: Processor, audited: Audited) -> Commit:
        """The commit, once every run was taken."""
        changes, stored, states = self._changes, self.reading.students, processor.changed()
        heirs = {one.student for one in self._handovers} & stored.keys()
        for order in self._batch.controls:
            if isinstance(order, DeriveRecord):
                student, past = order.student, processor.pasts.get(order.student, NO_PAST)
                if student in heirs or past != self.pasts.get(student, NO_PAST):
                    self.pasts[student], changes.derivations[student] = past, past.derivations
                    if student in stored:
                        self._owners[student] = stored[student].key
        for student, key in self._owners.items():
            if state := states.get(key):
                before = None if student in changes.derivations else stored.get(student)
                changes.students[student] = (
                    Student(key, state, before.packed, before.places)
                    if before
                    else Student(key, state)
                )
        changes.reached, records = self.reached, self.chunk.records
        head = replace(
            self.head,
            token=new_token(),
            offset=self.chunk.end,
            fingerprint=journal.fingerprint(records[-1]) if records else None,
            silent_until=self._silent_until,
            audited=audited,
            version=self._version,
            edition=self.next_edition,
        )
        return Commit(self.chunk.partition, self.head.token, head, self._outbox, changes)

    def count(self, engine: Engine, metrics: WorkerMetrics) -> None:
        """Add to the metrics, once the outputs are delivered."""
        metrics.observe(engine, self._events, self._outcomes)
        if self._events:
            metrics.latency.observe(max(time.time() - self.chunk.records[0].timestamp / 1000, 0))
        if shut_out := self._outbox.get("journal"):
            metrics.erased_events.inc(len(shut_out))
        for decisions in self.derived.values():
            metrics.observe_derivation(decisions)
        for kind in self._letters:
            metrics.dead_letters[kind].inc()

    def _learn(self, found: ParameterRecord, parameters: ParameterCache) -> None:
        if not found.follows(self.head.switch, self._version):
            return
        if found.version.changes:
            change = self.named[found.change] if isinstance(found.change, int) else found.change
            self._learnt = parameters.changed(self._learnt, found.version, [change])
            self._changes.parameters.append(change)
        else:
            self._learnt = parameters.changed(None, found.version, self.snapshot)
            self._changes.parameters, self._changes.replaced = [*self.snapshot], self.head.version
        self._version = found.version

    def _index(self, record: Record) -> None:
        """Note a record that is no accepted event, so that an erasure finds it."""
        student = journal.student_of(record)
        erasures = self.pasts.get(student, NO_PAST).erasures
        if len(student) == journal.STUDENT_KEY_LENGTH and all(
            erasure.offset < record.offset for erasure in erasures
        ):
            self._changes.others.setdefault(student, []).append(record.offset)

    def _announce(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            key = decision_key(decision.course, decision.student_id, decision.skill)
            self._outbox["decisions"].append((key, dump_output(decision)))

    def _refuse(self, record: Record, kind: str, cause: str) -> None:
        cursor, key = self.chunk.cursor, journal.student_of(record)
        origin = Origin(topic=cursor.topic, partition=cursor.partition, offset=record.offset)
        value = journal.body_of(record, journal.EVENT)
        letter = dead_letter(kind, cause, origin, key, value, self._letter_limit)
        self._outbox["dead_letters"].append((key, letter))
        self._letters.append(kind)


def process(
    engine: Engine, parameters: ParameterCache, commits: Sequence[PendingCommit]
) -> tuple[Processor, list[bytes]]:
    """Run the records of several partitions, and give the evidence of those that are new.

    The partitions that are at one edition and one version share an engine step.
    """
    readings = [one.reading for one in commits]
    loaded = Loaded(
        {one.key: one.state for reading in readings for one in reading.students.values()},
        {student: past for reading in readings for student, past in reading.pasts.items()},
        {name: content for reading in readings for name, content in reading.seen.items()},
        commits[0].head.switch.number,
    )
    processor, stage = Processor(engine, loaded), attrgetter("edition", "version", "is_new")
    evidence: list[bytes] = []
    # A partition's stages only rise, so merging by them keeps each partition's order.
    runs = merge(*(one.runs(parameters) for one in commits), key=stage)
    for (*_, is_new), group in groupby(runs, stage):
        together = [*group]
        records = [
            one if isinstance(one, Journaled) else run.pending.order(one, engine)
            for run in together
            for one in run.records
        ]
        processor.contents = together[0].pending.contents
        processor.teaches = not any(map(_is_taught, together))
        outcomes = iter(processor.run(records, together[0].learnt))
        for run in together:
            run.pending.take(run, outcomes)
        pieces = processor.take_evidence()
        # A step's evidence is all one, so others' answers in a step with taught ones are lost too.
        if is_new and processor.teaches:
            evidence += pieces
    return processor, evidence


def _is_taught(run: _Run) -> bool:
    return journal.TAUGHT in b"".join([one.record.key or b"" for one in run.records])
