"""Metrics that take a weight for each row, so that students can be resampled.

A metric that is undefined is NaN here, and null in a report.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from learnstream.models.arrays import Bools, Floats, Ints

CONFIDENCE = 0.95

Measure = Callable[[Floats], dict[str, float]]
"""From how often each student is counted, to named metrics."""


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def mean(values: Floats, weights: Floats) -> float:
    return ratio(float(weights @ values), weights.sum())


def r_squared(actual: Floats, predicted: Floats, weights: Floats) -> float:
    """The share of variance explained. It is undefined if everyone has the same score."""
    counted = actual[weights > 0]
    if not len(counted) or np.ptp(counted) == 0:
        return math.nan
    spread = mean((actual - mean(actual, weights)) ** 2, weights)
    return 1 - mean((actual - predicted) ** 2, weights) / spread


class AreaUnderCurve:
    """The chance that a right answer was predicted higher than a wrong one; a tie counts half.

    Sorts once, for any number of weightings. With `groups`, it is the mean over those groups that
    have both right and wrong answers.

    >>> AreaUnderCurve(np.array([0.2, 0.6, 0.6]), np.array([False, True, False]))(np.ones(3))
    0.75
    """

    def __init__(self, chances: Floats, right: Bools, groups: Ints | None = None) -> None:
        groups = np.zeros(len(chances), np.intp) if groups is None else groups
        ranks = np.zeros(len(chances), np.intp)
        for group in np.unique(groups):
            own = groups == group
            ranks[own] = np.unique(chances[own], return_inverse=True)[1]
        self._shape = (2, groups.max(initial=0) + 1, ranks.max(initial=0) + 1)
        self._cells = np.ravel_multi_index((right.astype(np.intp), groups, ranks), self._shape)

    def __call__(self, weights: Floats) -> float:
        counts = np.bincount(self._cells, weights, math.prod(self._shape))
        wrongs, rights = counts.reshape(self._shape)
        won = (rights * (wrongs.cumsum(axis=1) - wrongs / 2)).sum(axis=1)
        contests = rights.sum(axis=1) * wrongs.sum(axis=1)
        defined = contests > 0
        return float((won[defined] / contests[defined]).mean()) if defined.any() else math.nan


class Bootstrap(NamedTuple):
    """Intervals by resampling students. One student's answers are too alike to resample."""

    seed: int = 0
    resamples: int = 1000

    def estimate(self, measure: Measure, students: int) -> dict[str, Any]:
        """Each metric, and under `intervals` its percentile interval."""
        values = measure(np.ones(students))
        random = np.random.default_rng(self.seed)
        draws = [
            measure(np.bincount(random.integers(students, size=students), minlength=students) * 1.0)
            for _ in range(self.resamples if students > 1 else 0)
        ]
        intervals = {name: _interval(np.array([draw[name] for draw in draws])) for name in values}
        return {name: defined(value) for name, value in values.items()} | {"intervals": intervals}


def defined(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _interval(draws: Floats) -> tuple[float, float] | None:
    usable = draws[np.isfinite(draws)]
    if not len(usable) or len(usable) < CONFIDENCE * len(draws):
        return None
    low, high = np.quantile(usable, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)
