"""When a mastered skill is due for review."""

from collections.abc import Sequence
from math import log

from learnstream.engine.learning import rows
from learnstream.engine.learning.student import DAY, rest_until

REVIEW_BELOW = 0.85
"""A review is due when the chance on a typical item has faded to this."""

_SOONEST, _LATEST = DAY / 2, 365 * DAY
_STEP = 3600
"""Rests are whole hours. Batch size can move a chance by 1e-6, and so a rest by seconds."""
_MOST_FADING = 3.4
"""However sure the model is, a skill that has never been reviewed is due within a month."""
_SLOWEST_RATE = 0.01
_SUREST = 0.999


def review_time(answered_at: float, reading: Sequence[float], was_due: float | None) -> float:
    """Unix time, in whole seconds, from a pair's `rows.READING` just after an answer.

    A review that was due stays due until the chance is back at the threshold.
    """
    chance = min(max(reading[rows.P_CORRECT], REVIEW_BELOW), _SUREST)
    if chance == REVIEW_BELOW and was_due is not None and was_due <= answered_at:
        return was_due
    fall = log(chance / (1 - chance) * (1 - REVIEW_BELOW) / REVIEW_BELOW)
    faded = min(fall / max(reading[rows.FADING_RATE], _SLOWEST_RATE), _MOST_FADING)
    rest = rest_until(faded, reading[rows.LASTS])
    return float(round(answered_at) + _STEP * round(min(max(rest, _SOONEST), _LATEST) / _STEP))
