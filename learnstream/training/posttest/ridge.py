"""Ridge regression that is averaged over its penalties rather than tuned to one."""

import numpy as np

from learnstream.engine.arrays import Floats, Ints

_PENALTIES = np.logspace(-3, 3, 19)
_EMPHASES = (0.0, 0.5)
_TINY = 1e-12


def fit_ridge(features: Floats, scores: Floats, folds: Ints) -> tuple[Floats, Floats]:
    """Weights for centred features, and each student's prediction by the other folds.

    Predictions are differences from the mean score. Each candidate counts by its likelihood on the
    held-out folds, and one candidate predicts the mean: weak evidence gives a cautious model.
    """
    table = np.column_stack([features, scores - scores.mean()])
    table -= table.mean(axis=0)
    products = table.T @ table
    held_out = np.empty((len(table), 1 + len(_EMPHASES) * len(_PENALTIES)))
    errors = np.zeros(held_out.shape[1])
    for fold in np.unique(folds):
        own, others = table[folds == fold], np.count_nonzero(folds != fold)
        mean = -own.sum(axis=0) / others
        candidates = _candidates(products - own.T @ own - others * np.outer(mean, mean), others)
        held_out[folds == fold] = predicted = (own - mean)[:, :-1] @ candidates
        errors += ((predicted - (own - mean)[:, -1:]) ** 2).sum(axis=0)
    belief = ((errors.min() + _TINY) / (errors + _TINY)) ** (len(table) / 2)
    belief /= belief.sum()
    return _candidates(products, len(table)) @ belief, held_out @ belief


def _candidates(products: Floats, students: int) -> Floats:
    """Weights by candidate. With emphasis, features that follow the score are penalised less."""
    gram, cross = products[:-1, :-1], products[:-1, -1]
    variation = np.maximum(gram.diagonal(), _TINY)
    evidence = cross**2 / (variation * max(products[-1, -1], _TINY)) + 1 / students
    candidates = [np.zeros((len(cross), 1))]
    for emphasis in _EMPHASES:
        gain = evidence ** (emphasis / 2)
        strengths, directions = np.linalg.eigh(gram * np.outer(gain, gain))
        penalties = _PENALTIES * max(strengths.sum() / students, _TINY**0.5)
        shrunk = (directions.T @ (gain * cross))[:, None] / (strengths[:, None] + penalties)
        candidates.append(gain[:, None] * (directions @ shrunk))
    return np.concatenate(candidates, axis=1)
