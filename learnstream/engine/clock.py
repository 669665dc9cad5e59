"""A student's own clock, which only moves forward whatever the timestamps do."""

import math
from datetime import datetime
from typing import NamedTuple

LONGEST_GAP_SECONDS = 366 * 24 * 3600.0


class Clock(NamedTuple):
    """`elapsed` is the sum of all gaps; the others are the last and the highest timestamp."""

    elapsed: float = 0.0
    previous: float | None = None
    latest: float = 0.0


def advance(clock: Clock, timestamp: datetime | None) -> tuple[Clock, float, bool]:
    """The clock after an event, the seconds since the one before (NaN if unknown), and lateness."""
    if timestamp is None:
        return clock, math.nan, False
    now = timestamp.timestamp()
    elapsed, previous, latest = clock
    if previous is None:
        return Clock(elapsed, now, now), math.nan, False
    # Measuring from `latest` keeps a late event from stretching the next gap. Falling back to
    # `previous` keeps one timestamp from the far future from stopping the clock for good.
    gap = min(max(now - (latest if now >= latest else previous), 0.0), LONGEST_GAP_SECONDS)
    return Clock(elapsed + gap, now, max(latest, now)), gap, now < previous
