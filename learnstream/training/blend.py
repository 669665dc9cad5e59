"""Weighing the skill models on validation students."""

from collections.abc import Mapping
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from learnstream.models.arrays import Bools, Floats
from learnstream.training.regression import Term, log_loss, regress

_PENALTY = 30.0
_INTERCEPT_PENALTY = 100.0
_WORTH_SERVING = 4e-4
"""In log loss for each answer."""


class Weighting(NamedTuple):
    """`engine.skills.blend.Blend`'s weights."""

    weights: dict[str, float]
    intercept: float = 0.0

    def logits(self, by_model: Mapping[str, Floats]) -> Floats:
        members = [by_model[name] for name in self.weights]
        blended: Floats = self.intercept + np.array([*self.weights.values()]) @ np.array(members)
        return blended


def equal_weights(names: list[str]) -> Weighting:
    """The blend when there are no validation students."""
    return Weighting(dict.fromkeys(names, 1 / len(names)))


def fit_blend(logits: Mapping[str, Floats], correct: Bools) -> Weighting:
    """The best weights, none negative. A model that adds next to nothing gets none."""
    blend, loss = _weigh(logits, list(logits), correct)
    tolerated = loss + _WORTH_SERVING
    while len(names := list(blend.weights)) > 1:
        fewer = [[name for name in names if name != dropped] for dropped in names]
        smaller, loss = min((_weigh(logits, kept, correct) for kept in fewer), key=itemgetter(1))
        if loss > tolerated:
            break
        blend = smaller
    return blend


def _weigh(
    logits: Mapping[str, Floats], names: list[str], correct: Bools
) -> tuple[Weighting, float]:
    """A lone model is left as it is: its own fit has calibrated it."""
    blend = equal_weights(names)
    if len(names) > 1:
        members = np.stack([logits[name] for name in names], axis=1)
        terms = [
            Term(members, _PENALTY, 1 / len(names), floor=0.0),
            Term(np.ones((len(correct), 1)), _INTERCEPT_PENALTY),
        ]
        weights, (intercept,) = regress(terms, correct)
        if weights.any():
            blend = Weighting(dict(zip(names, weights.tolist(), strict=True)), float(intercept))
    return blend, float(log_loss(blend.logits(logits), correct).mean())
