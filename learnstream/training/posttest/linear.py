"""Fitting the linear path at every stage, without and with the profile."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from learnstream.models.arrays import Bools, Floats, logit, sigmoid
from learnstream.models.posttest.encoding import IGNORED
from learnstream.models.posttest.parts import LinearPath
from learnstream.training.posttest.prefixes import WITH_PROFILE, WITHOUT_PROFILE, Prefixes
from learnstream.training.posttest.ridge import fit_ridge
from learnstream.training.posttest.targets import Targets

_SHARES_OF_SIGNAL = {
    "play": (1,),
    "answers": (0.25, 2.5),
    "profile": (0.1, 0.5, 2.5),
    "amount": (0.005, 0.5),
}
_REACH = 2.0
"""In standard deviations."""
_SMALLEST_REACH = 0.01
"""As a share of the input's size, so that rounding cannot move a feature."""
_ROUNDING = 1e-3
_SHARE_OF_LAST_VARIANCE = 0.01
_SLOPE_PRECISION = 16.0
_NEWTON_STEPS = 12


class LinearFit(NamedTuple):
    """The linear path, and what it gives in two versions: without, then with, the profile."""

    path: LinearPath
    features: Floats
    """Versions by students by stages by features."""
    held_out: Floats
    """Versions by students by stages by outputs: logits from ridges that had not seen them."""


def fit_linear(
    totals: Floats, of_answers: Bools, prefixes: Prefixes, targets: Targets
) -> LinearFit:
    """One ridge regression of the score for each stage and version, spread over the items."""
    centre, reach, features = _features(totals, prefixes)
    kinds = np.array(
        ["amount", *np.where(of_answers[1:], "answers", "play")]
        + ["profile"] * prefixes.profiles.shape[-1]
    )
    versions = features if prefixes.completeness.any() else features[:1]
    fits = [
        [_fit_stage(stage, kinds, targets) for stage in version.swapaxes(0, 1)]
        for version in versions
    ]
    weights, intercepts, slopes, held_out = (
        np.array(table, np.float32) for table in zip(*fits[0], *fits[-1], strict=True)
    )
    path = LinearPath(np.tile(centre, (2, 1)), np.tile(reach, (2, 1)), weights, intercepts, slopes)
    return LinearFit(path, features, held_out.reshape(2, -1, *targets.shares.shape).swapaxes(1, 2))


def _features(totals: Floats, prefixes: Prefixes) -> tuple[Floats, Floats, Floats]:
    """Each stage's centre and reach, and the features that they give."""
    inputs = np.concatenate([totals, prefixes.profiles], axis=-1)
    inputs[..., 1 : totals.shape[-1]] /= np.maximum(totals[..., :1], 1)
    # A short play looks like an unfinished one, so its length tells only at the last stage.
    inputs[:, :-1, 0] = prefixes.stages[:-1]
    centre, variance = inputs.mean(axis=0, dtype=float), inputs.var(axis=0, dtype=float)
    reach = _REACH * np.sqrt(variance + _SHARE_OF_LAST_VARIANCE * variance[-1])
    reach = np.maximum(reach, _SMALLEST_REACH * np.abs(inputs).mean(axis=(0, 1)))
    reach[:, np.ptp(inputs, axis=0).max(axis=0) == 0] = IGNORED
    centre, reach = centre.astype(np.float32), reach.astype(np.float32)
    features = np.empty((2, *inputs.shape), np.float32)
    features[WITH_PROFILE] = np.tanh((inputs - centre) / reach)
    inputs[..., totals.shape[-1] :] = 0
    features[WITHOUT_PROFILE] = np.tanh((inputs - centre) / reach)
    return centre, reach, features


def _fit_stage(features: Floats, kinds: NDArray[np.str_], targets: Targets) -> tuple[Floats, ...]:
    """The weights, the items' intercepts and slopes, and the held-out logits."""
    varies = np.ptp(features, axis=0) > _ROUNDING
    weights, priors = np.zeros(len(varies)), _priors(kinds[varies])
    weights[varies], abilities = fit_ridge(features[:, varies], targets.scores, priors)
    intercepts, slopes = _fit_items(abilities, targets)
    usual = features.mean(axis=0, dtype=float) @ weights
    # The intercepts hold every student's score, so their own part of the mean is taken out too.
    held_out = abilities - (targets.scores - targets.scores.mean()) / (len(abilities) - 1)
    return weights, intercepts - slopes * usual, slopes, intercepts + slopes * held_out[:, None]


def _priors(kinds: NDArray[np.str_]) -> list[Floats]:
    """Each way of sharing the signal among the kinds, so that a short pre-test is not drowned."""
    present, kind_of, sizes = np.unique(kinds, return_inverse=True, return_counts=True)
    choices = product(*(_SHARES_OF_SIGNAL[kind] for kind in present))
    return [(np.array(shares) / sizes)[kind_of] for shares in choices]


def _fit_items(abilities: Floats, targets: Targets) -> tuple[Floats, Floats]:
    """Each item's logistic curve. Slopes shrink to the one that keeps the ridge's prediction."""
    known = ~np.isnan(targets.shares)
    shares = np.where(known, targets.shares, 0)
    usual = (shares.sum(axis=0) + 0.5) / (known.sum(axis=0) + 1)
    unit = 1 / (usual * (1 - usual) @ targets.marking.marks)
    design = np.column_stack([np.ones_like(abilities), abilities * unit])
    prior = np.column_stack([logit(usual), np.ones_like(usual)])
    precision = np.diag([0.1, _SLOPE_PRECISION])
    curves = prior.copy()
    for _ in range(_NEWTON_STEPS):
        chances = sigmoid(design @ curves.T)
        gradient = (known * (shares - chances)).T @ design - (curves - prior) @ precision
        squares = (design[:, :, None] * design[:, None, :]).reshape(-1, 4)
        curvature = ((known * chances * (1 - chances)).T @ squares).reshape(-1, 2, 2) + precision
        curves += np.linalg.solve(curvature, gradient[..., None])[..., 0].clip(-1, 1)
    return curves[:, 0], curves[:, 1] * unit
