"""What a gateway has lately read from the output topics, for its streams to follow."""

import re
from collections import OrderedDict, deque
from dataclasses import dataclass
from itertools import takewhile
from secrets import token_hex
from typing import Literal, NamedTuple

import msgspec

from learnstream.broker import Record
from learnstream.hosts.announcing import Audience, Member
from learnstream.hosts.cluster.inbox import student_key_in

_ENTRIES_KEPT = 50_000
_STUDENTS_KEPT = 200_000

Version = tuple[int, int]
"""(generation, seq)."""
_Kind = Literal["decision", "move", "departure", "tombstone"]


class Sighting(msgspec.Struct, frozen=True, gc=False):
    """The part of an output that says where its student was."""

    course: str
    student_id: str
    generation: int
    seq: int
    group: str | None = None


@dataclass(slots=True)
class _Known:
    member: Member
    version: Version
    from_topic: bool = False
    tombstoned: frozenset[bytes | None] = frozenset()
    """The keys of the tombstones since the student's last output."""


class Entry(NamedTuple):
    """A decision, a student's move into or out of a group at `version`, or their tombstone."""

    cursor: str
    member: Member
    kind: _Kind
    record: Record | None
    former_group: str | None
    version: Version


class RecentOutputs:
    """A cursor is this object's identity and a position, so no other gateway can mistake it."""

    def __init__(self) -> None:
        self._identity, self._end = token_hex(4), 0
        self._entries: deque[tuple[int, _Known, Entry]] = deque()
        self._known: OrderedDict[bytes, _Known] = OrderedDict()

    @property
    def cursor(self) -> str:
        return f"{self._identity}-{self._end}"

    def note_state(self, student: bytes, member: Member, version: Version) -> None:
        """Remember a student whose decisions a stream was given from Redis."""
        if student not in self._known:
            self._remember(student, _Known(member, version))

    def add(self, record: Record, seen: Sighting, is_decision: bool) -> list[Member]:
        """Follow the student's group, and keep a decision. Gives them in each group with news."""
        member, version = (
            Member(seen.course, seen.student_id, seen.group),
            (seen.generation, seen.seq),
        )
        student, end = student_key_in(record.key), self._end
        known = self._known.get(student) or _Known(member, version)
        before = known.member
        if version > known.version or not known.from_topic:
            # Unless this follows what was known, some open stream may not have had the student.
            former = known.member.group if version > known.version else None
            if version >= known.version:
                known.member, known.version = member, version
            known.from_topic, known.tombstoned = True, frozenset()
            if before.group not in (None, known.member.group):
                self._append(known, "departure", None, before.group)
            if known.member.group not in (None, former) and known.version[1] > 1:
                self._append(known, "move", None, former)
        self._remember(student, known)
        if is_decision:
            self._append(known, "decision", record)
        return [before, known.member] if self._end > end else []

    def add_tombstones(self, keys: set[bytes | None]) -> list[Member]:
        """Drop the decisions with these keys. Gives those students that a stream may have had."""
        self._entries = deque(
            kept for kept in self._entries if not (kept[2].record and kept[2].record.key in keys)
        )
        struck: dict[Member, _Known] = {}
        for key in keys:
            # Both `erase` and a worker send them, and listeners need to hear only once.
            if (known := self._known.get(student_key_in(key))) and key not in known.tombstoned:
                known.tombstoned |= {key}
                struck[known.member] = known
        for known in struck.values():
            self._append(known, "tombstone")
        return [*struck]

    def after(self, cursor: str | None, audience: Audience) -> list[Entry] | None:
        """None if the cursor is not ours, or is older than what is kept."""
        ours = re.fullmatch(rf"{self._identity}-([0-9]{{1,18}})", cursor or "")
        if not ours or not self._end - _ENTRIES_KEPT <= (position := int(ours[1])) <= self._end:
            return None
        newer = takewhile(lambda kept: kept[0] > position, reversed(self._entries))
        return [
            entry._replace(member=known.member)
            for _, known, entry in reversed(list(newer))
            if _concerns(audience, known.member, entry)
        ]

    def _append(
        self, known: _Known, kind: _Kind, record: Record | None = None, former: str | None = None
    ) -> None:
        self._end += 1
        entry = Entry(self.cursor, known.member, kind, record, former, known.version)
        self._entries.append((self._end, known, entry))
        while self._entries[0][0] <= self._end - _ENTRIES_KEPT:
            self._entries.popleft()

    def _remember(self, student: bytes, known: _Known) -> None:
        self._known[student] = known
        self._known.move_to_end(student)
        if len(self._known) > _STUDENTS_KEPT:
            self._known.popitem(last=False)


def _concerns(audience: Audience, now: Member, entry: Entry) -> bool:
    if entry.kind == "move":
        return audience.gains(now, entry.former_group)
    if entry.kind == "departure":
        return audience.loses(now, entry.former_group)
    return audience.includes(now)
