"""One partition's chunk on its way through the modeler. Nothing here does I/O."""

from bisect import bisect_left
from collections.abc import Sequence

import msgspec

from learnstream.engine.once import StepOnce
from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.records import dump_record
from learnstream.engine.state import StudentState
from learnstream.runtime.cluster import journal
from learnstream.runtime.cluster.dead_letters import dead_letter
from learnstream.runtime.cluster.journal import Journaled, Record
from learnstream.runtime.cluster.kafka.chunks import Chunk
from learnstream.runtime.cluster.redis.records import (
    Audited,
    Commit,
    Head,
    Outbox,
    Reading,
    new_token,
)
from learnstream.runtime.cluster.redis.store import Wanted
from learnstream.runtime.erasure import Erasure, survives
from learnstream.runtime.switches import Switch
from learnstream.schemas.dead_letters import Origin
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Event
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import dump_output
from learnstream.schemas.topics import decision_key


class Parsed:
    """A chunk's records by kind. It is read once, however often its commit is tried."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk
        self.items: list[Journaled] = []
        self.erasures: list[tuple[bytes, Erasure]] = []
        self.switches: list[Switch] = []
        self.unusable: list[tuple[Record, InputError]] = []
        for record in chunk.records:
            found = journal.read_record(record)
            if isinstance(found, Journaled):
                self.items.append(found)
            elif isinstance(found, Erasure):
                self.erasures.append((journal.student_of(record), found))
            elif isinstance(found, Switch):
                self.switches.append(found)
            elif found is not None:
                self.unusable.append((record, found))

    def wanted(self, published: str) -> Wanted:
        students = {item.student for item in self.items}.union(key for key, _ in self.erasures)
        return Wanted(list(students), [item.name for item in self.items], published)


class Work:
    """The events of a chunk that come after the head, and then the commit of their outcomes."""

    def __init__(self, parsed: Parsed, reading: Reading, head: Head, letter_limit: int) -> None:
        self.chunk, self.reading, self._head = parsed.chunk, reading, head
        self._letter_limit = letter_limit
        self._silent_until = max(head.silent_until, self.chunk.cursor.done)
        self._outbox: Outbox = {
            "predictions": [],
            "decisions": [],
            "dead_letters": [],
            "journal": [],
        }
        self._new: dict[bytes, StudentKey] = {}
        self.letters: list[str] = []
        """The kind of each dead letter."""
        self.announced: list[Event] = []
        self.outcomes: Sequence[Applied | Refused | None] = []
        """Of the events in `announced`: those whose outputs have not been delivered before."""

        self.items = [item for item in parsed.items if item.record.offset >= head.offset]
        if reading.erasures:
            self.items = list(filter(self._survives, self.items))
        for record, error in parsed.unusable:
            if record.offset >= max(head.offset, self._silent_until):
                self._refuse(record, "invalid", str(error))

    @property
    def shut_out(self) -> int:
        return len(self._outbox["journal"])

    def states(self) -> dict[StudentKey, StudentState]:
        stored, erasures = self.reading.students, self.reading.erasures
        states = dict(stored.values())
        for item in self.items:
            if item.student not in stored:
                generation = self._head.switch.generation(len(erasures.get(item.student, ())))
                key = self._new[item.student] = (item.event.course, item.event.student_id)
                states[key] = StudentState(generation)
        return states

    def commit(
        self, step: StepOnce[bytes], outcomes: Sequence[Applied | Refused | None], audited: Audited
    ) -> Commit:
        """`step` covers every partition of the fetch, and `outcomes` are this one's."""
        self._write_outputs(outcomes)
        changed = step.states
        students = {at: (key, changed[key]) for at, key in self._new.items() if key in changed}
        regrouped = list(students)
        for student, (key, before) in self.reading.students.items():
            if after := changed.get(key):
                students[student] = (key, after)
                if after.group != before.group:
                    regrouped.append(student)
        seen = {item.name: step.seen[item.name] for item in self.items if item.name in step.seen}
        records = self.chunk.records
        head = msgspec.structs.replace(
            self._head,
            token=new_token(),
            offset=self.chunk.end,
            fingerprint=journal.fingerprint(records[-1]) if records else None,
            silent_until=self._silent_until,
            audited=audited,
        )
        partition, expected = self.chunk.partition, self._head.token
        return Commit(partition, expected, head, self._outbox, students, seen, regrouped)

    def _survives(self, item: Journaled) -> bool:
        record, erasures = item.record, self.reading.erasures.get(item.student)
        if not erasures or survives(item.event, record.offset, record.timestamp, erasures):
            return True
        # Intake cannot know of erasures, so a late upload is taken out of the journal here.
        if record.offset >= self._silent_until:
            self._outbox["journal"].append((record.key, None))
        return False

    def _write_outputs(self, outcomes: Sequence[Applied | Refused | None]) -> None:
        predictions, decisions = self._outbox["predictions"], self._outbox["decisions"]
        silent = bisect_left(self.items, self._silent_until, key=lambda item: item.record.offset)
        items, self.outcomes = self.items[silent:], outcomes[silent:]
        self.announced = [item.event for item in items]
        for item, outcome in zip(items, self.outcomes, strict=True):
            if isinstance(outcome, Applied):
                predictions.append((item.student, dump_record(outcome.record)))
                for decision in outcome.decisions:
                    key = decision_key(decision.course, decision.student_id, decision.skill)
                    decisions.append((key, dump_output(decision)))
            elif outcome is not None:
                self._refuse(item.record, outcome.kind, outcome.cause)

    def _refuse(self, record: Record, kind: str, cause: str) -> None:
        cursor, key = self.chunk.cursor, journal.student_of(record)
        origin = Origin(topic=cursor.topic, partition=cursor.partition, offset=record.offset)
        value = journal.event_json(record)
        letter = dead_letter(kind, cause, origin, key, value, self._letter_limit)
        self._outbox["dead_letters"].append((key, letter))
        self.letters.append(kind)
