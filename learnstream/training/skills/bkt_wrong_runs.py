"""The rule that keeps wrong answers from adding up to mastery in a fitted BKT.

BKT adds its chance of learning after every answer, right or wrong. Unchecked, a fit can therefore
call a student who was never right a master. With `r = slip / (1 - guess)` and
`q = r / (1 - learn)`, the odds of mastery after n wrong answers are at most

    prior odds * q**n + learn / (1 - learn - r)

The rule holds this under 9 for every n, and under 1 from ten on: P(mastered) stays under 0.9, and
ends under 0.5. Forgetting only lowers it.
"""

import numpy as np

from learnstream.models.arrays import Floats
from learnstream.models.compiled import compiled, formula
from learnstream.training.skills.bkt_expectation import (
    FORGET,
    GUESS,
    LEARN,
    PRIOR,
    SLIP,
    TINY,
)

_LONG_RUN = 10
_HIGHEST_ODDS = 9.0
_LIMIT = 0.98
_HALVINGS = 24


@formula
def _strain(prior: float, learn: float, ratio: float) -> float:
    """Both conditions as one smooth number, which the rule holds at or under `_LIMIT`."""
    if learn + ratio >= 1:
        return np.inf
    kept = ratio / (1 - learn)
    from_prior = prior / (1 - prior + TINY) * (kept**_LONG_RUN + kept / _HIGHEST_ODDS)
    return from_prior + learn / (1 - learn - ratio)


@formula
def _strain_of(values: Floats) -> float:
    ratio = values[SLIP] / (1 - values[GUESS] + TINY)
    strain: float = _strain(values[PRIOR], values[LEARN], ratio)
    return strain


def can_be_kept(lowest: Floats) -> bool:
    """Whether any parameters above these keep the rule. A user's own bounds come first."""
    return bool(_strain_of(lowest) < _LIMIT)


@compiled
def pull_back(parameters: Floats, lowest: Floats) -> None:
    """Lower each row that breaks the rule, in place, until it keeps it."""
    for row in range(len(parameters)):
        while _strain_of(parameters[row]) > _LIMIT:
            for column in range(FORGET):
                parameters[row, column] -= (parameters[row, column] - lowest[column]) / 256


@compiled
def hold_to_rule(
    fitted: Floats, happened: Floats, chances: Floats, was: Floats, lowest: Floats
) -> None:
    """The M-step under the rule: lower, in place, each row of `fitted` that breaks it.

    Each parameter gives way in proportion to its part in the strain, and less the more counts it
    rests on. That is the condition for a constrained maximum, with the slopes taken at `was`.
    """
    slopes, tried = np.empty(FORGET), np.empty(FORGET)
    for row in range(len(fitted)):
        if _strain_of(fitted[row]) <= _LIMIT:
            continue
        for column in range(FORGET):
            tried[:] = was[row, :FORGET]
            tried[column] *= 1 - 1e-6
            change = (_strain_of(was[row]) - _strain_of(tried)) / (1e-6 * was[row, column] + TINY)
            slopes[column] = change * (1 - was[row, column])
        free, too_little, enough = fitted[row].copy(), -15.0, 25.0
        fitted[row, :FORGET] = was[row, :FORGET]
        for _ in range(_HALVINGS):
            middle = (too_little + enough) / 2
            for column in range(FORGET):
                share = happened[row, column] / (
                    chances[row, column] + np.exp(middle) * slopes[column] + TINY
                )
                tried[column] = max(min(share, free[column]), lowest[column])
            if _strain_of(tried) <= _LIMIT:
                enough, fitted[row, :FORGET] = middle, tried
            else:
                too_little = middle


@compiled
def highest_ratios(parameters: Floats) -> Floats:
    """For each row, the largest `slip / (1 - guess)` that an item of that skill may have."""
    ratios = np.zeros(len(parameters))
    for row in range(len(parameters)):
        for halving in range(1, _HALVINGS):
            tried = ratios[row] + 0.5**halving
            if _strain(parameters[row, PRIOR], parameters[row, LEARN], tried) <= _LIMIT:
                ratios[row] = tried
    return ratios
