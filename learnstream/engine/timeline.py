"""What stepping forward must remember so that it agrees with a student's corrected history."""

import math
from collections.abc import Mapping
from datetime import datetime
from zlib import crc32

import msgspec
from msgspec.structs import replace
from typing_extensions import TypeIs

from learnstream.engine.dating import CLOCK_ERROR_SECONDS, Lag, dated, seconds_of
from learnstream.engine.merging import MERGE_VOID, copy_id, origin
from learnstream.schemas.attempts import RecentAttempts, number_attempt
from learnstream.schemas.event_structs import (
    CorrectionStruct,
    EventStruct,
    PlayStruct,
    ResultStruct,
    ResumeStruct,
)

LONGEST_GAP_SECONDS = 366 * 24 * 3600.0


class Clock(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """`elapsed` is the sum of all gaps; the others are the last and the highest timestamp."""

    elapsed: float = 0.0
    previous: float | None = None
    latest: float = 0.0


def advance(clock: Clock, timestamp: datetime | None) -> tuple[Clock, float, bool]:
    """The clock after an event, the seconds since the one before (NaN if unknown), and lateness."""
    if timestamp is None:
        return clock, math.nan, False
    now, previous, latest = timestamp.timestamp(), clock.previous, clock.latest
    if previous is None:
        return Clock(clock.elapsed, now, now), math.nan, False
    if now < previous:
        return Clock(clock.elapsed, now, latest), 0.0, True
    # Measuring from `latest` keeps a late event from stretching the next gap. Falling back to
    # `previous` keeps one timestamp from the far future from stopping the clock for good.
    since, latest = (latest, now) if now >= latest else (previous, latest)
    gap = now - since if now - since < LONGEST_GAP_SECONDS else LONGEST_GAP_SECONDS
    return Clock(clock.elapsed + gap, now, latest), gap, False


GRADES_REMEMBERED = 4096

_NOT_A_FIRST_ATTEMPT = 2


class Timeline(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Part of a state, stored by position. A student whose events needed none of it has None."""

    unsettled: int = 0
    """Late events and corrections that the state will show only after its next derivation."""
    derivations: int = 0
    awaited: tuple[int, ...] = ()
    """Sorted checksums of the ids that a void or regrade names, and that have not come yet."""
    renamed: dict[str, str] = {}
    attempts: RecentAttempts = ()
    graded: bytes = b""
    """Checksums of the latest answers' `attempt_id`, by which a regrade is noticed."""
    lag: Lag | None = None
    latest: float = 0.0
    """The highest time of any play, if a correction took that event out of the `Clock`."""
    moved: bytes = b""
    """The `origin` of each event that a merge took to another student."""
    untaught: tuple[str, ...] = ()
    """The tests of results that came late, which teach once they are derived."""


_NEW_TIMELINE = Timeline()

Admitted = tuple[PlayStruct | ResultStruct, Timeline | None, bool]
"""What the models are given for an event, the timeline after it, and whether the event is late."""


def admit(
    event: EventStruct,
    moment: float | None,
    arrived_at: float | None,
    latest: float,
    timeline: Timeline | None,
) -> Admitted:
    """Take the next event of a journal. `moment` is its timestamp, and `latest` its student's.

    A late event or a correction changes no model. It leaves its student *unsettled*, until the
    host has `history.derive` work that student out again.
    """
    if is_correction(event):
        if moved := moved_by(event):
            timeline = timeline or _NEW_TIMELINE
            timeline = replace(timeline, moved=timeline.moved + moved)
        return held(event, timeline)
    if moment is not None:
        lag = timeline.lag if timeline else None
        if timeline and timeline.latest > latest:
            latest = timeline.latest
        if arrived_at is not None:
            event, moment, lag_now = dated(event, moment, arrived_at, latest, lag)
            if lag_now is not lag:
                timeline = replace(timeline or _NEW_TIMELINE, lag=lag_now)
        if moment < latest - (0 if event.type == "result" else CLOCK_ERROR_SECONDS):
            return held(event, timeline, is_late=True)
    if timeline and timeline.awaited and is_awaited(event, timeline):
        return held(event, timeline)
    if event.type == "result":
        return event, timeline, False
    if event.type == "response":
        if event.attempt_id:
            timeline = timeline or _NEW_TIMELINE
            if (graded := with_grade(timeline.graded, event.attempt_id)) is None:
                return held(event, timeline)
            timeline = replace(timeline, graded=graded)
        if event.attempt is None:
            timeline = timeline or _NEW_TIMELINE
            event, attempts = with_attempt_numbered(event, timeline.attempts)
            timeline = replace(timeline, attempts=attempts)
    if timeline:  # Last, since `held` renames too, and a new name can be another skill's old one.
        event = with_skills_renamed(event, timeline.renamed)
    return event, timeline, False


def held(event: EventStruct, timeline: Timeline | None, is_late: bool = False) -> Admitted:
    """A stand-in that takes a sequence number and gets a prediction, but decides nothing."""
    timeline = timeline or _NEW_TIMELINE
    stand_in: PlayStruct
    if event.type == "response":
        retry = replace(event, attempt=_NOT_A_FIRST_ATTEMPT, group=None, timestamp=None)
        stand_in = with_skills_renamed(retry, timeline.renamed)
    else:
        stand_in = ResumeStruct(
            event_id=event.event_id, student_id=event.student_id, course=event.course, skills=()
        )
    return stand_in, replace(timeline, unsettled=timeline.unsettled + 1), is_late


def is_correction(event: EventStruct) -> TypeIs[CorrectionStruct]:
    """Whether the event is a void, a regrade, a rename or an enrolment."""
    return event.type in ("void", "regrade", "rename", "enrol")


def is_awaited(event: EventStruct, timeline: Timeline | None) -> bool:
    """Whether a void or a regrade seems to have come before the event."""
    return timeline is not None and id_checksum(event.event_id) in timeline.awaited


def moved_by(event: EventStruct) -> bytes:
    """What the event adds to `Timeline.moved`."""
    if event.type == "void" and event.event_id.startswith(f"{MERGE_VOID}-"):
        return origin(event.target)
    return b""


def moved_target(event: EventStruct, timeline: Timeline) -> str | None:
    """The id of the copy, if this corrects an event that a merge has taken to another student."""
    if (event.type == "void" or event.type == "regrade") and not moved_by(event):
        is_moved = origin(event.target) in timeline.moved
        return copy_id(event.student_id, event.target) if is_moved else None
    return None


def id_checksum(event_id: str) -> int:
    """An id in `Timeline.awaited`. A collision costs a needless derivation, and nothing else."""
    return crc32(event_id.encode())


def with_grade(graded: bytes, attempt_id: str) -> bytes | None:
    """`Timeline.graded` after an answer; None if its attempt seems to have a grade already."""
    checksum = id_checksum(attempt_id).to_bytes(4)
    return None if checksum in graded else (graded + checksum)[-4 * GRADES_REMEMBERED :]


def with_skills_renamed(event: PlayStruct, renamed: Mapping[str, str]) -> PlayStruct:
    """The event with each of its skills under its present name."""
    if (event.type == "response" or event.type == "resume") and renamed.keys() & event.skills:
        names = (renamed.get(name, name) for name in event.skills)
        return replace(event, skills=tuple(dict.fromkeys(names)))
    return event


def with_attempt_numbered(
    event: PlayStruct, recent: RecentAttempts
) -> tuple[PlayStruct, RecentAttempts]:
    """The event with its attempt stated, if it is an answer, and `recent` after it."""
    if event.type != "response" or event.attempt is not None:
        return event, recent
    attempt, recent = number_attempt(recent, event.item, seconds_of(event))
    return replace(event, attempt=attempt), recent
