"""Micro-batches: the parts of a chunk of the journal that are each applied by one commit."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple, Self

from learnstream.hosts.cluster import journal
from learnstream.hosts.cluster.journal import (
    DeriveRecord,
    EditionRecord,
    ErasureRecord,
    Journaled,
    ParameterRecord,
    Switch,
    Unusable,
)
from learnstream.hosts.cluster.kafka.chunks import Chunk
from learnstream.hosts.cluster.redis.records import Reading
from learnstream.hosts.cluster.redis.store import Wanted

DERIVATIONS_AT_ONCE = 16
_EVENTS_DERIVED_AT_ONCE = 4096
_WORK_OF_A_STATE = 8

Control = ErasureRecord | DeriveRecord | ParameterRecord | EditionRecord | Unusable
"""A record that is no event, and that takes effect at its own offset."""


offset_of: Callable[[Journaled | Control], int] = attrgetter("offset")


class MicroBatch(NamedTuple):
    """A range of one partition, with its records read once however often its commit is tried."""

    chunk: Chunk
    events: Sequence[Journaled]
    controls: Sequence[Control]
    switches: Sequence[Switch]

    @classmethod
    def of(cls, chunk: Chunk) -> Self:
        events: list[Journaled] = []
        controls: list[Control] = []
        switches: list[Switch] = []
        for found in map(journal.read_record, chunk.records):
            if isinstance(found, Journaled):
                events.append(found)
            elif isinstance(found, Switch):
                switches.append(found)
            elif found is not None:
                controls.append(found)
        return cls(chunk, events, controls, switches)

    def first(self, room: int) -> tuple["MicroBatch", int]:
        """About as much as one commit can take within this much work, and the work that it is."""
        part = self.between(self.chunk.start, self._end_of_one_commit())
        while (work := _work(part.events)) > room and len(part.events) > 1:
            fitting = max(len(part.events) * room * 7 // (work * 8), 1)
            part = part.between(part.chunk.start, offset_of(part.events[fitting]))
        return part, work

    def within(self, reading: Reading) -> "MicroBatch":
        """The part whose states were all read, and whose derivations have few enough events."""
        left, room = set(reading.unread), _EVENTS_DERIVED_AT_ONCE
        for student in dict.fromkeys(
            one.student for one in self.controls if isinstance(one, DeriveRecord)
        ):
            if room <= 0:
                left.add(student)
            elif student in reading.students:
                room -= reading.students[student].state.seq
        ends = (
            offset_of(one) for one in (self._of_students() if left else ()) if one.student in left
        )
        return self.between(self.chunk.start, next(ends, self.chunk.end))

    def between(self, start: int, end: int) -> "MicroBatch":
        chunk = self.chunk
        if (start, end) == (chunk.start, chunk.end):
            return self
        first, last = (
            bisect_left(chunk.records, at, key=lambda one: one.offset) for at in (start, end)
        )
        return MicroBatch(
            chunk._replace(start=start, end=end, records=chunk.records[first:last]),
            self.events[
                slice(*(bisect_left(self.events, at, key=offset_of) for at in (start, end)))
            ],
            [found for found in self.controls if start <= offset_of(found) < end],
            self.switches,
        )

    def in_order(self) -> Sequence[Journaled | Control]:
        return (
            sorted([*self.events, *self.controls], key=offset_of) if self.controls else self.events
        )

    def wanted(self, published: str) -> Wanted:
        """What to read for it, with the students in the order in which they first come."""
        students = dict.fromkeys([found.student for found in self._of_students()])
        return Wanted([*students], [found.name for found in self.events], published, False)

    def _of_students(self) -> Sequence[Journaled | ErasureRecord | DeriveRecord]:
        named = [one for one in self.controls if isinstance(one, ErasureRecord | DeriveRecord)]
        return sorted([*self.events, *named], key=offset_of) if named else self.events

    def _end_of_one_commit(self) -> int:
        """A record for which more must be read from the journal comes before the batch's events.

        So a derivation finds all of its student's history in the index. A batch has few of them.
        An edition has a commit to itself.
        """
        first_event = offset_of(self.events[0]) if self.events else self.chunk.end
        room = DERIVATIONS_AT_ONCE
        for found in self.controls:
            if isinstance(found, EditionRecord):
                return offset_of(found) + (offset_of(found) == self.chunk.records[0].offset)
            is_snapshot = isinstance(found, ParameterRecord) and not found.version.changes
            if is_snapshot or isinstance(found, DeriveRecord):
                if offset_of(found) > first_event or not room:
                    return offset_of(found)
                is_handover = isinstance(found, DeriveRecord) and found.lives is not None
                room = 0 if is_snapshot else room - (not is_handover)
        return self.chunk.end


def _work(events: Sequence[Journaled]) -> int:
    states = _WORK_OF_A_STATE * len({one.student for one in events})
    return sum([one.work for one in events]) + states
