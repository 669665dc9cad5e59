"""Bayesian ridge regression: averaged over its priors, by their evidence, rather than tuned."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from learnstream.engine.arrays import Floats

_EXPLAINED = np.concatenate([[0, 0.01, 0.025], np.arange(0.05, 0.96, 0.05), [0.99]])
"""The share of the score's variance that the features might explain."""
_CHANCE_OF_NOTHING = 1 / 3
_POWERS = np.array([1, 1.5, 2])
"""Above 1, the signal is expected where features vary together, as an ability makes them."""
_NEGLIGIBLE = 1e-9
_UNLIKELY = 1e-3


class _Candidate(NamedTuple):
    """One choice of variances, along its principal components."""

    log_evidence: float
    to_components: Floats
    """Turns features into components of unit length."""
    kept: Floats
    """How much of the score along each component is believed."""


def fit_ridge(features: Floats, scores: Floats, priors: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Weights for the centred features, and each student's prediction from the others alone.

    Each prior gives the weights' relative variances. Predictions are differences from the mean.
    """
    students, width = features.shape
    if not width:
        return np.zeros(0), np.zeros(students)
    features, scores = features - features.mean(axis=0, dtype=float), scores - scores.mean()
    root = qr(features, mode="r")[0][:width]
    cross = features.T @ scores
    candidates = [_candidate(root, prior, cross, scores) for prior in priors]
    beliefs = _normalised(np.array([candidate.log_evidence for candidate in candidates]))

    # `inverse` stands where a single ridge has the inverse of its penalised Gram matrix.
    inverse = np.zeros((width, width))
    for belief, (_, to_components, kept) in zip(beliefs, candidates, strict=True):
        if belief > _UNLIKELY:
            inverse += (to_components * (belief * kept)) @ to_components.T
    weights = inverse @ cross
    leverage = np.vecdot(features @ inverse, features) + 1 / students
    missed = (scores - features @ weights) / (1 - leverage)
    return weights, scores * students / (students - 1) - missed


def _candidate(root: Floats, prior: Floats, cross: Floats, scores: Floats) -> _Candidate:
    """`root` has the features' Gram matrix, in no more rows than there are features."""
    variances, directions = np.linalg.eigh((root * prior) @ root.T)
    real = variances > _NEGLIGIBLE * variances.max()
    variances = variances[real]
    to_components = prior[:, None] * (root.T @ directions[:, real]) / variances

    spectra = variances ** _POWERS[:, None]
    spectra *= len(scores) / spectra.sum(axis=1, keepdims=True)
    signal_to_noise = (_EXPLAINED / (1 - _EXPLAINED))[:, None, None] * spectra
    kept = signal_to_noise / (1 + signal_to_noise)
    unexplained = scores @ scores - kept @ (cross @ to_components) ** 2
    fit = -0.5 * (np.log1p(signal_to_noise).sum(axis=-1) + (len(scores) - 1) * np.log(unexplained))
    chances = np.full(len(_EXPLAINED), (1 - _CHANCE_OF_NOTHING) / (len(_EXPLAINED) - 1))
    chances[0] = _CHANCE_OF_NOTHING
    evidence = fit + np.log(chances)[:, None]
    total = float(np.logaddexp.reduce(evidence.ravel()))
    return _Candidate(total, to_components, np.tensordot(_normalised(evidence), kept))


def _normalised(logs: Floats) -> Floats:
    weights = np.exp(logs - logs.max())
    shares: Floats = weights / weights.sum()
    return shares
