"""How a skill fades, and how practice makes it last. Review times follow this under every model.

A skill's *span* is the time scale of its fading, and its *difficulty*, from 0 to 1, slows the
span's growth. They play the parts of stability and difficulty in FSRS (Ye, Su and Cao, 2022). No
answer puts a worse memory ahead of a better one, so wrong answers never lengthen a span.
"""

import math

from learnstream.models.arrays import Row
from learnstream.models.compiled import arithmetic

MINUTE, HOUR, DAY = 60.0, 3600.0, 24 * 3600.0
MOST_FADING = 4.0
FIRST_SPAN = 2 * DAY

_SHORTEST_SPAN, _LONGEST_SPAN = DAY / 5, 1000 * DAY
_GAIN, _GAIN_LOST_TO_DIFFICULTY = 3.0, 0.6
_EASED_BY_A_REVIEW = 0.1


@arithmetic
def fading(rest: float, span: float) -> float:
    """How far a skill has faded after `rest` seconds: a power law that begins after an hour."""
    return min(math.log1p((rest - HOUR) / span), MOST_FADING) if rest > HOUR else 0.0


@arithmetic
def freshness(rest: float) -> float:
    """How much the student's latest answers say about a skill after that rest, from 1 to 0."""
    return 1 / (1 + (rest - HOUR) / DAY) if rest > HOUR else 1.0


@arithmetic
def update_memory(skill: Row, rest: float, correct: float) -> None:
    """Change the span and the difficulty of a `STUDENT_SKILL` by an answer after that rest.

    A right one gains as much as had faded, so more of them in one sitting gain nothing.
    """
    if correct >= 0.5:
        gain = _GAIN * (1 - _GAIN_LOST_TO_DIFFICULTY * skill.difficulty)
        skill.span = min(skill.span * (1 + gain * fading(rest, skill.span)), _LONGEST_SPAN)
        skill.difficulty *= 1 - _EASED_BY_A_REVIEW * (1 - freshness(rest))
    else:
        skill.span = max(skill.span / 2, _SHORTEST_SPAN)
        skill.difficulty = (skill.difficulty + 1) / 2
