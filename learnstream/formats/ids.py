"""Ids for events whose source has none. They are stored, so this recipe never changes."""

from datetime import UTC, datetime, timedelta
from hashlib import blake2b

from learnstream.schemas.events import Event

PENDING = "?"
"""Stands in for an id until the event's content and rank are known."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def fingerprint(event: Event) -> int:
    """64 bits for what happened. Play leaves out the group, which a later export may change."""
    own: tuple[object, ...]
    if event.type == "response":
        own = (event.item, sorted(event.skills), event.correct, event.attempt, event.location)
    elif event.type == "action":
        own = (event.action, event.target, event.location)
    else:
        own = (sorted(event.skills),) if event.type == "resume" else (event.group,)
    values = [] if event.type == "resume" else sorted(event.values.items())
    when = event.timestamp and microseconds(event.timestamp)
    # `ascii` depends on no library, nor on the Unicode version as `repr` does.
    return digest(ascii((event.type, event.course, event.student_id, when, own, values)).encode())


def digest(content: bytes) -> int:
    return int.from_bytes(blake2b(content, digest_size=8).digest())


def derived_id(stem: int, rank: int) -> str:
    return f"{stem:016x}-{rank}"
