"""A course's test as one student meets it, and what earlier results add to the skill models.

It is a Bayesian logistic regression on top of the skill models' logits. Each item gains an *ease*
of its own and a weighted sum of `Features`. All are Gaussian beliefs, which each result updates,
in training as in serving. The score is normal.
"""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import msgspec
import numpy as np

from learnstream.models.arrays import Floats, sigmoid

_Value = TypeVar("_Value")


class Features(NamedTuple, Generic[_Value]):
    """What a weight reads of each item. Bundles store the weights in this order."""

    constant: _Value
    faded: _Value
    """How much higher its logit would be if nothing were forgotten."""
    fresh: _Value
    """That higher logit. No other feature depends on the test's date."""
    rights: _Value
    """With the next two, the student's record on its skills, each from -1 to 1."""
    wrongs: _Value
    solved: _Value
    accuracy: _Value
    """Of the student's latest answers on any skill, from -1 to 1."""
    trained: _Value
    """What trained skill models that work beside the starter would add to `fresh`."""
    play: _Value
    """What the test's post-test model would add to it."""


# Until a log has long breaks, the skill models' fading is mostly a prior, and not all is trusted.
_MEANS = Features(0.0, 0.2, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.3)
_VARIANCES = Features(0.06, 0.05, 0.03, 0.05, 0.05, 0.05, 0.2, 0.05, 0.2)
# Variances in squared logits: of an item's ease at first, and what a result adds back to an ease.
_ITEM_VARIANCE, _DRIFT = 0.2, 0.0005
# What the models miss about one student: on all their items, and on those with the same skills.
_STUDENT_VARIANCE, _SKILL_VARIANCE = 0.1, 0.3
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
    features: Features[list[float]]


class Marked(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A result as the learner needs it, with no trace of whose it is."""

    paper: Paper
    shares: list[float]
    is_itemised: bool
    """If not, each share is that of the total."""


class Taught(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """What results have taught about one test."""

    results: int = 0
    weights: Features[float] = _MEANS
    covariance: tuple[float, ...] = tuple(np.diag(_VARIANCES).ravel().tolist())
    spread: float = 1.0
    """The variance of real scores, over that which the model gives."""
    items: dict[str, tuple[float, float]] = {}
    """Each one's ease and variance."""

    def gains(self, paper: Paper) -> Floats:
        """What each item's logit gains."""
        return self._gains(paper, np.array(paper.features))

    def forecast(self, paper: Paper) -> tuple[float, tuple[float, float], Floats]:
        """The expected score, its 80% interval, and the expected share of each item's marks."""
        x = np.array(paper.features)
        chances = sigmoid(paper.logits + self._gains(paper, x))
        score = float(chances @ paper.marks)
        margin = _DEVIATIONS * (self.spread * self._score_variance(paper, x, chances)) ** 0.5
        return score, (max(score - margin, 0.0), min(score + margin, sum(paper.marks))), chances

    def after(self, result: Marked, drift: float = _DRIFT) -> "Taught":
        """With no `drift`, the first result counts as much as the latest."""
        paper, shares, x = result.paper, np.array(result.shares), np.array(result.paper.features)
        logits = paper.logits + self._gains(paper, x)
        chances = sigmoid(logits)
        error = float((shares - chances) @ paper.marks) ** 2
        error /= self._score_variance(paper, x, chances)
        error = min(error, _LARGEST_SQUARED_ERROR * self.spread)
        rate = 1 / min(self.results + 1 + _RESULTS_IN_THE_PRIOR, _RESULTS_REMEMBERED)

        # A last weight, which is then forgotten, stands for this student's own error.
        x, prior = np.vstack([x, x[0]]), np.pad(self._covariance(), (0, 1))
        prior[-1, -1] = _STUDENT_VARIANCE
        posterior = np.linalg.inv(np.linalg.inv(prior) + (x * chances * (1 - chances)) @ x.T)
        step = posterior @ x @ (shares - chances)
        posterior[0, 0] += drift
        items = self.items
        if result.is_itemised:
            eases, variances = self._beliefs(paper.items)
            chances = sigmoid(logits + step @ x)
            variances = 1 / (1 / variances + chances * (1 - chances))
            eases = eases + variances * (shares - chances)
            beliefs = zip(eases.tolist(), (variances + drift).tolist(), strict=True)
            items = items | dict(zip(paper.items, beliefs, strict=True))
        return Taught(
            self.results + 1,
            Features(*(self.weights + step[:-1]).tolist()),
            tuple(posterior[:-1, :-1].ravel().tolist()),
            self.spread + rate * (error - self.spread),
            items,
        )

    def _gains(self, paper: Paper, x: Floats) -> Floats:
        # No more can be spared than had faded.
        weights = self.weights._replace(faded=min(self.weights.faded, 1.0))
        gains: Floats = weights @ x + self._beliefs(paper.items)[0]
        return gains

    def _beliefs(self, items: Sequence[str]) -> Floats:
        return np.array([self.items.get(name, (0.0, _ITEM_VARIANCE)) for name in items]).T

    def _covariance(self) -> Floats:
        return np.reshape(self.covariance, (len(_MEANS), -1))

    def _score_variance(self, paper: Paper, x: Floats, chances: Floats) -> float:
        """Each item's own variance, and the covariance of each pair."""
        slopes = chances * (1 - chances) * paper.marks
        pairs = x.T @ self._covariance() @ x + _STUDENT_VARIANCE
        pairs += _SKILL_VARIANCE * np.equal.outer(paper.topics, paper.topics)
        np.fill_diagonal(pairs, 0)
        return float(slopes @ paper.marks + slopes @ pairs @ slopes)


UNTAUGHT = Taught()
