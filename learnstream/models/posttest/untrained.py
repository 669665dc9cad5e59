"""A test's score from the skill models' chances, and what earlier results add to those.

Each item's logit gains an *ease* of its own and one of the whole test. Both are Gaussian beliefs,
updated as the online model's are. The score is taken to be normal.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from learnstream.models.arrays import Floats, sigmoid

# Variances in squared logits: of the two eases before any result, and what a result adds back.
_TEST_VARIANCE, _ITEM_VARIANCE, _DRIFT = 0.2, 0.3, 0.0005
# What the models miss about one student: on all their items, and on those with the same skills.
_STUDENT_VARIANCE, _SKILL_VARIANCE = 0.3, 0.3
# The starting width counts as so many results, and the width follows about so many of the latest.
_RESULTS_IN_THE_PRIOR, _RESULTS_REMEMBERED = 15, 200
_LARGEST_SQUARED_ERROR = 9.0
_DEVIATIONS = 1.2816  # Either side of the mean, these hold 80%.


class Paper(NamedTuple):
    """Some of a test's items, as one student meets them."""

    items: list[str]
    marks: list[float]
    topics: list[int]
    """Equal for items with the same skills."""
    logits: list[float]
    """The skill models'."""


class Marked(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A result as the learner needs it, with no trace of whose it is."""

    paper: Paper
    shares: list[float]
    is_itemised: bool
    """If not, each share is that of the total."""


class Taught(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """What results have taught about one test."""

    results: int = 0
    ease: float = 0.0
    variance: float = _TEST_VARIANCE
    spread: float = 1.0
    """The variance of real scores, over that which the model gives."""
    items: dict[str, tuple[float, float]] = {}
    """Each one's ease and variance."""

    def eases(self, items: Sequence[str]) -> Floats:
        """What each item's logit gains."""
        return self.ease + self._beliefs(items)[0, :]

    def forecast(self, paper: Paper) -> tuple[float, tuple[float, float], Floats]:
        """The expected score, its 80% interval, and the expected share of each item's marks."""
        chances = sigmoid(paper.logits + self.eases(paper.items))
        score = float(chances @ paper.marks)
        margin = _DEVIATIONS * (self.spread * self._score_variance(paper, chances)) ** 0.5
        return score, (max(score - margin, 0.0), min(score + margin, sum(paper.marks))), chances

    def after(self, result: Marked) -> "Taught":
        paper, shares = result.paper, np.array(result.shares)
        logits = paper.logits + self.eases(paper.items)
        chances = sigmoid(logits)
        error = float((shares - chances) @ paper.marks) ** 2 / self._score_variance(paper, chances)
        rate = 1 / min(self.results + 1 + _RESULTS_IN_THE_PRIOR, _RESULTS_REMEMBERED)
        spread = self.spread + rate * (
            min(error, _LARGEST_SQUARED_ERROR * self.spread) - self.spread
        )

        # The surprise that all items share is split between the test and this student's day.
        shared, information = self.variance + _STUDENT_VARIANCE, float(chances @ (1 - chances))
        step = float((shares - chances).sum()) / (1 + shared * information)
        surer = self.variance**2 * information / (1 + shared * information)
        items = self.items
        if result.is_itemised:
            eases, variances = self._beliefs(paper.items)
            chances = sigmoid(logits + shared * step)
            variances = 1 / (1 / variances + chances * (1 - chances))
            eases = eases + variances * (shares - chances)
            beliefs = zip(eases.tolist(), (variances + _DRIFT).tolist(), strict=True)
            items = items | dict(zip(paper.items, beliefs, strict=True))
        ease, variance = self.ease + self.variance * step, self.variance - surer + _DRIFT
        return Taught(self.results + 1, ease, variance, spread, items)

    def _beliefs(self, items: Sequence[str]) -> Floats:
        return np.array([self.items.get(name, (0.0, _ITEM_VARIANCE)) for name in items]).T

    def _score_variance(self, paper: Paper, chances: Floats) -> float:
        """Each item's own variance, and the covariance of each pair."""
        slopes = chances * (1 - chances) * paper.marks
        alone, by_topic = slopes @ slopes, np.bincount(paper.topics, slopes)
        return float(
            slopes @ paper.marks
            + (self.variance + _STUDENT_VARIANCE) * (slopes.sum() ** 2 - alone)
            + _SKILL_VARIANCE * (by_topic @ by_topic - alone)
        )


UNTAUGHT = Taught()
