"""What an erasure shuts out. The workers and the embedded host share this rule."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from pydantic_core import to_json

from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Event, parse_event

ERASED_CAUSE = "the student was erased, and the event is not dated after the erasure"

_CLOCK_ERROR_SECONDS = 300.0


class Erasure(NamedTuple):
    """Where an erasure stands in its journal partition, and the Unix time that it reaches to."""

    offset: int
    at: float


def admits(event: Event, erased_at: float, arrived_at: float) -> bool:
    """Whether an event that arrived after an erasure is new play, rather than a late upload.

    An event with no date, or with one in the future, could be of any age, so it is shut out.
    """
    if event.timestamp is None:
        return False
    return erased_at < event.timestamp.timestamp() <= arrived_at + _CLOCK_ERROR_SECONDS


def survives(event: Event, offset: int, arrived_ms: int, erasures: Sequence[Erasure]) -> bool:
    """Whether a journal record counts, given its student's erasures (at least one)."""
    last = max(erasures)
    return offset > last.offset and admits(event, last.at, arrived_ms / 1000)


def courses_in(records: Iterable[bytes], student_id: str) -> set[str]:
    """The courses of this student's events, among events as `dump_event` wrote them."""
    courses, written = set(), b'"student_id":' + to_json(student_id)
    for record in records:
        if written in record:
            with suppress(InputError):
                if (event := parse_event(record)).student_id == student_id:
                    courses.add(event.course)
    return courses
