"""How well the post-test was forecast."""

import math
from collections.abc import Mapping

import numpy as np

from learnstream.evaluation.report import EarlyScores, PostTestScores
from learnstream.evaluation.scores import calibration_curve
from learnstream.models.arrays import Floats, Ints
from learnstream.schemas.output_structs import PostTestRecord
from learnstream.schemas.posttest import PostTestSheet
from learnstream.training import metrics

Forecasts = Mapping[str, PostTestRecord]
"""By student id."""

RIGHT_FROM = 0.5
"""For AUC and the majority answer, an item is right from this share of its marks."""


def score_posttest(
    forecasts: Forecasts, sheet: PostTestSheet, bootstrap: metrics.Bootstrap, *, ranks: bool = True
) -> PostTestScores:
    """One model's scores. `ranks` is false if it gives everyone the same forecast.

    Such a model has no AUC: its forecasts differ only between folds, and against the held-out.
    """
    students = sorted(forecasts)
    totals = _measure_totals(students, forecasts, sheet)
    rows, items, chances, shares = _item_cells(students, forecasts, sheet)
    auc = metrics.AreaUnderCurve(chances, shares >= RIGHT_FROM, items)
    pooled_auc = metrics.AreaUnderCurve(chances, shares >= RIGHT_FROM)
    squared_errors, marks = (chances - shares) ** 2, np.array(sheet.maximum_marks)[items]
    won, expected = (np.bincount(rows, marks * one, len(students)) for one in (shares, chances))

    def measure(counts: Floats) -> dict[str, float]:
        weights = counts[rows]
        return totals(counts) | {
            "item_auc": auc(weights) if ranks else math.nan,
            "pooled_item_auc": pooled_auc(weights) if ranks else math.nan,
            "r2_of_items_sat": metrics.r_squared(won * 1.0, expected * 1.0, counts),
            "brier": metrics.mean(squared_errors, weights),
        }

    return PostTestScores(
        students=sum(sheet.results[student].total is not None for student in students),
        calibration=calibration_curve(chances, shares),
        **bootstrap.estimate(measure, len(students)),
    )


def score_early(
    share: float, forecasts: Forecasts, sheet: PostTestSheet, bootstrap: metrics.Bootstrap
) -> EarlyScores:
    measure = _measure_totals(sorted(forecasts), forecasts, sheet)
    return EarlyScores(share_of_play=share, **bootstrap.estimate(measure, len(forecasts)))


def _measure_totals(
    students: list[str], forecasts: Forecasts, sheet: PostTestSheet
) -> metrics.Measure:
    actual = np.array([sheet.results[student].total for student in students], float)
    rows = np.flatnonzero(~np.isnan(actual))
    scored, actual = [forecasts[students[row]] for row in rows], actual[rows]
    predicted = np.array([forecast.expected_score for forecast in scored])
    bounds = [forecast.interval or (math.nan, math.nan) for forecast in scored]
    low, high = np.array(bounds).reshape(-1, 2).T
    covered = np.where(np.isnan(low), np.nan, (low <= actual) & (actual <= high))

    def measure(counts: Floats) -> dict[str, float]:
        weights = counts[rows]
        return {
            "r2": metrics.r_squared(actual, predicted, weights),
            "bias": metrics.mean(predicted - actual, weights),
            "mae": metrics.mean(abs(actual - predicted), weights),
            "rmse": math.sqrt(metrics.mean((actual - predicted) ** 2, weights)),
            "coverage": metrics.mean(covered, weights),
        }

    return measure


def _item_cells(
    students: list[str], forecasts: Forecasts, sheet: PostTestSheet
) -> tuple[Ints, Ints, Floats, Floats]:
    """The student, item, forecast and outcome of each item that was both forecast and marked."""
    shape = (len(students), len(sheet.items))
    said = [forecasts[student].items or {} for student in students]
    chances = np.array([[one.get(item) for item in sheet.items] for one in said], float)
    shares = np.array([sheet.results[student].shares for student in students], float)
    rows, items = np.nonzero(~np.isnan(chances + shares).reshape(shape))
    return rows, items, chances[rows, items], shares[rows, items]
