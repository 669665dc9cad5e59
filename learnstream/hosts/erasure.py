"""What an erasure shuts out. The workers and the embedded host share this rule."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from learnstream.engine.history import Arrival
from learnstream.engine.timeline import CLOCK_ERROR_SECONDS, dated_by_arrival, seconds_of
from learnstream.schemas.event_structs import EventStruct

ERASED_CAUSE = "the student was erased, and the event is not dated after the erasure"


class Erasure(NamedTuple):
    """Where an erasure stands in its journal partition, and the Unix time that it reaches to."""

    offset: int
    at: float


def reach(now: float, erased: Iterable[Arrival]) -> float:
    """The time up to which an erasure shuts events out.

    It covers a game's fast clock. A date far ahead counts as its arrival, and locks nobody out.
    """
    return max([now, *(seconds_of(dated_by_arrival(*arrival)) or now for arrival in erased)])


def plausible_reach(erased_at: float, marked_at: float) -> float:
    """The reach of a mark from an export or an older release, which may lie years ahead."""
    return min(erased_at, marked_at + CLOCK_ERROR_SECONDS)


def admits(event: EventStruct, erased_at: float, arrived_at: float) -> bool:
    """Whether an event that arrived after an erasure is new play, rather than a late upload.

    An event with no date, or with one in the future, could be of any age, so it is shut out.
    """
    if event.timestamp is None:
        return False
    return erased_at < event.timestamp.timestamp() <= arrived_at + CLOCK_ERROR_SECONDS


def survives(event: EventStruct, offset: int, arrived_ms: int, erasures: Sequence[Erasure]) -> bool:
    """Whether a journal record counts, given its student's erasures (at least one)."""
    last = max(erasures)
    return offset > last.offset and admits(event, last.at, arrived_ms / 1000)
