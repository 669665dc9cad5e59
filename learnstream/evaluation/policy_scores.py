"""What a policy would have decided along real logs, and how those students went on."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

import numpy as np

from learnstream.engine.arrays import Floats
from learnstream.evaluation.report import PolicyScores, StopScores
from learnstream.evaluation.serving import Pair
from learnstream.schemas.outputs import Reason
from learnstream.training import metrics


def score_policy(pairs: Sequence[Pair], bootstrap: metrics.Bootstrap) -> PolicyScores:
    """There must be at least one pair."""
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
