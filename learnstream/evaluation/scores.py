"""How well answers were predicted, and how students went on after a policy's stops."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

import numpy as np

from learnstream.evaluation.report import AnswerScores, CalibrationBin, PolicyScores, StopScores
from learnstream.models.arrays import Bools, Floats, Ints
from learnstream.schemas.outputs import Reason
from learnstream.training import metrics
from learnstream.training.serving import Pair

_SMALLEST_CHANCE = 1e-6
_BINS = 10


def score_answers(
    chances: Floats, right: Bools, students: Ints, bootstrap: metrics.Bootstrap
) -> AnswerScores:
    """One predictor's scores. `students` numbers each answer's student from 0."""
    auc, errors = metrics.AreaUnderCurve(chances, right), chances - right
    losses = {
        "log_loss": -np.log(np.maximum(1 - abs(errors), _SMALLEST_CHANCE)),
        "brier": errors**2,
        "bias": errors,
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


def score_policy(pairs: Sequence[Pair], bootstrap: metrics.Bootstrap) -> PolicyScores:
    """One policy's scores, over at least one pair."""
    first_stops = [min(pair.stops.values(), default=None) for pair in pairs]
    used = sum(stop or len(pair.answers) for pair, stop in zip(pairs, first_stops, strict=True))
    first_reasons = Counter(next(iter(pair.stops)) for pair in pairs if pair.stops)
    return PolicyScores(
        pairs=len(pairs),
        attempts_used=used / sum(len(pair.answers) for pair in pairs),
        stopped=_score_stops(pairs, first_stops, bootstrap),
        first_reasons={reason: count / len(pairs) for reason, count in first_reasons.most_common()},
        reasons={
            reason: _score_stops(pairs, [pair.stops.get(reason) for pair in pairs], bootstrap)
            for reason in get_args(Reason)
            if any(reason in pair.stops for pair in pairs)
        },
    )


def _score_stops(
    pairs: Sequence[Pair], stops: Sequence[int | None], bootstrap: metrics.Bootstrap
) -> StopScores:
    rows = {student: row for row, student in enumerate(sorted({pair.student_id for pair in pairs}))}
    sums = np.zeros((len(rows), 5))
    for pair, stop in zip(pairs, stops, strict=True):
        later = pair.next_five(stop) if stop else []
        sums[rows[pair.student_id]] += (1, bool(stop), stop or 0, len(later), sum(later))

    def measure(counts: Floats) -> dict[str, float]:
        met, stopped, attempts, asked, right = counts @ sums
        return {
            "share": metrics.ratio(stopped, met),
            "attempts": metrics.ratio(attempts, stopped),
            "next_five": metrics.ratio(right, asked),
        }

    _, stopped, _, asked, _ = sums.sum(axis=0)
    return StopScores(pairs=stopped, next_answers=asked, **bootstrap.estimate(measure, len(rows)))
