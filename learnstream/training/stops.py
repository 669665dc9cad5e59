"""A bundle's stops against the starter's, on the same answers of held-out students."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple, Self

from learnstream.training.serving import Pair
from learnstream.training.tables import Table, figure

_FEWEST_PAIRS = 20
"""A smaller difference in the number of stops says nothing."""
_LESS_RIGHT = 0.03
_STANDARD_ERRORS = 3
"""More than the usual two, since one student's answers are alike."""


class Stops(NamedTuple):
    """What the default policy makes of some student-skill pairs, under one model."""

    pairs: int
    mastered: int
    attempts: float | None
    """The mean at the first `mastered`."""
    answers_after: int
    """Up to five after each first `mastered`."""
    right_after: float | None
    """The share of those that were right."""
    other_stops: int
    """Pairs that were at some time stopped without mastery."""

    @classmethod
    def of(cls, pairs: Sequence[Pair]) -> Self:
        mastered = [(one, one.stops["mastered"]) for one in pairs if "mastered" in one.stops]
        after = [right for pair, given in mastered for right in pair.next_five(given)]
        return cls(
            len(pairs),
            len(mastered),
            fmean(given for _, given in mastered) if mastered else None,
            len(after),
            fmean(after) if after else None,
            sum(bool(pair.stops.keys() - {"mastered"}) for pair in pairs),
        )

    def cells(self) -> list[str]:
        return [
            f"{self.mastered:,} ({self.mastered / self.pairs:.0%})",
            figure(self.attempts, ".1f"),
            f"{figure(self.right_after, '.0%')} of {self.answers_after:,}",
            f"{self.other_stops:,}",
        ]


class StopComparison(NamedTuple):
    """The stops of a bundle and of the starter."""

    bundle: Stops
    starter: Stops

    def faults(self) -> list[str]:
        """The ways in which the bundle is clearly the worse tutor.

        A log that the starter made ends where it stopped, so any other model masters somewhat
        fewer of its pairs.
        """
        ours, theirs = self
        found = []
        if _far_fewer(ours.mastered, theirs.mastered):
            found.append("declares under half as many masteries")
        if _less_right(ours, theirs):
            found.append("is less often right after a mastery")
        if _far_fewer(theirs.other_stops, ours.other_stops):
            found.append("stops over twice as often without mastery")
        return found

    def rows(self) -> list[dict[str, Any]]:
        """As a bundle records them."""
        return [
            {"model": "bundle", **self.bundle._asdict(), "worse": bool(self.faults())},
            {"model": "starter", **self.starter._asdict(), "worse": False},
        ]

    def lines(self) -> list[str]:
        header = ["", "mastered", "after attempts", "next five right", "other stops"]
        rows = [[name, *stops.cells()] for name, stops in self._asdict().items()]
        verdict = "Nothing here shows the bundle to be a worse tutor than the starter."
        if faults := self.faults():
            verdict = (
                f"This bundle is a worse tutor than the starter: it {', and '.join(faults)}. "
                "Serve the starter instead."
            )
        return [
            f"Stops on the same answers, in {self.bundle.pairs:,} student-skill pairs:",
            *(f"  {line}" for line in Table("", header, rows).text().splitlines()),
            verdict,
        ]


def compare_stops(ours: Sequence[Pair], starters: Sequence[Pair]) -> StopComparison:
    """`ours` are the held-out students' pairs, and `starters` those of the whole log."""
    held_out = {pair.student_id for pair in ours}
    theirs = [pair for pair in starters if pair.student_id in held_out]
    return StopComparison(Stops.of(ours), Stops.of(theirs))


def _far_fewer(count: int, than: int) -> bool:
    return 2 * count < than and than - count >= _FEWEST_PAIRS


def _less_right(ours: Stops, theirs: Stops) -> bool:
    if ours.right_after is None or theirs.right_after is None:
        return False
    share = (ours.right_after + theirs.right_after) / 2
    error = math.sqrt(share * (1 - share) * (1 / ours.answers_after + 1 / theirs.answers_after))
    return theirs.right_after - ours.right_after > max(_LESS_RIGHT, _STANDARD_ERRORS * error)
