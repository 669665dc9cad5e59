"""Bayesian ridge regression: averaged over its priors, by their evidence, rather than tuned."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr
from scipy.special import logsumexp, softmax

from learnstream.models.arrays import Floats

_EXPLAINED = np.concatenate([[0, 0.01, 0.025], np.arange(0.05, 0.96, 0.05), [0.99]])
"""The share of the score's variance that the features might explain."""
_CHANCE_OF_NOTHING = 1 / 3
_POWERS = np.array([1, 1.5, 2])
"""Above 1, the signal is expected where features vary together, as an ability makes them."""
_NEGLIGIBLE = 1e-9


class _Candidate(NamedTuple):
    """One prior, along its principal components, with a row for each power and explained share."""

    to_components: Floats
    """Turns features into components of unit length."""
    kept: Floats
    """How much of the score along each component is believed."""
    along: Floats
    unexplained: Floats
    simplicity: Floats
    """The part of the log evidence that does not depend on the scores."""


def fit_ridge(features: Floats, scores: Floats, priors: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Weights for the centred features, and each student's prediction from the others alone.

    Each prior gives the weights' relative variances. A prediction is a difference from the mean of
    the others.
    """
    students, width = features.shape
    if not width:
        return np.zeros(0), np.zeros(students)
    features, scores = features - features.mean(axis=0, dtype=float), scores - scores.mean()
    root = qr(features, mode="r")[0][:width]
    cross = features.T @ scores
    candidates = [_candidate(root, prior, cross, scores) for prior in priors]
    evidence = [one.simplicity - (students - 1) / 2 * np.log(one.unexplained) for one in candidates]
    beliefs = softmax(np.array(evidence))
    weights = [
        one.to_components @ (belief @ one.kept * one.along)
        for one, belief in zip(candidates, beliefs, strict=True)
    ]
    likely = compress(candidates, beliefs.sum(axis=1) > _NEGLIGIBLE)
    missed, evidence_without = np.stack(
        [_left_out(one, features, scores) for one in likely], axis=1
    )
    errors = (softmax(evidence_without, axis=0) * missed).sum(axis=0)
    return np.sum(weights, axis=0), scores * students / (students - 1) - errors


def _candidate(root: Floats, prior: Floats, cross: Floats, scores: Floats) -> _Candidate:
    """`root` has the features' Gram matrix, in no more rows than there are features."""
    variances, directions = np.linalg.eigh((root * prior) @ root.T)
    real = variances > _NEGLIGIBLE * variances.max()
    variances = variances[real]
    to_components = prior[:, None] * (root.T @ directions[:, real]) / variances

    spectra = variances ** _POWERS[:, None]
    spectra *= len(scores) / spectra.sum(axis=1, keepdims=True)
    signal_to_noise = np.kron((_EXPLAINED / (1 - _EXPLAINED))[:, None], spectra)
    kept, along = signal_to_noise / (1 + signal_to_noise), cross @ to_components
    chances = np.full(len(_EXPLAINED), (1 - _CHANCE_OF_NOTHING) / (len(_EXPLAINED) - 1))
    chances[0] = _CHANCE_OF_NOTHING
    simplicity = np.log(chances).repeat(len(_POWERS)) - np.log1p(signal_to_noise).sum(axis=1) / 2
    return _Candidate(to_components, kept, along, scores @ scores - kept @ along**2, simplicity)


def _left_out(candidate: _Candidate, features: Floats, scores: Floats) -> Floats:
    """Each student's error, and the log evidence, had they been left out.

    The evidence is taken again without them, or a small class would be judged by priors that its
    own results had picked.
    """
    to_components, kept, along, unexplained, simplicity = candidate
    components = features @ to_components
    residuals = scores[:, None] - components @ (kept * along).T
    freedom = 1 - 1 / len(scores) - components**2 @ kept.T
    remaining = np.maximum(unexplained - residuals**2 / freedom, _NEGLIGIBLE * unexplained)
    evidence = simplicity - (np.log(freedom) + (len(scores) - 2) * np.log(remaining)) / 2
    errors = (softmax(evidence, axis=1) * residuals / freedom).sum(axis=1)
    return np.stack([errors, logsumexp(evidence, axis=1)])
