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
from learnstream.journal.records import NO_PAST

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
        """The part whose states were all read, and that derives few enough whole histories."""
        left, room, end = set(reading.unread), _EVENTS_DERIVED_AT_ONCE, self.chunk.end
        for one in self.controls:
            if isinstance(one, DeriveRecord) and first_needed(one, reading) == 0:
                if room <= 0:
                    end = one.offset
                    break
                stored = reading.students.get(one.student)
                room -= max(
                    stored.state.seq if stored else 0,
                    _EVENTS_DERIVED_AT_ONCE // DERIVATIONS_AT_ONCE,
                )
        ends = (
            offset_of(one) for one in (self._of_students() if left else ()) if one.student in left
        )
        return self.between(self.chunk.start, min(next(ends, end), end))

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
        """A snapshot or a handover comes before a batch's events. An edition has its own commit."""
        first_event, has_snapshot = (
            offset_of(self.events[0]) if self.events else self.chunk.end,
            False,
        )
        for found in self.controls:
            if isinstance(found, EditionRecord):
                return offset_of(found) + (offset_of(found) == self.chunk.records[0].offset)
            is_snapshot = isinstance(found, ParameterRecord) and not found.version.changes
            if is_snapshot or (isinstance(found, DeriveRecord) and found.lives is not None):
                if offset_of(found) > first_event or has_snapshot:
                    return offset_of(found)
                has_snapshot = is_snapshot
        return self.chunk.end


def first_needed(order: DeriveRecord, reading: Reading) -> int | None:
    """The offset from which a derivation needs its student's events; None if it derives nobody."""
    head, start = reading.head, order.head_start
    is_spent = order.number <= reading.pasts.get(order.student, NO_PAST).derivations
    if head is None or order.lives is not None or is_spent:
        return None
    holds = start and (start.switch_id, start.edition) == (head.switch.id, head.edition)
    return start.until if start and holds else 0


def _work(events: Sequence[Journaled]) -> int:
    states = _WORK_OF_A_STATE * len({one.student for one in events})
    return sum([one.work for one in events]) + states
