"""The static baselines of Geden et al. (AAAI 2020), and one from the pre-test alone."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVR

from learnstream.evaluation.play_features import Columns, Summary
from learnstream.evaluation.posttest_scores import RIGHT_FROM, Forecasts
from learnstream.models.arrays import Floats
from learnstream.schemas.output_structs import PostTestRecord
from learnstream.schemas.posttest import PostTestSheet

SAME_FOR_EVERYONE = ("mean", "majority")

_FEWEST_STUDENTS = 8
_FARTHEST_DEVIATIONS = 5.0
_LARGE_CLASS = 1000


def forecast_with_baselines(
    training: Mapping[str, Summary],
    held_out: Mapping[str, Summary],
    sheet: PostTestSheet,
    seed: int,
) -> dict[str, Forecasts]:
    """Fit each baseline, scaling included, on `training` alone. Empty with too few totals."""
    scored = [student for student in training if sheet.results[student].total is not None]
    if len(scored) < _FEWEST_STUDENTS:
        return {}
    totals = np.array([sheet.results[student].total for student in scored])
    columns = Columns([training[student] for student in scored])
    known, new = _standardised(
        columns.matrix([training[student] for student in scored]),
        columns.matrix(list(held_out.values())),
    )

    def fitted(model: Any, used: Any = slice(None)) -> Forecasts:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            scaled = TransformedTargetRegressor(model, transformer=StandardScaler())
            scores = scaled.fit(known[:, used], totals).predict(new[:, used])
        scores = scores.clip(totals.min(), totals.max())
        return {
            student: PostTestRecord(expected_score=score)
            for student, score in zip(held_out, scores.tolist(), strict=True)
        }

    constants = _constants(list(training), totals, sheet)
    forecasts: dict[str, Forecasts] = {
        name: dict.fromkeys(held_out, forecast) for name, forecast in constants.items()
    }
    if columns.from_profile.any():
        forecasts["pretest"] = fitted(RidgeCV(np.logspace(-1, 4, 11)), columns.from_profile)
    return forecasts | {name: fitted(model) for name, model in _learners(len(scored), seed).items()}


def _standardised(known: Floats, new: Floats) -> tuple[Floats, Floats]:
    """Clipped, because one student with a rare action would otherwise sink the linear models."""
    scaling = make_pipeline(SimpleImputer(), StandardScaler()).fit(known)
    limits = (-_FARTHEST_DEVIATIONS, _FARTHEST_DEVIATIONS)
    return scaling.transform(known).clip(*limits), scaling.transform(new).clip(*limits)


def _learners(students: int, seed: int) -> dict[str, Any]:
    """In a small class the penalty matters most, so it is chosen on inner folds."""
    inner, small = KFold(3, shuffle=True, random_state=seed), students < _LARGE_CLASS
    tuned = partial(GridSearchCV, cv=inner, scoring="neg_mean_squared_error")
    leaf = max(3, round(students**0.5 / 8))
    trees = {"min_samples_leaf": leaf, "max_features": 0.33, "random_state": seed}
    mlp = partial(MLPRegressor, hidden_layer_sizes=(32,), random_state=seed)
    return {
        "lasso": LassoCV(cv=inner, eps=1e-2),
        "svr": tuned(LinearSVR(max_iter=300, random_state=seed), {"C": [0.001, 0.01, 0.1]}),
        "forest": RandomForestRegressor(200, **trees),
        "boosting": GradientBoostingRegressor(
            n_estimators=100 if small else 500, learning_rate=0.03, subsample=0.7, **trees
        ),
        "mlp": tuned(mlp(solver="lbfgs", max_iter=50), {"alpha": [3, 15, 75]})
        if small
        else mlp(alpha=1.0),
    }


def _constants(
    students: list[str], totals: Floats, sheet: PostTestSheet
) -> dict[str, PostTestRecord]:
    if not sheet.items:
        return {"mean": PostTestRecord(expected_score=totals.mean())}
    shares = np.ma.masked_invalid(np.array([sheet.results[one].shares for one in students], float))
    means = shares.mean(axis=0).filled(shares.mean())
    majority = ((shares >= RIGHT_FROM).mean(axis=0).filled(0) >= 0.5) * 1.0
    return {
        name: PostTestRecord(expected_score=score, items=dict(zip(sheet.items, items, strict=True)))
        for name, score, items in (
            ("mean", totals.mean(), means),
            ("majority", majority @ sheet.maximum_marks, majority),
        )
    }
