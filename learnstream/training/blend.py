"""Weighing the skill models on validation students."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from learnstream.engine.arrays import Bools, Floats
from learnstream.training.regression import Term, regress

_PENALTY = 30.0
_INTERCEPT_PENALTY = 100.0
_WORTH_SERVING = 0.05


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
    """No weight is negative, and a model that adds next to nothing gets none: it costs time."""
    names = list(logits)
    while len(names) > 1:
        members = np.stack([logits[name] for name in names], axis=1)
        terms = [
            Term(members, _PENALTY, 1 / len(names), floor=0.0),
            Term(np.ones((len(correct), 1)), _INTERCEPT_PENALTY),
        ]
        weights, (intercept,) = regress(terms, correct)
        if weights.min() >= _WORTH_SERVING:
            return Weighting(dict(zip(names, weights.tolist(), strict=True)), float(intercept))
        del names[weights.argmin()]
    return equal_weights(names)
