"""Reading what the workers have stored in Redis, for the gateway and the commands."""

from collections import defaultdict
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
from learnstream.hosts.cluster.redis.store import READ_BYTES, Class, Store, Wanted
from learnstream.hosts.cluster.redis.students import load_dumped
from learnstream.journal.processor import Standing, standing_of
from learnstream.journal.records import END, NO_PAST, EventRecord
from learnstream.schemas.connection import RedisSettings
from learnstream.schemas.errors import OperationError
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.identity import StudentKey, content_digest, event_digest
from learnstream.schemas.topics import student_key
from learnstream.tutoring.contents import NO_CONTENTS

Aftermath = tuple[Standing, StudentState | None]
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

    def states(self, keys: Sequence[StudentKey]) -> list[StudentState | None]:
        """Each one's state, if they have events."""
        students = [student_key(*key) for key in keys]
        readings = self._look_up(students, (), READ_BYTES)
        return [_state_in(readings[student], student) for student in students]

    def stored_under(self, students: Iterable[bytes]) -> dict[StudentKey, bytes]:
        """The states of those who have one, as `dump_state` gives them, by `members`' keys."""
        return dict(self._dumped(self._by_partition(students)))

    def members(self, course: str, group: str | None) -> list[bytes]:
        """The keys of a class's students. A group of None is those who are in no group."""
        members = self._under_heads(lambda heads: self.store.members(heads, (course, group)))
        return [student for own in members.values() for student in own]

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
        return [standing for standing, _ in self.aftermath(events, room=0)]

    def aftermath(self, events: Sequence[EventStruct], room: int = READ_BYTES) -> list[Aftermath]:
        """The same, each with its student's state unless there is no `room` for any."""
        students = [student_key(event.course, event.student_id) for event in events]
        pairs, now, found = [*zip(students, events, strict=True)], time(), []
        names = [student + event_digest(event.event_id) for student, event in pairs]
        readings = self._look_up(students, names, room)
        for (student, event), name in zip(pairs, names, strict=True):
            record = EventRecord(event, student, name, content_digest(event), now, END)
            past, seen = (reading := readings[student]).pasts.get(student, NO_PAST), reading.seen
            standing = standing_of(record, past, seen.get(name), self.contents)
            found.append((standing, _state_in(reading, student)))
        return found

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

    def _look_up(
        self, students: Iterable[bytes], names: Sequence[bytes], room: int
    ) -> dict[bytes, Reading]:
        """A reading for each student: of their past, these names, and with any room their state."""
        members, found = self._by_partition(students), dict[bytes, Reading]()
        while members:
            homes = {student: at for at, own in members.items() for student in own}
            asked = defaultdict[int | None, list[bytes]](list)
            for name in names:
                asked[homes.get(name[:STUDENT_KEY_LENGTH])].append(name)
            wanted = {at: Wanted(own, asked[at]) for at, own in members.items()}
            readings = self.store.read(wanted, room)
            for reading in readings.values():
                (self._served if room else _usable)(reading.head)
            found |= {student: readings[at] for student, at in homes.items()}
            members = {at: [*one.unread] for at, one in readings.items() if room and one.unread}
        return found


def _state_in(reading: Reading, student: bytes) -> StudentState | None:
    found = reading.students.get(student)
    return found.state if found else None


def _usable(head: Head | None) -> Head:
    if head is None or head.is_restoring:
        raise OperationError(
            "Redis does not hold the students' states yet; a running `learnstream worker` "
            "with this prefix fills it from the journal"
        )
    return head
