"""Running totals of what a student has done."""

from dataclasses import dataclass

import numpy as np

from learnstream.engine.arrays import Bools, Floats, Ints
from learnstream.engine.parameters import Parameters
from learnstream.engine.posttest.encoding import Encoded


@dataclass(frozen=True, eq=False)
class Tallies(Parameters):
    """Each tally adds up one amount over the events that have one of its tokens.

    The first counts the events with any known token: the amount of play seen.
    """

    counted: Bools
    """Token rows by tallies."""
    columns: Ints
    """Which of an event's amounts each tally adds."""

    def increments(self, events: Encoded) -> Floats:
        counted = self.counted.take(events.tokens.T, axis=0).any(axis=0)
        added: Floats = events.amounts.take(self.columns, axis=1) * counted
        return added


def rates(totals: Floats) -> Floats:
    """The amount of play, then the other tallies per event."""
    per_event = totals.astype(np.float32)
    per_event[..., 1:] /= np.maximum(per_event[..., :1], 1)
    return per_event
