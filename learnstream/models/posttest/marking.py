"""From a model's outputs to marks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from learnstream.models.arrays import Floats, sigmoid
from learnstream.models.parameters import Parameters


@dataclass(frozen=True, eq=False)
class Marking(Parameters):
    """The scale of a test. Each output is a share of an item's marks, or else of all of them."""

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
