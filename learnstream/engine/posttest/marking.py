"""From a model's outputs to marks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from learnstream.engine.arrays import Floats, sigmoid
from learnstream.engine.parameters import Parameters

_CERTAIN_SPREAD = 0.05


@dataclass(frozen=True, eq=False)
class Marking(Parameters):
    """Each output is a share of its marks. Without items there is one, for the whole test."""

    items: Sequence[str]
    marks: Floats
    lowest: float
    linear: bool
    """Whether the output is the share itself, as under the single-task loss, or its logit."""

    @cached_property
    def highest(self) -> float:
        return self.lowest + float(self.marks.sum())

    def shares(self, outputs: Floats) -> Floats:
        return outputs.clip(0, 1) if self.linear else sigmoid(outputs)

    def score(self, shares: Floats) -> Floats:
        score: Floats = self.lowest + shares @ self.marks
        return score

    def spread(self, score: Floats) -> Floats:
        """The unit of an interval: errors are smaller near either end of the scale."""
        share = (score - self.lowest) / (self.highest - self.lowest)
        spread: Floats = np.sqrt(share * (1 - share) + _CERTAIN_SPREAD)
        return spread

    def interval(self, score: Floats, margins: Floats) -> Floats:
        """The two ends around each score, kept on the scale."""
        ends = score[:, None] + margins * self.spread(score)[:, None]
        return np.minimum(np.maximum(ends, self.lowest), self.highest)
