"""Logistic regression with a Gaussian prior and a floor for each weight, by Newton's method.

scikit-learn has neither, and the floors are what keep a wrong answer from raising a prediction.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.special import expit

from learnstream.models.arrays import Bools, Floats, Ints
from learnstream.models.skills.model import Questions

_MOST_STEPS = 50
_SMALLEST_STEP = 1e-4
_GAIN_PER_ROW = 2e-5
"""Newton's method stops after a step that gains less log-likelihood than this: the next would
gain far less still."""


class Term(NamedTuple):
    """A group of columns, dense or sparse, with a prior: one value, or one for each column."""

    columns: Any
    penalty: Floats | float
    centre: Floats | float = 0.0
    """The weights that no data would give."""
    floor: Floats | float = -np.inf


def one_hot(rows: Ints, width: int) -> Any:
    """A sparse matrix with a single 1 in each row, in the column given."""
    return sparse.csr_array(
        (np.ones(len(rows)), rows, np.arange(len(rows) + 1)), (len(rows), width)
    )


def by_skill(questions: Questions, per_pair: Floats, skill_rows: int) -> Any:
    """For each question, its pairs' features, each in the columns of the pair's skill.

    The weights of these columns reshape to one row for each skill.
    """
    width = per_pair.shape[1]
    columns = questions.skills[:, None] * width + np.arange(width)
    starts = np.concatenate([[0], questions.skill_counts().cumsum() * width])
    shape = (len(questions.items), skill_rows * width)
    return sparse.csr_array((per_pair.ravel(), columns.ravel(), starts), shape)


def mean_by_skill(questions: Questions, per_pair: Floats, skill_rows: int) -> Any:
    """`by_skill` for a model that averages over a question's skills."""
    counts = questions.skill_counts()[questions.owners, None]
    return by_skill(questions, per_pair / counts, skill_rows)


def log_loss(logits: Floats, outcome: Floats | Bools) -> Floats:
    """The cross-entropy of each row."""
    losses: Floats = np.maximum(logits, 0) + np.log(1 + np.exp(-abs(logits))) - outcome * logits
    return losses


def regress(
    terms: Sequence[Term],
    outcome: Floats | Bools,
    *,
    importance: Floats | float = 1.0,
    offset: Floats | float = 0.0,
) -> list[Floats]:
    """The most probable weights of each term. An outcome may be a share."""
    design = _Design(terms)
    penalty, centre, floor = (
        np.concatenate(
            [np.broadcast_to(term[field], term.columns.shape[1]) for term in terms], dtype=float
        )[design.order]
        for field in (1, 2, 3)
    )

    def score(weights: Floats) -> tuple[Floats, float]:
        logits = offset + design.times(weights)
        misfit = (importance * log_loss(logits, outcome)).sum()
        return logits, misfit + penalty @ (weights - centre) ** 2 / 2

    weights = np.maximum(centre, floor)
    logits, loss = score(weights)
    for _ in range(_MOST_STEPS):
        chances = expit(logits)
        errors = importance * (chances - outcome)
        slope = design.sums(errors) + penalty * (weights - centre)
        curvature = design.squares(importance * chances * (1 - chances)) + sparse.diags_array(
            penalty
        )
        step, size = _newton_step(curvature, slope, weights - floor), 1.0
        while True:
            tried = np.maximum(weights + size * step, floor)
            tried_logits, tried_loss = score(tried)
            if tried_loss <= loss or size < _SMALLEST_STEP:
                break
            size /= 2
        gain, weights, logits, loss = loss - tried_loss, tried, tried_logits, tried_loss
        if gain <= _GAIN_PER_ROW * len(outcome):
            break
    edges = np.cumsum([term.columns.shape[1] for term in terms])[:-1]
    return np.split(weights[design.order.argsort()], edges)


class _Design:
    """The terms' dense columns as one matrix, followed by their sparse ones as another."""

    def __init__(self, terms: Sequence[Term]) -> None:
        blocks, rows = [term.columns for term in terms], terms[0].columns.shape[0]
        kinds = [sparse.issparse(block) for block in blocks]
        self.order = np.repeat(kinds, [block.shape[1] for block in blocks]).argsort(kind="stable")
        """For each of its columns, the place among the terms' columns."""
        dense = [np.zeros((rows, 0)), *(one for one in blocks if not sparse.issparse(one))]
        self._dense = np.hstack(dense, dtype=float)
        # The curvature only steers the steps, so single precision does for it.
        self._rough = self._dense.astype(np.float32)
        empty = sparse.csr_array((rows, 0))
        self._sparse = sparse.hstack([empty, *filter(sparse.issparse, blocks)], "csr", float)
        self._by_column = self._sparse.T.tocsr()

    def times(self, weights: Floats) -> Floats:
        of_dense, of_sparse = np.split(weights, [self._dense.shape[1]])
        logits: Floats = self._dense @ of_dense + self._sparse @ of_sparse
        return logits

    def sums(self, by_row: Floats) -> Floats:
        return np.concatenate([by_row @ self._dense, self._by_column @ by_row])

    def squares(self, by_row: Floats) -> Any:
        """The sparse matrix of every two columns' weighted product."""
        rough, weighted = (
            self._rough * np.sqrt(by_row, dtype=np.float32)[:, None],
            self._by_column.copy(),
        )
        weighted.data *= by_row[weighted.indices]
        across = sparse.csr_array(weighted @ self._dense)
        blocks = [
            [sparse.csr_array(rough.T @ rough), across.T.tocsr()],
            [across, weighted @ self._sparse],
        ]
        return sparse.block_array(blocks, format="csr", dtype=float)


def _newton_step(curvature: Any, slope: Floats, room: Floats) -> Floats:
    """Weights that their own slope would push through the floor go to it; the rest are solved."""
    diagonal = curvature.diagonal()
    free = slope / diagonal <= room
    step = np.where(free, 0.0, -room)
    scaling = sparse.diags_array(1 / diagonal[free])
    pull = (slope + curvature @ step)[free]
    step[free], _ = cg(curvature[free][:, free], -pull, rtol=1e-3, maxiter=500, M=scaling)
    return step
