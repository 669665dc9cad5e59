"""The share of a skill's next five answers that a student will get right."""

from dataclasses import dataclass

import numpy as np

from learnstream.engine.arrays import Floats, Ints, logit, sigmoid
from learnstream.engine.parameters import Parameters
from learnstream.engine.practice import Practice

FORECAST_HORIZON = 5

_WINDOWS = np.array([[1], [FORECAST_HORIZON], [20]])


def forecast_features(chance: Floats, practice: Practice) -> Floats:
    """One row for each pair, from its `p_correct` (the first column) and its record."""
    level, attempts = logit(chance), practice.attempts + 1.0
    rights = np.bitwise_count(practice.history & ((1 << _WINDOWS) - 1))
    odds = (rights + 1.0) / (np.minimum(practice.attempts, _WINDOWS) - rights + 1.0)
    return np.array([level, level / attempts, 1 / attempts, np.log(attempts), *np.log(odds)]).T


@dataclass(frozen=True, eq=False)
class Forecast(Parameters):
    """A logistic calibration of one predictor, with an offset for each skill row."""

    weights: Floats
    offsets: Floats

    def share_right(self, chance: Floats, practice: Practice, skills: Ints) -> Floats:
        return sigmoid(forecast_features(chance, practice) @ self.weights + self.offsets[skills])
