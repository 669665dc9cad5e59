"""How a skill fades, and how practice makes it last. Review times follow this under every model.

A skill's *span* is the time scale of its fading, like the stability of FSRS (Ye, Su and Cao, 2022).
It rises with the span before it and never with a wrong answer, so wrong answers cannot lengthen it.
"""

import math

from learnstream.models.compiled import arithmetic

MINUTE, HOUR, DAY = 60.0, 3600.0, 24 * 3600.0
MOST_FADING = 4.0
FIRST_SPAN = 2 * DAY

_SHORTEST_SPAN, _LONGEST_SPAN = DAY / 10, 1000 * DAY
_GAIN = 3.0
_KEPT_WHEN_WRONG = 0.6


@arithmetic
def fading(rest: float, span: float) -> float:
    """How far a skill has faded after `rest` seconds: a power law that begins after an hour."""
    return min(math.log1p((rest - HOUR) / span), MOST_FADING) if rest > HOUR else 0.0


@arithmetic
def freshness(rest: float) -> float:
    """How much the student's latest answers say about a skill after that rest, from 1 to 0."""
    return 1 / (1 + (rest - HOUR) / DAY) if rest > HOUR else 1.0


@arithmetic
def span_after(span: float, rest: float, correct: float) -> float:
    """A right answer lengthens the span by how far the skill had faded; a wrong one shortens it."""
    if correct:
        return min(span * (1 + _GAIN * fading(rest, span)), _LONGEST_SPAN)
    return max(span * _KEPT_WHEN_WRONG, _SHORTEST_SPAN)
