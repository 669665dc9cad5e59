"""Logistic regression with a Gaussian prior and a floor for each weight, by Newton's method.

scikit-learn has neither, and the floors are what keep a wrong answer from raising a prediction.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.special import expit

from learnstream.engine.arrays import Bools, Floats, Ints

_MOST_STEPS = 50
_SMALLEST_STEP = 1e-4
_GAIN_PER_ROW = 1e-6
"""Newton's method stops after a step that gains less log-likelihood than this."""


class Term(NamedTuple):
    """A group of columns, dense or sparse. The other fields are one value, or one per column."""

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


def log_loss(logits: Floats, outcome: Floats | Bools) -> Floats:
    """The cross-entropy of each row."""
    losses: Floats = np.maximum(logits, 0) + np.log1p(np.exp(-abs(logits))) - outcome * logits
    return losses


def regress(
    terms: Sequence[Term],
    outcome: Floats | Bools,
    *,
    importance: Floats | float = 1.0,
    offset: Floats | float = 0.0,
) -> list[Floats]:
    """The most probable weights of each term. An outcome may be a share."""
    widths = [term.columns.shape[1] for term in terms]
    edges = np.cumsum(widths)[:-1]
    penalty, centre, floor = (
        np.concatenate(
            [np.broadcast_to(term[field], term.columns.shape[1]) for term in terms], dtype=float
        )
        for field in (1, 2, 3)
    )

    def score(weights: Floats) -> tuple[Floats, float]:
        parts = zip(terms, np.split(weights, edges), strict=True)
        logits: Any = offset + sum(term.columns @ part for term, part in parts)
        misfit = (importance * log_loss(logits, outcome)).sum()
        return logits, misfit + penalty @ (weights - centre) ** 2 / 2

    weights = np.maximum(centre, floor)
    logits, loss = score(weights)
    for _ in range(_MOST_STEPS):
        chances = expit(logits)
        errors = importance * (chances - outcome)
        slope = np.concatenate([term.columns.T @ errors for term in terms])
        slope += penalty * (weights - centre)
        curvature = _curvature(terms, importance * chances * (1 - chances), penalty)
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
    return np.split(weights, edges)


def _curvature(terms: Sequence[Term], spread: Floats, penalty: Floats) -> Any:
    blocks: list[list[Any]] = [[None] * len(terms) for _ in terms]
    for row, term in enumerate(terms):
        weighted = (sparse.diags_array(spread) @ term.columns).T
        for column in range(row + 1):
            block = sparse.coo_array(weighted @ terms[column].columns)
            blocks[column][row], blocks[row][column] = block.T, block
    return (sparse.block_array(blocks) + sparse.diags_array(penalty)).tocsr()


def _newton_step(curvature: Any, slope: Floats, room: Floats) -> Floats:
    """Weights that their own slope would push through the floor go to it; the rest are solved."""
    diagonal = curvature.diagonal()
    free = slope / diagonal <= room
    step = np.where(free, 0.0, -room)
    scaling = sparse.diags_array(1 / diagonal[free])
    pull = (slope + curvature @ step)[free]
    step[free], _ = cg(curvature[free][:, free], -pull, rtol=1e-4, maxiter=500, M=scaling)
    return step
