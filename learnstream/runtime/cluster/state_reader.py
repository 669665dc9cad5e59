"""A read-only view of what the workers have stored. Calls block; threads may share one view."""

from collections.abc import Iterable, Mapping, Sequence
from time import time
from typing import Literal

from learnstream.engine.state import StudentState
from learnstream.runtime.cluster.journal import SWITCH_PARTITION, partition_of
from learnstream.runtime.cluster.redis.client import RedisClient
from learnstream.runtime.cluster.redis.records import Head, Reading
from learnstream.runtime.cluster.redis.store import Class, Store, Wanted
from learnstream.runtime.erasure import admits
from learnstream.runtime.switches import Description
from learnstream.schemas.connection import RedisSettings
from learnstream.schemas.errors import OperationError
from learnstream.schemas.events import Event
from learnstream.schemas.identity import StudentKey, content_digest, event_digest
from learnstream.schemas.topics import student_key

Standing = Literal["new", "applied", "conflict", "erased"]


class StateReader:
    """Raises `OperationError` while Redis is down or being restored, so no state is old."""

    def __init__(self, settings: RedisSettings, prefix: str) -> None:
        self._store = Store(RedisClient(settings), prefix)

    def engine(self) -> Description:
        """What `Engine.describe` gives for the active models and policy."""
        return _usable(self._store.head(SWITCH_PARTITION)).switch.engine

    def states(self, keys: Iterable[StudentKey]) -> dict[StudentKey, StudentState]:
        """A student with no events has an empty state, of the generation that comes next."""
        students = {key: student_key(*key) for key in keys}
        readings = self._read(dict.fromkeys(students.values(), ()))
        states = {}
        for key, student in students.items():
            reading = readings[student]
            erasures = len(reading.erasures.get(student, ()))
            empty = StudentState(generation=_usable(reading.head).switch.generation(erasures))
            states[key] = reading.students.get(student, (key, empty))[1]
        return states

    def standing(self, events: Sequence[Event]) -> list[Standing]:
        """What a worker would make of each event if it arrived now."""
        students = [student_key(event.course, event.student_id) for event in events]
        names: dict[bytes, list[bytes]] = {}
        for student, event in zip(students, events, strict=True):
            names.setdefault(student, []).append(student + event_digest(event.event_id))
        readings = self._read(names)
        return [
            _standing(event, student, readings[student])
            for student, event in zip(students, events, strict=True)
        ]

    def groups(self) -> dict[Class, int]:
        """How many students each class has."""
        return dict(self._store.classes(self._heads()))

    def students(self, course: str, group: str | None) -> dict[str, StudentState]:
        """One class, by student id. A group of None is the students who are in no group."""
        members = self._store.members(self._heads(), (course, group))
        return {student_id: state for (_, student_id), state in self._load(members).items()}

    def everyone(self) -> dict[StudentKey, StudentState]:
        heads = self._heads()
        return self._load({at: self._store.student_keys(at, heads[at]) for at in heads})

    def _heads(self) -> dict[int, Head]:
        heads = self._store.heads()
        partitions = _usable(heads.get(SWITCH_PARTITION)).switch.partitions
        return {partition: _usable(heads.get(partition)) for partition in range(partitions)}

    def _load(self, members: dict[int, list[bytes]]) -> dict[StudentKey, StudentState]:
        states: dict[StudentKey, StudentState] = {}
        for partition, students in members.items():
            for _, reading in self._store.pages(partition, students):
                _usable(reading.head)
                states.update(reading.students.values())
        return states

    def _read(self, names: Mapping[bytes, Sequence[bytes]]) -> dict[bytes, Reading]:
        """For each student, the reading of their partition, with these event names looked up."""
        partitions = _usable(self._store.head(SWITCH_PARTITION)).switch.partitions
        members: dict[int, list[bytes]] = {}
        for student in names:
            members.setdefault(partition_of(student, partitions), []).append(student)
        readings = self._store.read(
            {
                partition: Wanted(own, [name for student in own for name in names[student]])
                for partition, own in members.items()
            }
        )
        for reading in readings.values():
            _usable(reading.head)
        return {student: readings[at] for at, own in members.items() for student in own}


def _usable(head: Head | None) -> Head:
    if head is None or head.is_restoring:
        raise OperationError(
            "Redis does not hold the students' states yet; a running `learnstream worker` "
            "with this prefix fills it from the journal"
        )
    return head


def _standing(event: Event, student: bytes, reading: Reading) -> Standing:
    if content := reading.seen.get(student + event_digest(event.event_id)):
        return "applied" if content == content_digest(event) else "conflict"
    erasures = reading.erasures.get(student)
    return "erased" if erasures and not admits(event, max(erasures).at, time()) else "new"
