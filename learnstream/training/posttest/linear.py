"""Fitting the linear path at every stage, without and with the profile."""

from typing import NamedTuple

import numpy as np

from learnstream.engine.arrays import Floats, Ints, logit, sigmoid
from learnstream.engine.posttest.linear import LinearPath, squash
from learnstream.engine.posttest.tallies import rates
from learnstream.training.posttest.prefixes import Prefixes
from learnstream.training.posttest.ridge import fit_ridge
from learnstream.training.posttest.targets import Targets

_REACH = 2.0
"""In standard deviations."""
_SMALLEST_REACH = 1e-6
_SHARE_OF_LAST_VARIANCE = 0.01
_SLOPE_PRECISION = 16.0
_NEWTON_STEPS = 12


class LinearFit(NamedTuple):
    """What the network is trained on comes in two versions: without, then with, the profile."""

    path: LinearPath
    features: Floats
    """Versions by students by stages by features."""
    held_out: Floats
    """Versions by students by stages by outputs: logits from ridges that had not seen them."""


def fit_linear(totals: Floats, prefixes: Prefixes, targets: Targets, folds: Ints) -> LinearFit:
    """One ridge regression of the score for each stage and version, spread over the items."""
    play = rates(totals)
    inputs = np.concatenate([play, prefixes.profiles], axis=-1)
    centre, variance = inputs.mean(axis=0, dtype=float), inputs.var(axis=0, dtype=float)
    reach = _REACH * np.sqrt(variance + _SHARE_OF_LAST_VARIANCE * variance[-1]) + _SMALLEST_REACH
    centre, reach = centre.astype(np.float32), reach.astype(np.float32)
    features = np.stack([squash(inputs, centre, reach)] * 2)
    of_profile = slice(play.shape[-1], None)
    features[0, ..., of_profile] = squash(np.zeros_like(centre), centre, reach)[:, of_profile]

    weights, intercepts, slopes, held_out = [], [], [], []
    for version in features:
        for stage in version.swapaxes(0, 1):
            varies = np.ptp(stage, axis=0) > 0
            own = np.zeros(len(varies))
            own[varies], abilities = fit_ridge(stage[:, varies], targets.scores, folds)
            intercept, slope = _fit_items(abilities, targets)
            weights.append(own)
            intercepts.append(intercept - slope * (stage.mean(axis=0, dtype=float) @ own))
            slopes.append(slope)
            held_out.append(intercept + slope * abilities[:, None])
    tables = [*centre, *centre], [*reach, *reach], weights, intercepts, slopes
    logits = np.array(held_out, np.float32).reshape(2, len(centre), *targets.shares.shape)
    path = LinearPath(*(np.array(table, np.float32) for table in tables))
    return LinearFit(path, features, logits.swapaxes(1, 2))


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
