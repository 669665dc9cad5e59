"""How a change of a course reaches the answers that were given before it.

An answer is journalled as it came, and takes its item's skills each time that it is applied. A host
keeps the keys of each student's answers that named no skills, and derives those whose key changes.
"""

from collections.abc import Iterable
from zlib import crc32

from learnstream.engine.history import Arrival
from learnstream.schemas.event_structs import EventStruct
from learnstream.tutoring.contents import Content, Contents


def answer_key(event: EventStruct) -> int | None:
    """None unless the event's skills are the course's to give."""
    if event.type == "result":
        return _key(event.course, f"\0{event.test}")
    if event.type != "response" or event.skills or not event.item:
        return None
    return _key(event.course, event.item)


def retagged_keys(old: Contents, new: Contents, courses: Iterable[str]) -> set[int]:
    """The keys of the answers in these courses that now count for other skills.

    A collision costs a needless derivation, and nothing else.
    """
    return {
        _key(course, item)
        for course in courses
        for item in _retagged(old.of(course), new.of(course))
    }


def tagged_history(contents: Contents, history: Iterable[Arrival]) -> list[Arrival]:
    """The events with the skills that they now count for."""
    return [Arrival(contents.tagged(event), at) for event, at in history]


def _retagged(old: Content, new: Content) -> list[str]:
    tests = (one for one in old.tests | new.tests if old.tests.get(one) != new.tests.get(one))
    return [*new.retagged_since(old), *(f"\0{test}" for test in tests)]


def _key(course: str, item: str) -> int:
    return crc32(f"{course}\0{item}".encode())
