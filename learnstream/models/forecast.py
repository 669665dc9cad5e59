"""The share of a skill's next five answers that a student will get right."""

import math
from dataclasses import dataclass

import numpy as np

from learnstream.models.arrays import Floats, Ints, logit, sigmoid
from learnstream.models.compiled import arithmetic, in_place
from learnstream.models.parameters import Parameters
from learnstream.models.practice import Practice

FORECAST_HORIZON = 5

_FEATURES = 7
_LONG_RUN = 20
_RECORD = 10
_BENEFIT_OF_DOUBT = 6


def forecast_features(chance: Floats, practice: Practice) -> Floats:
    """One row for each pair, from its `p_correct` (the first column) and its record."""
    features = np.empty((len(chance), _FEATURES))
    _describe(*_plain(chance, practice), features)
    return features


@dataclass(frozen=True, eq=False)
class Forecast(Parameters):
    """A logistic calibration of one predictor, with an offset for each skill row."""

    weights: Floats
    offsets: Floats

    def share_right(self, chance: Floats, practice: Practice, skills: Ints) -> Floats:
        """A student who was mostly wrong is held to their own record, as if it had a few more
        right answers: on a skill that everyone passed, training met no one like them.
        """
        shares = self.offsets[skills]
        _calibrate(*_plain(chance, practice), self.weights, shares)
        return shares


def _plain(chance: Floats, practice: Practice) -> tuple[Floats, Ints, Ints]:
    """Copies, since a kernel would be compiled again for a column or for a read-only array."""
    return np.array(chance, float), practice.attempts.copy(), practice.history.copy()


@in_place
def _describe(chance: Floats, attempts: Ints, history: Ints, features: Floats) -> None:
    for pair in range(len(chance)):
        for column, value in enumerate(_features(chance[pair], attempts[pair], history[pair])):
            features[pair, column] = value


@in_place
def _calibrate(
    chance: Floats, attempts: Ints, history: Ints, weights: Floats, shares: Floats
) -> None:
    """`shares` come as the offsets."""
    for pair in range(len(chance)):
        for column, value in enumerate(_features(chance[pair], attempts[pair], history[pair])):
            shares[pair] += weights[column] * value
        shares[pair] = sigmoid(shares[pair])
        rights, wrongs = _lately(attempts[pair], history[pair], _RECORD)
        if rights < wrongs:
            own = (rights + _BENEFIT_OF_DOUBT) / (rights + wrongs + _BENEFIT_OF_DOUBT)
            shares[pair] = min(shares[pair], own)


@arithmetic
def _features(chance: float, attempts: int, history: int) -> tuple[float, ...]:
    level, tries = logit(chance), attempts + 1.0
    return (
        level,
        level / tries,
        1 / tries,
        math.log(tries),
        _log_odds(attempts, history, 1),
        _log_odds(attempts, history, FORECAST_HORIZON),
        _log_odds(attempts, history, _LONG_RUN),
    )


@arithmetic
def _log_odds(attempts: int, history: int, window: int) -> float:
    rights, wrongs = _lately(attempts, history, window)
    return math.log((rights + 1) / (wrongs + 1))


@arithmetic
def _lately(attempts: int, history: int, window: int) -> tuple[int, int]:
    """How many of the last `window` answers were right, and how many wrong."""
    rights = 0
    for back in range(window):
        rights += history >> back & 1
    return rights, min(attempts, window) - rights
