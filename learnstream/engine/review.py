"""When a mastered skill is due for review."""

from collections.abc import Sequence
from math import log

from learnstream.engine.learning import rows
from learnstream.engine.learning.student import DAY, rest_until

REVIEW_BELOW = 0.8
"""A review is due when the chance on a typical item has faded to this."""

_SOONEST, _LATEST = DAY / 2, 365 * DAY
_SLOWEST_RATE = 0.01
_SUREST = 0.999


def review_time(answered_at: float, reading: Sequence[float]) -> float:
    """Unix time, in whole seconds, from a pair's `rows.READING` just after an answer."""
    chance = min(max(reading[rows.P_CORRECT], REVIEW_BELOW), _SUREST)
    fall = log(chance / (1 - chance) * (1 - REVIEW_BELOW) / REVIEW_BELOW)
    rest = rest_until(fall / max(reading[rows.FADING_RATE], _SLOWEST_RATE), reading[rows.LASTS])
    return float(round(answered_at + min(max(rest, _SOONEST), _LATEST)))
