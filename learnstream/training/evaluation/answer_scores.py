"""How well the next answer was predicted."""

import numpy as np

from learnstream.engine.arrays import Bools, Floats, Ints
from learnstream.training.evaluation import metrics
from learnstream.training.evaluation.report import AnswerScores, CalibrationBin

_SMALLEST_CHANCE = 1e-6


def score_answers(
    chances: Floats, right: Bools, students: Ints, bootstrap: metrics.Bootstrap
) -> AnswerScores:
    """`students` numbers each answer's student from 0."""
    auc, bins = metrics.AreaUnderCurve(chances, right), metrics.calibration_bins(chances)
    errors = chances - right
    losses = {
        "log_loss": -np.log(np.maximum(1 - abs(errors), _SMALLEST_CHANCE)),
        "brier": errors**2,
        "accuracy": ((chances >= 0.5) == right) * 1.0,
    }

    def measure(counts: Floats) -> dict[str, float]:
        weights = counts[students]
        return {
            "auc": auc(weights),
            "calibration_error": metrics.calibration_error(bins, errors, weights),
            **{name: metrics.mean(loss, weights) for name, loss in losses.items()},
        }

    return AnswerScores(
        answers=len(right),
        calibration=calibration_curve(chances, right * 1.0),
        **bootstrap.estimate(measure, students.max() + 1),
    )


def calibration_curve(chances: Floats, outcomes: Floats) -> list[CalibrationBin]:
    """The bins that hold a prediction."""
    bins = metrics.calibration_bins(chances)
    return [
        CalibrationBin(
            count=own.sum(), predicted=chances[own].mean(), observed=outcomes[own].mean()
        )
        for own in (bins == number for number in np.unique(bins))
    ]
