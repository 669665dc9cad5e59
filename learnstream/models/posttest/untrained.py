"""A test's score from the skill models' chances, and what earlier results add to those.

Each item's logit gains an *ease* of its own, one of the whole test, and a share of what it has lost
to fading. All are Gaussian beliefs, updated as the online model's are. The score is normal.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from learnstream.models.arrays import Floats, sigmoid

# Variances in squared logits: of the two eases before any result, and what a result adds back.
_TEST_VARIANCE, _ITEM_VARIANCE, _DRIFT = 0.2, 0.3, 0.0005
_FADING_VARIANCE = 0.1
# What the models miss about one student: on all their items, and on those with the same skills.
_STUDENT_VARIANCE, _SKILL_VARIANCE = 0.15, 0.3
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
    faded: list[float]
    """How much higher each would be if nothing were forgotten."""


class Marked(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A result as the learner needs it, with no trace of whose it is."""

    paper: Paper
    shares: list[float]
    is_itemised: bool
    """If not, each share is that of the total."""


class Taught(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """What results have taught about one test."""

    results: int = 0
    weights: tuple[float, ...] = (0.0, 0.0)
    """The whole test's ease, and the share of the skill models' fading that does not happen."""
    covariance: tuple[float, ...] = (_TEST_VARIANCE, 0.0, 0.0, _FADING_VARIANCE)
    spread: float = 1.0
    """The variance of real scores, over that which the model gives."""
    items: dict[str, tuple[float, float]] = {}
    """Each one's ease and variance."""

    def gains(self, paper: Paper) -> Floats:
        """What each item's logit gains."""
        ease, spared = self.weights
        gains: Floats = ease + min(spared, 1.0) * np.array(paper.faded) + self._beliefs(paper)[0]
        return gains

    def forecast(self, paper: Paper) -> tuple[float, tuple[float, float], Floats]:
        """The expected score, its 80% interval, and the expected share of each item's marks."""
        chances = sigmoid(paper.logits + self.gains(paper))
        score = float(chances @ paper.marks)
        margin = _DEVIATIONS * (self.spread * self._score_variance(paper, chances)) ** 0.5
        return score, (max(score - margin, 0.0), min(score + margin, sum(paper.marks))), chances

    def after(self, result: Marked) -> "Taught":
        paper, shares = result.paper, np.array(result.shares)
        logits = paper.logits + self.gains(paper)
        chances = sigmoid(logits)
        error = float((shares - chances) @ paper.marks) ** 2 / self._score_variance(paper, chances)
        error = min(error, _LARGEST_SQUARED_ERROR * self.spread)
        rate = 1 / min(self.results + 1 + _RESULTS_IN_THE_PRIOR, _RESULTS_REMEMBERED)

        x, prior = self._shared(paper)
        posterior = np.linalg.inv(np.linalg.inv(prior) + (x * chances * (1 - chances)) @ x.T)
        step = posterior @ x @ (shares - chances)
        items = self.items
        if result.is_itemised:
            eases, variances = self._beliefs(paper)
            chances = sigmoid(logits + step @ x)
            variances = 1 / (1 / variances + chances * (1 - chances))
            eases = eases + variances * (shares - chances)
            beliefs = zip(eases.tolist(), (variances + _DRIFT).tolist(), strict=True)
            items = items | dict(zip(paper.items, beliefs, strict=True))
        return Taught(
            self.results + 1,
            tuple((self.weights + step[:2]).tolist()),
            tuple((posterior[:2, :2] + np.diag([_DRIFT, 0.0])).ravel().tolist()),
            self.spread + rate * (error - self.spread),
            items,
        )

    def _beliefs(self, paper: Paper) -> Floats:
        return np.array([self.items.get(name, (0.0, _ITEM_VARIANCE)) for name in paper.items]).T

    def _shared(self, paper: Paper) -> tuple[Floats, Floats]:
        """How the two weights and the student's own error enter each logit; their covariance."""
        ones, (a, b, c, d) = [1.0] * len(paper.items), self.covariance
        prior = np.array([[a, b, 0], [c, d, 0], [0, 0, _STUDENT_VARIANCE]])
        return np.array([ones, paper.faded, ones]), prior

    def _score_variance(self, paper: Paper, chances: Floats) -> float:
        """Each item's own variance, and the covariance of each pair."""
        slopes, (x, prior) = chances * (1 - chances) * paper.marks, self._shared(paper)
        pairs = x.T @ prior @ x + _SKILL_VARIANCE * np.equal.outer(paper.topics, paper.topics)
        np.fill_diagonal(pairs, 0)
        return float(slopes @ paper.marks + slopes @ pairs @ slopes)


UNTAUGHT = Taught()
