"""When a mastered skill is due for review."""

from collections.abc import Sequence
from math import inf, isnan, log

from learnstream.models.online import rows
from learnstream.models.online.features import DAY, rest_until

REVIEW_BELOW = 0.85
"""A review is due by the time that the chance on a typical item has faded to this."""

_SOONEST, _LATEST = DAY / 2, 365 * DAY
_STEP = 3600
"""Rests are whole hours. Rounding can move a chance by 1e-6, and so a rest by seconds."""
_SHARE_OF_THE_SPAN = 0.5
"""However sure the model is, a rest is at most this share of the skill's span. So a skill that was
mastered in one sitting is due in twelve hours, and each good review puts off the next."""
_MOST_FADING = 3.4
"""Under a model that keeps no span, this makes every review due within a month."""
_SLOWEST_RATE = 0.01
_SUREST = 0.999


def review_time(answered_at: float, reading: Sequence[float], was_due: float | None) -> float:
    """When the skill is next due, in whole Unix seconds, from its reading just after an answer.

    A review that was due stays due until the chance is back at the threshold.
    """
    chance = _within(reading[rows.P_CORRECT], REVIEW_BELOW, _SUREST)
    if chance == REVIEW_BELOW and was_due is not None and was_due <= answered_at:
        return was_due
    fall = log(chance / (1 - chance) * (1 - REVIEW_BELOW) / REVIEW_BELOW)
    rate, span = _within(reading[rows.FADING_RATE], _SLOWEST_RATE, inf), reading[rows.SPAN]
    faded = _within(fall / rate, -inf, _MOST_FADING)
    longest = inf if isnan(span) else _SHARE_OF_THE_SPAN * span
    rest = _within(rest_until(faded, DAY if isnan(span) else span), -inf, longest)
    return float(round(answered_at) + _STEP * round(_within(rest, _SOONEST, _LATEST) / _STEP))


def _within(value: float, low: float, high: float) -> float:
    """`min(max(value, low), high)`, which costs several times as much."""
    return low if value < low else high if value > high else value
