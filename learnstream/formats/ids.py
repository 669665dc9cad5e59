"""Ids for events whose source has none. They are stored, so this recipe never changes.

An id's stem is a digest of `ascii((type, course, student_id, time, own fields, values))`. The
parts are spelt separately here, so that a table spells each distinct one only once. `ascii`
depends on no library, nor on the Unicode version as `repr` does.
"""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from hashlib import blake2b

from learnstream.schemas.event_structs import AnyEvent

PENDING = "\0pending"
"""Stands in for an id until the event's content and rank are known."""
NO_TIME = -1
"""In place of microseconds since 1970."""
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_MICROSECOND = timedelta(microseconds=1)


def microseconds(moment: datetime | None) -> int:
    return NO_TIME if moment is None else (moment - EPOCH) // _MICROSECOND


def spell_student(course: str, student_id: str) -> bytes:
    return b"%a, %a" % (course, student_id)


def spell_content(event: AnyEvent) -> tuple[bytes, bytes]:
    """The type, and its own fields. Play leaves out the group, which a later export may change."""
    own: tuple[object, ...]
    if event.type == "response":
        own = (event.item, sorted(event.skills), event.correct, event.attempt or 1, event.location)
    elif event.type == "action":
        own = (event.action, event.target, event.location)
    elif event.type == "resume":
        own = (sorted(event.skills),)
    elif event.type == "profile":
        own = (event.group,)
    elif event.type == "rename":
        own = (event.skill, event.to)
    else:
        own = (event.target, event.correct) if event.type == "regrade" else (event.target,)
    return b"%a" % event.type, b"%a" % (own,)


def spell_values(values: Mapping[str, float | str]) -> bytes:
    return b"%a" % sorted(values.items())


def stems(parts: Iterable[tuple[bytes, tuple[bytes, bytes], bytes, int]]) -> bytes:
    """8 bytes for each event, from its spelt student, content and values, and its time."""
    return b"".join(
        [
            blake2b(
                b"(%b, %b, %a, %b, %b)" % (kind, student, None if at < 0 else at, own, values),
                digest_size=8,
            ).digest()
            for student, (kind, own), values, at in parts
        ]
    )


def fingerprint(event: AnyEvent) -> int:
    """The stem of one event."""
    student, values = spell_student(event.course, event.student_id), getattr(event, "values", {})
    parts = (student, spell_content(event), spell_values(values), microseconds(event.timestamp))
    return int.from_bytes(stems([parts]))


def digest(content: bytes) -> int:
    return int.from_bytes(blake2b(content, digest_size=8).digest())


def derived_id(stem: int, rank: int) -> str:
    return f"{stem:016x}-{rank}"
