"""A student's own clock, which only moves forward whatever the timestamps do."""

import math
from datetime import datetime

import msgspec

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
