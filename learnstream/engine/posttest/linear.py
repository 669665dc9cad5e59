"""The linear path: from tallies and profile to one ability, and from that to every item."""

from dataclasses import dataclass

import numpy as np

from learnstream.engine.arrays import Floats
from learnstream.engine.parameters import Parameters


def squash(inputs: Floats, centre: Floats, reach: Floats) -> Floats:
    """Features from -1 to 1, so that no one input can carry a forecast away."""
    features = inputs - centre
    features /= reach
    return np.tanh(features, out=features)


@dataclass(frozen=True, eq=False)
class LinearPath(Parameters):
    """Each array has the rows that `stage_mix` weighs."""

    centre: Floats
    reach: Floats
    weights: Floats
    intercepts: Floats
    slopes: Floats

    def read(self, mix: Floats, inputs: Floats) -> tuple[Floats, Floats]:
        """The features, and a logit for each output."""
        features = squash(inputs, mix @ self.centre, mix @ self.reach)
        ability = np.vecdot(features @ self.weights.T, mix)
        return features, mix @ self.intercepts + (mix @ self.slopes) * ability[:, None]
