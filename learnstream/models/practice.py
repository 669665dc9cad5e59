"""The record of attempts that policies count, apart from any model."""

from typing import NamedTuple, TypeVar

import numpy as np

from learnstream.models.arrays import Bools, Floats, Ints
from learnstream.models.compiled import formula
from learnstream.schemas.settings import HISTORY_LENGTH

_History = TypeVar("_History", int, Ints)
_KEPT = (1 << HISTORY_LENGTH) - 1


@formula
def remember(history: _History, correct: _History) -> _History:
    """The history after one more answer: 1 for right, 0 for wrong."""
    return (history << 1 | correct) & _KEPT


class Practice(NamedTuple):
    """For each student-skill pair: first attempts since the last resume, and their outcomes."""

    attempts: Ints
    history: Ints

    def take(self, rows: Ints | Bools) -> "Practice":
        return Practice(self.attempts[rows], self.history[rows])

    def after(self, correct: Bools) -> "Practice":
        return Practice(self.attempts + 1, remember(self.history, correct.astype(np.intp)))

    def rights_in_last(self, count: int) -> Floats:
        return np.bitwise_count(self._last(count)).astype(np.float64)

    def ends_in_streak(self, length: int) -> Bools:
        return np.equal(self._last(length), (1 << length) - 1)

    def _last(self, count: int) -> Ints:
        return self.history & ((1 << count) - 1)
