"""Ids for events whose source has none. They are stored, so this recipe never changes.

An id's stem is a digest of `ascii((type, course, student_id, time, own fields, values))`. The
parts are spelt separately here, so that a table spells each distinct one only once. `ascii`
depends on no library, nor on the Unicode version as `repr` does.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from hashlib import blake2b

from msgspec.json import encode

from learnstream.schemas.event_structs import EventStruct

PENDING = "\0pending"
"""Stands in for an id until the event's content and rank are known."""
NO_TIME = -1
"""In place of microseconds since 1970."""
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)

_HASHER = blake2b(digest_size=8)


def microseconds(moment: datetime | None) -> int:
    return NO_TIME if moment is None else (moment - EPOCH) // MICROSECOND


def spell_student(course: str, student_id: str) -> bytes:
    return b"%a, %a" % (course, student_id)


@cache
def spell_type(kind: str) -> bytes:
    return b"(%a" % kind


def spell_content(event: EventStruct) -> bytes:
    """The type's own fields. Play leaves out the group, which a later export may change."""
    own: tuple[object, ...]
    if event.type == "response":
        own = (event.item, sorted(event.skills), event.correct, event.attempt or 1, event.location)
    elif event.type == "action":
        own = (event.action, event.target, event.location)
    elif event.type == "resume":
        own = (sorted(event.skills),)
    elif event.type == "profile" or event.type == "enrol":
        own = (event.group,)
    elif event.type == "result":
        own = (event.test, sorted(event.marks.items()), event.total)
    elif event.type == "rename":
        own = (event.skill, event.to)
    else:
        own = (event.target, event.correct) if event.type == "regrade" else (event.target,)
    return b"%a" % (own,)


def spell_values(values: Mapping[str, float | str]) -> bytes:
    return b"%a)" % sorted(values.items())


def stems(
    kinds: Iterable[bytes],
    students: Iterable[bytes],
    contents: Iterable[bytes],
    values: Iterable[bytes],
    times: Sequence[int],
) -> bytes:
    """8 bytes for each event, from its spelt parts and its time."""
    spelt_times = encode(times)[1:-1].replace(b"%d" % NO_TIME, b"None").split(b",")
    found = []
    for text in map(b", ".join, zip(kinds, students, spelt_times, contents, values, strict=False)):
        hasher = _HASHER.copy()
        hasher.update(text)
        found.append(hasher.digest())
    return b"".join(found)


def fingerprint(event: EventStruct) -> int:
    """The stem of one event."""
    spelt = (
        [spell_type(event.type)],
        [spell_student(event.course, event.student_id)],
        [spell_content(event)],
        [spell_values(getattr(event, "values", {}))],
    )
    return int.from_bytes(stems(*spelt, [microseconds(event.timestamp)]))


def digest(content: bytes) -> int:
    return int.from_bytes(blake2b(content, digest_size=8).digest())


def derived_ids(stem_bytes: bytes, ranks: Iterable[int]) -> list[str]:
    """An id for each 8 bytes of stem, and its rank."""
    pairs = zip(stem_bytes.hex(" ", 8).split(), ranks, strict=True)
    return [f"{stem}-{rank}" for stem, rank in pairs]
