"""When a mastered skill is due for review."""

from collections.abc import Sequence

from learnstream.models.online import rows
from learnstream.models.online.memory import DAY, HOUR

_SHARE_OF_THE_SPAN = 1 / 3
"""Early, since `next` lets a review wait while there is practice. benchmarks/school_year set it."""
_SOONEST, _LATEST = DAY / 2, 365 * DAY


def review_time(answered_at: float, reading: Sequence[float]) -> float:
    """When the skill is next due, in whole Unix seconds, from its reading just after an answer.

    The rest follows the span alone. The chance would not do: the right answers that make up for a
    lapse raise it for a day, and would earn a longer rest than no lapse.
    """
    rest = min(_SOONEST + _SHARE_OF_THE_SPAN * reading[rows.SPAN], _LATEST)
    return float(round(answered_at) + HOUR * round(rest / HOUR))
