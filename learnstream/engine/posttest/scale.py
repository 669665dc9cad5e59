"""Bringing numbers of any size into the range that the models were trained on."""

from dataclasses import dataclass

import numpy as np

from learnstream.engine.arrays import Floats, Ints
from learnstream.engine.parameters import Parameters

WIDEST = 4.0
"""A number further from the mean than this many standard deviations counts as this far."""
IGNORED = 1e30
"""The spread of an input that never varied in training, and so says nothing."""


@dataclass(frozen=True, eq=False)
class Scale(Parameters):
    """One entry for each column. Numbers well above `unit` are taken logarithmically."""

    unit: Floats
    centre: Floats
    spread: Floats

    def standard(self, columns: Ints, numbers: Floats) -> Floats:
        """Each number as a standard score of its column."""
        compressed = np.arcsinh(numbers / self.unit[columns])
        scores = (compressed - self.centre[columns]) / self.spread[columns]
        limited: Floats = np.minimum(np.maximum(scores, -WIDEST), WIDEST)
        return limited
