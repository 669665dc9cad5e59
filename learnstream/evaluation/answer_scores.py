"""How well the next answer was predicted."""

import numpy as np

from learnstream.engine.arrays import Bools, Floats, Ints
from learnstream.evaluation.report import AnswerScores, CalibrationBin
from learnstream.training import metrics

_SMALLEST_CHANCE = 1e-6
_BINS = 10


def score_answers(
    chances: Floats, right: Bools, students: Ints, bootstrap: metrics.Bootstrap
) -> AnswerScores:
    """`students` numbers each answer's student from 0."""
    auc, errors = metrics.AreaUnderCurve(chances, right), chances - right
    losses = {
        "log_loss": -np.log(np.maximum(1 - abs(errors), _SMALLEST_CHANCE)),
        "brier": errors**2,
        "accuracy": ((chances >= 0.5) == right) * 1.0,
    }

    def measure(counts: Floats) -> dict[str, float]:
        weights = counts[students]
        means = {name: metrics.mean(loss, weights) for name, loss in losses.items()}
        return {"auc": auc(weights), **means}

    curve = calibration_curve(chances, right * 1.0)
    return AnswerScores(
        answers=len(right),
        # Noise only ever adds to this error, so resampling gives no interval around it.
        calibration_error=sum(one.count * abs(one.predicted - one.observed) for one in curve)
        / len(right),
        calibration=curve,
        **bootstrap.estimate(measure, students.max() + 1),
    )


def calibration_curve(chances: Floats, outcomes: Floats) -> list[CalibrationBin]:
    """The bins that hold a prediction, of ten of equal width."""
    bins = np.minimum((chances * _BINS).astype(np.intp), _BINS - 1)
    return [
        CalibrationBin(
            count=own.sum(), predicted=chances[own].mean(), observed=outcomes[own].mean()
        )
        for own in (bins == number for number in np.unique(bins))
    ]
