"""Decision streams: who may hear of a student, what they are told, and waking them for it."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

import msgspec


class Member(NamedTuple):
    """A student, and the group that they are in."""

    course: str
    student_id: str
    group: str | None


class Audience(NamedTuple):
    """Some of a course's students, by the groups that they are in now. None puts no limit."""

    course: str
    student_id: str | None = None
    groups: tuple[str, ...] | None = None

    def includes(self, member: Member) -> bool:
        return (
            member.course == self.course
            and self.student_id in (None, member.student_id)
            and (self.groups is None or member.group in self.groups)
        )

    def gains(self, member: Member, former_group: str | None) -> bool:
        """Whether a move brought the student in, so that their stops are news here."""
        return self.includes(member) and not self.includes(member._replace(group=former_group))

    def loses(self, member: Member, former_group: str | None) -> bool:
        """Whether a move took the student out."""
        return self.includes(member._replace(group=former_group)) and not self.includes(member)


class Announcement(NamedTuple):
    """An event of a decision stream as JSON, and the cursor from which the stream goes on after it.

    A reset has no record. It says that the current decisions follow, in place of all earlier ones.
    """

    cursor: str
    record: bytes
    kind: Literal["decision", "erasure", "departure", "reset"] = "decision"


RESET = Announcement("unfinished", b"", "reset")
"""No host knows its cursor, so a listener that is cut off after it starts again."""


def erasure_notice(cursor: str, course: str, key: bytes, student_id: str | None) -> Announcement:
    """No id is stored for an erased student, so it is known only if this process remembers it."""
    notice = {"type": "erasure", "course": course, "student_id": student_id}
    return Announcement(
        cursor, msgspec.json.encode(notice | {"student_key": key.decode()}), "erasure"
    )


def departure_notice(cursor: str, member: Member) -> Announcement:
    """Says that a student has left the stream's groups, and not where they went."""
    notice = {"type": "departure", "course": member.course, "student_id": member.student_id}
    return Announcement(cursor, msgspec.json.encode(notice), "departure")


def addressed_to(group: str | None, record: bytes) -> bytes:
    """A decision as JSON, with the group that its student is in now."""
    if group is None or b'"group":%b,' % msgspec.json.encode(group) in record:
        return record
    return msgspec.json.encode(msgspec.json.decode(record) | {"group": group})


class Notifier:
    """Streams by the student, groups or course that they follow, so that none wakes for others."""

    def __init__(self) -> None:
        self.closed = False
        self._listeners: defaultdict[Audience, set[asyncio.Event]] = defaultdict(set)

    @contextmanager
    def listen(self, audience: Audience) -> Iterator[asyncio.Event]:
        course, student_id, groups = audience
        woken, keys = asyncio.Event(), {Audience(course, student_id)}
        if student_id is None and groups is not None:
            keys = {Audience(course, groups=(group,)) for group in groups}
        for key in keys:
            self._listeners[key].add(woken)
        try:
            yield woken
        finally:
            for key in keys:
                self._listeners[key].remove(woken)
                if not self._listeners[key]:
                    del self._listeners[key]

    def notify(self, members: Iterable[tuple[str, str, str | None]]) -> None:
        keys = set()
        for course, student_id, group in members:
            keys |= {Audience(course), Audience(course, student_id)}
            if group is not None:
                keys.add(Audience(course, groups=(group,)))
        for key in keys:
            for woken in self._listeners.get(key, ()):
                woken.set()

    def notify_all(self) -> None:
        for listeners in self._listeners.values():
            for woken in listeners:
                woken.set()

    def close(self) -> None:
        """End every stream, so that the server can stop."""
        self.closed = True
        self.notify_all()
