"""Reading what the workers have stored in Redis, for the gateway and the commands."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from time import time
from typing import TypeVar

from learnstream.engine.description import Description
from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learnt
from learnstream.engine.state import StudentState, load_state
from learnstream.hosts.cluster.journal import (
    STUDENT_KEY_LENGTH,
    SWITCH_PARTITION,
    Switch,
    partition_of,
)
from learnstream.hosts.cluster.parameters import ParameterCache
from learnstream.hosts.cluster.redis.client import RedisClient
from learnstream.hosts.cluster.redis.records import Head, Reading
from learnstream.hosts.cluster.redis.store import Class, Store, Wanted
from learnstream.hosts.cluster.redis.students import load_dumped
from learnstream.journal.processor import Standing, standing_of
from learnstream.journal.records import END, NO_PAST, EventRecord
from learnstream.schemas.connection import RedisSettings
from learnstream.schemas.errors import OperationError
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.identity import StudentKey, content_digest, event_digest
from learnstream.schemas.topics import student_key
from learnstream.tutoring.contents import NO_CONTENTS

_Result = TypeVar("_Result")


class OtherEngineError(OperationError):
    """What was read belongs to another engine than the one that serves."""

    def __init__(self, switch: Switch) -> None:
        super().__init__("a rebuild is switching the models; try again in a moment")
        self.switch = switch


class StateReader:
    """A read-only view of the students. Its calls block, and threads may share one.

    They raise `OperationError` while Redis is down or being restored, so no state is old.
    """

    def __init__(self, settings: RedisSettings, prefix: str) -> None:
        self.store = Store(RedisClient(settings), prefix)
        self.serving: Switch | None = None
        """With one, states and parameters of another engine raise `OtherEngineError`."""
        self._parameters: ParameterCache | None = None
        self.contents = NO_CONTENTS

    def engine(self) -> Description:
        """What `Engine.describe` gives for the active models and policy."""
        return self._first_head().switch.engine

    def learnt(self, engine: Engine) -> Learnt:
        """The current parameters, which callers share and so must not change."""
        cache = self._parameters
        if cache is None or cache.engine is not engine:
            cache = self._parameters = ParameterCache(engine)
        held = cache.held(self._served(self.store.head(SWITCH_PARTITION)).version)
        return held or self.store.under_heads(lambda heads: self._current(cache, heads))

    def stored(self, keys: Iterable[StudentKey]) -> dict[StudentKey, bytes]:
        """The states of those who have one, as `dump_state` gives them."""
        return self.stored_under(student_key(*key) for key in keys)

    def stored_under(self, students: Iterable[bytes]) -> dict[StudentKey, bytes]:
        """The same, by the keys that `members` gives."""
        return dict(self._dumped(self._by_partition(students)))

    def members(self, course: str, group: str | None) -> list[bytes]:
        """The keys of a class's students. A group of None is those who are in no group."""
        members = self._under_heads(lambda heads: self.store.members(heads, (course, group)))
        return [student for own in members.values() for student in own]

    def states(self, keys: Iterable[StudentKey]) -> dict[StudentKey, StudentState]:
        """The students' states. One with no events has an empty state of their next generation."""
        owners, states = {student_key(*key): key for key in keys}, {}
        for partition, students in self._by_partition(owners).items():
            for page, reading in self.store.pages(partition, students):
                switch = self._served(reading.head).switch
                for student in page:
                    empty = StudentState(
                        reading.pasts.get(student, NO_PAST).generation(switch.number)
                    )
                    found = reading.students.get(student)
                    states[owners[student]] = found.state if found else empty
        return states

    def everyone(self) -> dict[StudentKey, StudentState]:
        members = self._under_heads(
            lambda heads: {at: self.store.student_keys(at, head) for at, head in heads.items()}
        )
        return {key: load_state(state) for key, state in self._dumped(members)}

    def groups(self) -> dict[Class, int]:
        """How many students each class has."""
        return dict(self._under_heads(self.store.classes))

    def standing(self, events: Sequence[EventStruct]) -> list[Standing]:
        """What a worker would make of each event if it arrived now."""
        students = [student_key(event.course, event.student_id) for event in events]
        pairs = [*zip(students, events, strict=True)]
        names = [student + event_digest(event.event_id) for student, event in pairs]
        readings, standings = self._look_up(students, names), []
        for (student, event), name in zip(pairs, names, strict=True):
            record = EventRecord(event, student, name, content_digest(event), time(), END)
            past, seen = readings[student].pasts.get(student, NO_PAST), readings[student].seen
            standings.append(standing_of(record, past, seen.get(name), self.contents))
        return standings

    def _current(self, cache: ParameterCache, heads: Mapping[int, Head]) -> Learnt:
        head = self._served(heads.get(SWITCH_PARTITION))
        learnt = cache.stored(self.store, SWITCH_PARTITION, head)
        cache.keep_only({head.version})
        return learnt

    def _served(self, found: Head | None) -> Head:
        head, serving = _usable(found), self.serving
        if serving and head.switch.engine != serving.engine:
            raise OtherEngineError(head.switch)
        return head

    def _first_head(self) -> Head:
        return _usable(self.store.head(SWITCH_PARTITION))

    def _under_heads(self, read: Callable[[dict[int, Head]], _Result]) -> _Result:
        def read_usable(heads: Mapping[int, Head]) -> _Result:
            partitions = _usable(heads.get(SWITCH_PARTITION)).switch.partitions
            return read({at: _usable(heads.get(at)) for at in range(partitions)})

        return self.store.under_heads(read_usable)

    def _by_partition(self, students: Iterable[bytes]) -> dict[int, list[bytes]]:
        partitions, members = self._first_head().switch.partitions, dict[int, list[bytes]]()
        for student in dict.fromkeys(students):
            members.setdefault(partition_of(student, partitions), []).append(student)
        return members

    def _dumped(self, members: Mapping[int, list[bytes]]) -> Iterator[tuple[StudentKey, bytes]]:
        for partition, students in members.items():
            for head, states in self.store.undecoded(partition, students):
                self._served(head)
                yield from map(load_dumped, states)

    def _look_up(self, students: Iterable[bytes], names: Sequence[bytes]) -> dict[bytes, Reading]:
        """Each student's partition, read for their past and these names, and for no states."""
        members = self._by_partition(students)
        homes = {student: at for at, own in members.items() for student in own}
        wanted = {
            at: Wanted(own, [name for name in names if homes[name[:STUDENT_KEY_LENGTH]] == at])
            for at, own in members.items()
        }
        readings = self.store.read(wanted, room=0)
        for reading in readings.values():
            _usable(reading.head)
        return {student: readings[at] for student, at in homes.items()}


def _usable(head: Head | None) -> Head:
    if head is None or head.is_restoring:
        raise OperationError(
            "Redis does not hold the students' states yet; a running `learnstream worker` "
            "with this prefix fills it from the journal"
        )
    return head
