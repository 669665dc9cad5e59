"""A logistic likelihood under Gaussian beliefs: assumed-density filtering (Opper, 1998)."""

import math

from learnstream.models.compiled import arithmetic

_LARGEST_LOGIT = 30.0


@arithmetic
def spread(variance: float) -> float:
    """What an uncertain logit is divided by to give its mean chance (MacKay, 1992)."""
    return math.sqrt(1 + math.pi / 8 * variance)


@arithmetic
def chance(logit: float, guess: float) -> float:
    """The chance of a right answer, where a blind guess has the chance `guess`."""
    return guess + (1 - guess) / (1 + math.exp(-min(max(logit, -_LARGEST_LOGIT), _LARGEST_LOGIT)))


@arithmetic
def slope(logit: float, guess: float, correct: float, width: float) -> tuple[float, float]:
    """The gradient and the information of an answer, for a logit that was divided by `width`.

    A belief's mean then moves by `variance * gradient`, and its variance falls by
    `variance ** 2 * information`.
    """
    known, right = chance(logit, 0.0), chance(logit, guess)
    telling = known / right / width
    return (correct - right) * telling, right * (1 - right) * telling**2
