"""The share of a skill's next five answers that a student will get right."""

from dataclasses import dataclass

import numpy as np

from learnstream.engine.arrays import Floats, Ints, logit, sigmoid
from learnstream.engine.parameters import Parameters
from learnstream.engine.practice import Practice

FORECAST_HORIZON = 5

_WINDOWS = np.array([[1], [FORECAST_HORIZON], [20]])
_RECORD = 10
_BENEFIT_OF_DOUBT = 6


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
        """A student who was mostly wrong is held to their own record, as if it had a few more
        right answers: on a skill that everyone passed, training met no one like them.
        """
        fitted = sigmoid(forecast_features(chance, practice) @ self.weights + self.offsets[skills])
        rights, asked = practice.rights_in_last(_RECORD), np.minimum(practice.attempts, _RECORD)
        own = (rights + _BENEFIT_OF_DOUBT) / (asked + _BENEFIT_OF_DOUBT)
        return np.where(2 * rights < asked, np.minimum(fitted, own), fitted)
