"""When an event counts as having happened, given that its sender's clock may be wrong.

Only an upload goes before events that arrived earlier. All else counts in order of arrival.
"""

from datetime import UTC, datetime
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from learnstream.schemas.event_structs import EnrolStruct, EventStruct, ResultStruct
from learnstream.schemas.identity import StudentKey

CLOCK_ERROR_SECONDS = 300.0
"""How far clocks and deliveries may differ before an event counts as late, or as misdated."""
LIVE_SECONDS = 1800.0
"""An event that seems no older than this is taken for live play, on a clock that may be slow."""
_STEADY_GAPS = 3
_STEADY_SECONDS = 60.0
_JITTER_SECONDS = 2.0
_SAME_POST_SECONDS = 0.5

_Event = TypeVar("_Event", bound=EventStruct)


class Arrival(NamedTuple):
    """An event in a journal, and the Unix time at which it came; None for one from a file."""

    event: EventStruct
    at: float | None = None


class Lag(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A student's last answer, if it seemed too old to be live. Part of a stored state."""

    stated: float
    arrived_at: float
    steady_gaps: int = 0
    """How many posts have followed the first of the present run, and kept its offset."""
    slow_by: float = 0.0
    run_from: float = 0.0
    """The timestamp at which the run began."""
    offset: float = 0.0
    """How long after that timestamp its answer arrived."""


def dated(
    event: _Event, stated: float, arrived_at: float, latest: float, lag: Lag | None
) -> tuple[_Event, float, Lag | None]:
    """Play under the time at which it counts, that time, and the student's lag after it.

    `stated` is its timestamp, and `latest` the highest time of the student's earlier play.
    """
    if event.type == "result":  # It is not by the student's clock, and may come at any time.
        is_ahead = stated > arrived_at + CLOCK_ERROR_SECONDS
        event = _moved(event, arrived_at) if is_ahead else event
        return event, seconds_of(event) or stated, lag
    moment, is_live = stated, False
    if event.sender_timestamp is None:  # Otherwise the clock is known, and nothing is guessed.
        if event.type == "response":
            lag = _lag_after(lag, stated, arrived_at)
        if lag:
            moment += _slow_by(lag, stated, arrived_at)
        is_live = moment >= arrived_at - LIVE_SECONDS
    if moment > arrived_at + CLOCK_ERROR_SECONDS:
        moment, is_live = arrived_at, True
    if moment < latest and (is_live or moment >= latest - CLOCK_ERROR_SECONDS):
        moment = latest
    if moment == stated:
        return event, moment, lag
    event = _moved(event, moment)
    return event, seconds_of(event) or moment, lag  # A timestamp holds whole microseconds.


class Dating:
    """Dates each event of a journal in turn, as stepping forward did."""

    def __init__(self) -> None:
        self.students: dict[StudentKey, tuple[float, Lag | None]] = {}
        """Each one's `latest` and lag."""

    def __call__(self, arrival: Arrival) -> EventStruct:
        event, arrived_at = arrival
        if arrived_at is None:
            return event
        if (stated := seconds_of(event)) is None:
            if event.type == "enrol" or event.type == "result":
                return _with_made_at(event, arrived_at)
            return event
        if event.type in ("void", "regrade", "rename", "enrol"):
            return dated(event, stated, arrived_at, 0.0, None)[0]
        latest, lag = self.students.get(key := (event.course, event.student_id), (0.0, None))
        event, moment, lag = dated(event, stated, arrived_at, latest, lag)
        self.students[key] = max(latest, moment), lag
        return event


def seconds_of(event: EventStruct) -> float | None:
    """The event's timestamp as Unix time."""
    return event.timestamp.timestamp() if event.timestamp else None


def _with_made_at(event: EnrolStruct | ResultStruct, arrived_at: float) -> EventStruct:
    """An undated event with its time, in a field that is no part of its content."""
    if event.made_at and event.made_at.timestamp() <= arrived_at + CLOCK_ERROR_SECONDS:
        return event
    return replace(event, made_at=datetime.fromtimestamp(arrived_at, UTC))


def _moved(event: _Event, moment: float) -> _Event:
    stated = event.sender_timestamp or event.timestamp
    return replace(event, timestamp=datetime.fromtimestamp(moment, UTC), sender_timestamp=stated)


def _lag_after(lag: Lag | None, stated: float, arrived_at: float) -> Lag | None:
    if stated >= arrived_at - LIVE_SECONDS:
        return None
    if lag is None:
        return Lag(stated, arrived_at)
    if arrived_at - lag.arrived_at > _SAME_POST_SECONDS:
        lag = _judged(lag)
    slow_by = _slow_by(lag, stated, arrived_at)
    return replace(lag, stated=stated, arrived_at=arrived_at, slow_by=slow_by)


def _judged(lag: Lag) -> Lag:
    """The lag once its post is over, of which only the last answer was sent without waiting.

    The offset from timestamp to arrival stays the same on a slow clock, and shrinks in an upload.
    """
    offset = lag.arrived_at - lag.stated
    if abs(offset - lag.offset) > _JITTER_SECONDS:
        return replace(lag, steady_gaps=0, run_from=lag.stated, offset=offset)
    steady_gaps = min(lag.steady_gaps + 1, _STEADY_GAPS)
    is_slow = steady_gaps == _STEADY_GAPS and lag.stated - lag.run_from >= _STEADY_SECONDS
    return replace(lag, steady_gaps=steady_gaps, slow_by=offset if is_slow else lag.slow_by)


def _slow_by(lag: Lag, stated: float, arrived_at: float) -> float:
    """An event that the correction would put in the future is from another clock."""
    return lag.slow_by if stated + lag.slow_by <= arrived_at + CLOCK_ERROR_SECONDS else 0.0
