"""Drafts: a portion of the journal worked out into a commit. Nothing here does I/O."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.engine.history import Arrival, derive
from learnstream.engine.learning import Learnt
from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.state import StudentState
from learnstream.hosts.cluster import journal
from learnstream.hosts.cluster.journal import (
    DeriveRecord,
    Journaled,
    ParameterRecord,
    Record,
    Unusable,
    Version,
)
from learnstream.hosts.cluster.outputs import Outputs
from learnstream.hosts.cluster.parameters import ParameterCache
from learnstream.hosts.cluster.portions import Control, Portion, offset_of
from learnstream.hosts.cluster.redis.records import (
    NO_PAST,
    OFFSET_BYTES,
    Audited,
    Changes,
    Commit,
    Head,
    Reading,
    new_token,
)
from learnstream.hosts.cluster.redis.students import Student
from learnstream.hosts.erasure import survives
from learnstream.journal.processor import step_once
from learnstream.schemas.identity import StudentKey

States = dict[StudentKey, StudentState]

_TRIMMED = (
    "the journal was trimmed and lacks events of this student, "
    "so a late event or a correction of theirs does not count"
)


class Draft:
    """The records of a portion that come after the head, applied one run of events at a time."""

    def __init__(
        self, portion: Portion, reading: Reading, head: Head, learnt: Learnt, letter_limit: int
    ) -> None:
        self._given = portion, reading, head, learnt, letter_limit
        self.chunk, self.reading, self.head = portion.chunk, reading, head
        self.learnt, self.version, self.pasts = learnt, head.version, dict(reading.pasts)
        self._silent_until = max(head.silent_until, self.chunk.cursor.done)
        self._changes = Changes(before=reading.students, may_repeat=reading.is_presumed)
        self.outputs = Outputs(self.chunk, letter_limit)
        self._new: dict[bytes, StudentKey] = {}

        self.histories: Mapping[bytes, Sequence[Arrival]] = {}
        """The modeler gives those of `to_derive` that the journal still has whole."""
        self.snapshot: Sequence[bytes] = ()
        """The modeler gives the parts of `next_snapshot`."""
        self.awaits_audit = False
        """Whether tutors have yet to hear of a switch. Its audit then tells of derivations too."""

        unapplied = portion.between(max(head.offset, self.chunk.start), self.chunk.end)
        self._controls, self._events, self._next = deque(unapplied.controls), unapplied.events, 0
        if any(past.erasures for past in self.pasts.values()):
            self._events = [*filter(self._survives, self._events)]

    def anew(self) -> "Draft":
        """The same draft, with its histories and snapshot, before any run was taken."""
        draft = Draft(*self._given)
        draft.histories, draft.snapshot = self.histories, self.snapshot
        return draft

    @property
    def to_derive(self) -> set[bytes]:
        orders = (one for one in self._controls if isinstance(one, DeriveRecord))
        return {one.student for one in orders if self._counts(one)} & self.reading.students.keys()

    @property
    def skills_to_read(self) -> dict[bytes, set[str] | None]:
        """For each stored student, the skills that their events name; None (all) if derived."""
        stored, named = self.reading.students, defaultdict[bytes, set[str]](set)
        for item in self._events:
            event = item.event
            if (event.type == "response" or event.type == "resume") and item.student in stored:
                timeline, names = stored[item.student].state.timeline, event.skills
                named[item.student].update(
                    map(timeline.renamed.get, names, names) if timeline else names
                )
        return {key: own for key, own in named.items() if own} | dict.fromkeys(self.to_derive)

    @property
    def next_snapshot(self) -> tuple[int, ...]:
        for one in self._controls:
            if isinstance(one, ParameterRecord) and not one.version.changes:
                return one.version.snapshot if one.follows(self.head.switch, self.version) else ()
        return ()

    def next_run(
        self, engine: Engine, parameters: ParameterCache, states: States
    ) -> Sequence[Journaled]:
        """Obey the controls before the next event, and give the events up to the next control."""
        events, controls, start = self._events, self._controls, self._next
        while controls and (
            start == len(events) or offset_of(controls[0]) < offset_of(events[start])
        ):
            found = controls.popleft()
            if isinstance(found, ParameterRecord):
                self._learn(found, parameters)
            elif isinstance(found, DeriveRecord):
                self._derive(found, engine, states)
            elif isinstance(found, Unusable):
                self._index(found.record)
                if not self.is_silent(found):
                    self.outputs.refuse(found.record, "invalid", str(found.error))
        end = offset_of(controls[0]) if controls else self.chunk.end
        if start < len(events) and self.is_silent(events[start]):
            end = min(end, self._silent_until)
        self._next = bisect_left(events, end, start, key=offset_of)
        run, stored = events[start : self._next], self.reading.students
        for item in run:
            if item.student not in stored and item.student not in self._new:
                key = self._new[item.student] = item.event.course, item.event.student_id
                past = self.pasts.get(item.student, NO_PAST)
                states[key] = StudentState(past.generation(self.head.switch))
        return run

    def is_silent(self, found: Journaled | Control) -> bool:
        """Whether the record's outputs were delivered before, so that it is only being restored."""
        return found.record.offset < self._silent_until

    def take(
        self,
        run: Sequence[Journaled],
        outcomes: Sequence[Applied | Refused | None],
        newly_seen: dict[bytes, bytes],
    ) -> None:
        """Note what the engine made of a run. The run's ids are taken out of `newly_seen`."""
        seen = self._changes.seen
        for item, outcome in zip(run, outcomes, strict=True):
            if content := newly_seen.pop(item.name, None):
                seen.append(item.name + content + item.record.offset.to_bytes(OFFSET_BYTES))
            else:
                self._index(item.record)
                if isinstance(outcome, Refused) and outcome.kind == "unknown_course":
                    self._changes.unserved.add(item.event.course)
        if not self.is_silent(run[0]):
            self.outputs.add_run(run, outcomes)

    def commit(self, states: States, audited: Audited) -> Commit:
        """The commit, once every run was taken."""
        students = self._changes.students
        for student, before in self.reading.students.items():
            if (state := states[before.key]) is not before.state:
                students[student] = (
                    Student(before.key, state)
                    if student in self._changes.derivations
                    else Student(before.key, state, before.packed, before.places)
                )
        for student, key in self._new.items():
            if states[key].seq:
                students[student] = Student(key, states[key])
        records = self.chunk.records
        head = replace(
            self.head,
            token=new_token(),
            offset=self.chunk.end,
            fingerprint=journal.fingerprint(records[-1]) if records else None,
            silent_until=self._silent_until,
            audited=audited,
            version=self.version,
        )
        return Commit(
            self.chunk.partition, self.head.token, head, self.outputs.outbox, self._changes
        )

    def _learn(self, found: ParameterRecord, parameters: ParameterCache) -> None:
        if not found.follows(self.head.switch, self.version):
            return
        if found.version.changes:
            self.learnt = parameters.changed(self.learnt, found.version, [found.change])
            self._changes.parameters.append(found.change)
        else:
            self.learnt = parameters.changed(None, found.version, self.snapshot)
            self._changes.parameters, self._changes.replaced = [*self.snapshot], self.head.version
        self.version = found.version

    def _counts(self, order: DeriveRecord) -> bool:
        return order.number > self.pasts.get(order.student, NO_PAST).derivations

    def _derive(self, order: DeriveRecord, engine: Engine, states: States) -> None:
        student = order.student
        self._index(order.record)
        if not self._counts(order):
            return
        past = self.pasts[student] = self.pasts.get(student, NO_PAST).after(order)
        self._changes.derivations[student] = past.derivations
        if not (stored := self.reading.students.get(student)):
            return
        # A number that an export carried here can skip generations.
        old = replace(states[stored.key], generation=past.generation(self.head.switch) - 1)
        if (history := self.histories.get(student)) is None:
            timeline = old.timeline and replace(old.timeline, unsettled=0)
            states[stored.key] = replace(old, generation=old.generation + 1, timeline=timeline)
            if not self.is_silent(order):
                self.outputs.refuse(order.record, "trimmed", _TRIMMED)
        else:
            states[stored.key], news = derive(engine, stored.key, old, history, self.learnt)
            if not self.is_silent(order):
                self.outputs.add_derivation(student, history, () if self.awaits_audit else news)

    def _survives(self, item: Journaled) -> bool:
        record, erasures = item.record, self.pasts.get(item.student, NO_PAST).erasures
        if not erasures or survives(item.event, record.offset, record.timestamp, erasures):
            return True
        if not self.is_silent(item):
            self.outputs.shut_out(record)
        return False

    def _index(self, record: Record) -> None:
        """Note a record that is no applied event, so that an erasure finds it."""
        student = journal.student_of(record)
        erasures = self.pasts.get(student, NO_PAST).erasures
        if len(student) == journal.STUDENT_KEY_LENGTH and all(
            erasure.offset < record.offset for erasure in erasures
        ):
            self._changes.others.setdefault(student, []).append(record.offset)


def work_out(engine: Engine, parameters: ParameterCache, drafts: Sequence[Draft]) -> States:
    """Take every run of the drafts, and give the states that they end with.

    The runs of partitions that are at the same version of the parameters share one engine step.
    """
    states = {one.key: one.state for draft in drafts for one in draft.reading.students.values()}
    seen = {name: content for draft in drafts for name, content in draft.reading.seen.items()}
    while drafts:
        groups: defaultdict[tuple[Version, bool], dict[Draft, Sequence[Journaled]]]
        groups = defaultdict(dict)
        for draft in drafts:
            if run := draft.next_run(engine, parameters, states):
                groups[draft.version, draft.is_silent(run[0])][draft] = run
        for (_, is_silent), runs in groups.items():
            first, items = next(iter(runs)), [item for run in runs.values() for item in run]
            step = step_once(
                engine,
                states,
                [item.event for item in items],
                [(item.name, item.content) for item in items],
                seen,
                [item.record.timestamp / 1000 for item in items],
                first.learnt,
            )
            states |= step.states
            seen |= step.seen
            first.outputs.evidence += () if is_silent else step.evidence
            start = 0
            for draft, run in runs.items():
                draft.take(run, step.outcomes[start : start + len(run)], step.seen)
                start += len(run)
        drafts = [draft for runs in groups.values() for draft in runs]
    return states
