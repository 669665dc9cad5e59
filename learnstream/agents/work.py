"""One partition's chunk on its way through the modeler. Nothing here does I/O."""

from collections.abc import Sequence

import msgspec

from learnstream.agents import journal
from learnstream.agents.chunks import Chunk
from learnstream.agents.dead_letters import dead_letter
from learnstream.agents.erasure import Erasure, survives
from learnstream.agents.journal import Record
from learnstream.agents.store import Wanted
from learnstream.agents.store_records import (
    Audited,
    Commit,
    Head,
    Outbox,
    Reading,
    Student,
    new_token,
)
from learnstream.agents.switches import Switch
from learnstream.engine.once import StepOnce
from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.records import dump_record
from learnstream.engine.state import StudentState
from learnstream.schemas.dead_letters import Origin
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Event
from learnstream.schemas.identity import StudentKey, content_digest, event_digest
from learnstream.schemas.outputs import dump_output
from learnstream.schemas.topics import decision_key

_Item = tuple[Record, Event, bytes, bytes]
"""A record, its event, its student's key, and the name of its id."""


class Parsed:
    """A chunk's records by kind. It is read once, however often its commit is tried."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk
        self.items: list[_Item] = []
        self.erasures: list[tuple[bytes, Erasure]] = []
        self.switches: list[Switch] = []
        self.unusable: list[tuple[Record, InputError]] = []
        for record in chunk.records:
            found, student = journal.read_record(record), journal.student_of(record)
            if isinstance(found, Erasure):
                self.erasures.append((student, found))
            elif isinstance(found, Switch):
                self.switches.append(found)
            elif isinstance(found, InputError):
                self.unusable.append((record, found))
            elif found is not None:
                self.items.append((record, found, student, student + event_digest(found.event_id)))

    def wanted(self, published: str) -> Wanted:
        students = dict.fromkeys([item[2] for item in self.items])
        students.update((student, None) for student, _ in self.erasures)
        return Wanted(list(students), [item[3] for item in self.items], published)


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
        self.letters: list[str] = []
        """The kind of each dead letter."""
        self.announced: list[Event] = []
        self.outcomes: list[Applied | Refused | None] = []
        """Of the events in `announced`: those whose outputs have not been delivered before."""

        self._items = [item for item in parsed.items if item[0].offset >= head.offset]
        if reading.erasures:
            self._items = [item for item in self._items if self._survives(*item[:3])]
        self._owners = {item[2]: (item[1].course, item[1].student_id) for item in self._items}
        for record, error in parsed.unusable:
            if record.offset >= max(head.offset, self._silent_until):
                self._refuse(record, "invalid", str(error))

    @property
    def shut_out(self) -> int:
        return len(self._outbox["journal"])

    def events(self) -> list[Event]:
        return [item[1] for item in self._items]

    def marks(self) -> list[tuple[bytes, bytes]]:
        return [(item[3], content_digest(item[1])) for item in self._items]

    def states(self) -> dict[StudentKey, StudentState]:
        stored, erasures = self.reading.students, self.reading.erasures
        generation = self._head.switch.generation
        return {
            key: stored[student].state
            if student in stored
            else StudentState(generation(len(erasures.get(student, ()))))
            for student, key in self._owners.items()
        }

    def commit(
        self, step: StepOnce[bytes], outcomes: Sequence[Applied | Refused | None], audited: Audited
    ) -> Commit:
        """`step` covers every partition of the fetch, and `outcomes` are this one's."""
        self._write_outputs(outcomes)
        before, after = self.reading.students, step.states
        students = {
            student: Student(key, after[key])
            for student, key in self._owners.items()
            if key in after
        }
        regrouped = [
            student
            for student, (_, state) in students.items()
            if student not in before or before[student].state.group != state.group
        ]
        seen = {item[3]: step.seen[item[3]] for item in self._items if item[3] in step.seen}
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

    def _survives(self, record: Record, event: Event, student: bytes) -> bool:
        erasures = self.reading.erasures.get(student)
        if not erasures or survives(event, record.offset, record.timestamp, erasures):
            return True
        # Intake cannot know of erasures, so a late upload is taken out of the journal here.
        if record.offset >= self._silent_until:
            self._outbox["journal"].append((record.key, None))
        return False

    def _write_outputs(self, outcomes: Sequence[Applied | Refused | None]) -> None:
        predictions, decisions = self._outbox["predictions"], self._outbox["decisions"]
        for (record, event, student, _), outcome in zip(self._items, outcomes, strict=True):
            if record.offset < self._silent_until:
                continue
            self.announced.append(event)
            self.outcomes.append(outcome)
            if isinstance(outcome, Applied):
                predictions.append((student, dump_record(outcome.record)))
                for decision in outcome.decisions:
                    key = decision_key(decision.course, decision.student_id, decision.skill)
                    decisions.append((key, dump_output(decision)))
            elif outcome is not None:
                self._refuse(record, outcome.kind, outcome.cause)

    def _refuse(self, record: Record, kind: str, cause: str) -> None:
        cursor, key = self.chunk.cursor, journal.student_of(record)
        origin = Origin(topic=cursor.topic, partition=cursor.partition, offset=record.offset)
        value = journal.event_json(record)
        letter = dead_letter(kind, cause, origin, key, value, self._letter_limit)
        self._outbox["dead_letters"].append((key, letter))
        self.letters.append(kind)
