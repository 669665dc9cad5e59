"""Corrections in bulk, as the events that make them.

Each is planned from the corrected histories, and an event's id follows from what it corrects. So a
second run finds only what is left to do, and repeats what may still be on its way.
"""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from datetime import datetime
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from learnstream.engine.dating import Dating, seconds_of
from learnstream.engine.history import Arrival, History
from learnstream.engine.merging import MERGE_VOID, copy_id
from learnstream.engine.timeline import is_correction
from learnstream.hosts.finding import choose_courses
from learnstream.hosts.host import Host
from learnstream.journal.courses import tagged_history
from learnstream.journal.records import admits
from learnstream.schemas.canonical import as_struct, canonical_json
from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import EventStruct, ResponseStruct
from learnstream.schemas.events import make_event, within_limit
from learnstream.schemas.identity import StudentKey
from learnstream.tutoring.contents import NO_CONTENTS, Contents

Grades = Callable[[ResponseStruct], bool | None]
"""An answer's right grade; None leaves it as it is."""


class Period(NamedTuple):
    """From `since` to just before `until`. None leaves that end open."""

    since: datetime | None = None
    until: datetime | None = None

    def holds(self, event: EventStruct, arrived_at: float | None) -> bool:
        moment = seconds_of(event) or arrived_at or 0.0
        return (self.since is None or self.since.timestamp() <= moment) and (
            self.until is None or moment < self.until.timestamp()
        )


class _Student:
    """One student's history, and the corrections that can be added to it."""

    def __init__(self, key: StudentKey, arrivals: Sequence[Arrival]) -> None:
        self.key, self.history = key, History(arrivals)
        self.events = list(map(Dating(), arrivals))
        # The latest date puts a correction after all others, and past the reach of any erasure.
        self._date = max(filter(None, (event.timestamp for event in self.events)), default=None)
        self._earlier = Counter(
            event.skill if event.type == "rename" else event.target
            for event in self.events
            if is_correction(event) and event.type != "enrol"
        )
        self._attempts: dict[object, list[str]] = {}
        for event in self.events:
            if event.type == "response" and event.attempt_id:
                self._attempts.setdefault(event.attempt_id, []).append(event.event_id)
            elif event.type == "result":
                self._attempts.setdefault((event.test,), []).append(event.event_id)

    def correction(self, kind: str, subject: str, prefix: str = "", **fields: Any) -> EventStruct:
        # The count lets the same thing be corrected, put back, and corrected again.
        event_id = _derived_id(prefix or kind, subject, self._earlier[subject], fields)
        owner = {"course": self.key[0], "student_id": self.key[1], "timestamp": self._date}
        return as_struct(make_event({"type": kind, "event_id": event_id, **owner, **fields}))

    def voids(self, event: EventStruct, prefix: str = "") -> list[EventStruct]:
        """Of the event, and first of any that it replaces or that regrade it,
        which would take its place."""
        attempt = (event.test,) if event.type == "result" else getattr(event, "attempt_id", None)
        targets = [other for other in self._attempts.get(attempt, ()) if other != event.event_id]
        return [
            self.correction("void", one, prefix, target=one) for one in [*targets, event.event_id]
        ]


async def voids(
    host: Host, keys: Iterable[StudentKey], item: str | None, period: Period
) -> list[EventStruct]:
    """Void the students' play in the period: all of it, or their answers to one item."""
    return [
        void
        async for student in _students(host, keys)
        for event, at in zip(student.history.steps, student.history.arrivals, strict=True)
        if event.type != "enrol"
        and period.holds(event, at)
        and (item is None or answers(event, item))
        for void in student.voids(event)
    ]


async def regrades(host: Host, keys: Iterable[StudentKey], grades: Grades) -> list[EventStruct]:
    """Regrade those of the students' answers that now have another grade."""
    return [
        student.correction("regrade", event.event_id, target=event.event_id, correct=grade)
        async for student in _students(host, keys)
        for event in student.history.events
        if event.type == "response" and (grade := grades(event)) not in (None, event.correct)
    ]


async def renames(host: Host, keys: Iterable[StudentKey], skill: str, to: str) -> list[EventStruct]:
    """Rename the skill for those of the students who have it."""
    return [
        student.correction("rename", skill, skill=skill, to=to)
        async for student in _students(host, keys, await host.read_courses())
        if any(names_skill(event, skill) for event in student.history.events)
    ]


async def merge(host: Host, source: StudentKey, into: str) -> list[list[EventStruct]]:
    """Copies of the source's events for the other student, then voids. Apply them in that order."""
    old, new = [student async for student in _students(host, [source, (source[0], into)])]
    # The copies must not move the student to the group of their other account.
    group = {"group": None} if any(event.group for event in new.events) else {}
    held = {event.event_id.partition(":")[0] for event in new.events}
    copies: list[EventStruct] = [
        msgspec.structs.replace(
            event,
            student_id=into,
            event_id=event_id,
            # This settles its time, so that even a recent copy goes between the other's events.
            sender_timestamp=event.sender_timestamp or event.timestamp,
            **group,
        )
        for event in old.history.steps
        if not (group and event.type == "enrol")
        and (event_id := copy_id(source[1], event.event_id)).partition(":")[0] not in held
    ]
    for copy in copies:
        within_limit(canonical_json(copy))  # The other id may be longer.
    for mark in await host.marks([new.key]):
        at, checksums = mark.erased_at, mark.checksums
        if at and not all(admits(one, at, None, checksums) for one in copies):
            raise InputError(f"{into!r} was once erased, and would refuse the older events")
    return [copies, [void for event in old.history.steps for void in old.voids(event, MERGE_VOID)]]


async def students_with(
    host: Host, course: str | None, subject: str, matches: Callable[[EventStruct], bool]
) -> list[StudentKey]:
    """Those with a matching event: in this course, or in the only one that has any."""
    contents = await host.read_courses()
    keys = {
        (event.course, event.student_id)
        async for arrivals in host.journal()
        for event, _ in arrivals
        if matches(contents.tagged(event))
    }
    found, given = {name for name, _ in keys}, [course] if course else []
    (chosen,) = choose_courses(host, subject, found, given)
    return sorted(key for key in keys if key[0] == chosen)


def answers(event: EventStruct, item: str) -> bool:
    return event.type == "response" and event.item == item


def names_skill(event: EventStruct, skill: str) -> bool:
    """Whether the event is on the skill, or gives another skill this name."""
    return event.to == skill if event.type == "rename" else skill in getattr(event, "skills", ())


async def _students(
    host: Host, keys: Iterable[StudentKey], contents: Contents = NO_CONTENTS
) -> AsyncIterator[_Student]:
    for key in keys:
        yield _Student(key, tagged_history(contents, await host.history(key)))


def _derived_id(kind: str, subject: str, earlier: int, fields: Mapping[str, Any]) -> str:
    digest = blake2b(msgspec.json.encode([subject, earlier, fields]), digest_size=12)
    return f"{kind}-{digest.hexdigest()}"
