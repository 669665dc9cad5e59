"""The share of a skill's next five answers that a student will get right."""

from dataclasses import dataclass

import numpy as np

from learnstream.engine.arrays import Floats, Ints, logit, sigmoid
from learnstream.engine.parameters import Parameters
from learnstream.engine.practice import Practice

FORECAST_HORIZON = 5


def forecast_features(chance: Floats, practice: Practice) -> Floats:
    """One row for each pair, from its `p_correct` and its record."""
    recent = np.minimum(practice.attempts, FORECAST_HORIZON)
    recent_share = (practice.rights_in_last(FORECAST_HORIZON) + 1) / (recent + 2)
    return np.stack([logit(chance), np.log1p(practice.attempts), logit(recent_share)], axis=1)


@dataclass(frozen=True, eq=False)
class Forecast(Parameters):
    """A logistic calibration of one predictor, with an offset for each skill row."""

    weights: Floats
    offsets: Floats

    def share_right(self, chance: Floats, practice: Practice, skills: Ints) -> Floats:
        return sigmoid(forecast_features(chance, practice) @ self.weights + self.offsets[skills])
