"""Attention over all of a student's steps, in constant space."""

from dataclasses import dataclass

import numpy as np

from learnstream.engine.arrays import Floats
from learnstream.engine.parameters import Parameters


@dataclass(frozen=True, eq=False)
class Attention(Parameters):
    """Scores a step as `v · tanh(W h + b)`. In simple attention `W` has one column.

    Its sums are the highest score so far, the softmax's denominator, and the weighted outputs.
    """

    weights: Floats
    bias: Floats
    vector: Floats

    def start(self) -> Floats:
        """Doubles, since a float's sums would stall in a long play."""
        sums = np.zeros(2 + len(self.weights))
        sums[0] = -np.abs(self.vector).sum()
        return sums

    def step(self, sums: Floats, outputs: Floats) -> None:
        """Take in one more step, in place."""
        score = np.tanh(outputs @ self.weights + self.bias) @ self.vector
        highest = np.maximum(sums[:, 0], score)
        weight = np.exp(score - highest)
        sums[:, 1:] *= np.exp(sums[:, 0] - highest)[:, None]
        sums[:, 0] = highest
        sums[:, 1] += weight
        sums[:, 2:] += weight[:, None] * outputs

    def pooled(self, sums: Floats) -> Floats:
        """The softmax-weighted mean of the outputs; zeros before the first."""
        denominator = sums[:, 1:2]
        return (sums[:, 2:] / np.where(denominator > 0, denominator, 1)).astype(np.float32)
