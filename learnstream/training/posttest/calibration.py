"""What held-out students say about a model: how far to trust its network, and its interval."""

import numpy as np

from learnstream.engine.arrays import Floats, Ints
from learnstream.training.posttest.targets import Targets

COVERAGE = 0.8

_ENOUGH_STUDENTS = 500
_ENOUGH_EXACT_SCORES = 20
_TRUST = np.linspace(0, 1, 11)
_HALF_TRUST_AT = 100


def network_trust(offsets: Floats, corrections: Floats, targets: Targets, students: Ints) -> float:
    """The share of the network's correction to apply.

    Early stopping has already picked what suits these students, so a few of them prove little.
    """
    marking, scores = targets.marking, targets.scores[students, None]
    errors = [
        ((marking.score(marking.shares(offsets + share * corrections)) - scores) ** 2).mean()
        for share in _TRUST
    ]
    best = max(float(_TRUST[np.argmin(errors)]), float(_TRUST[1]))
    return best * len(students) / (len(students) + _HALF_TRUST_AT)


def calibration_students(validation: Ints, students: int) -> Ints:
    """A few validation students are joined by others, whose linear path alone is held out."""
    others = np.setdiff1d(np.arange(students), validation)
    wanted = min(max(_ENOUGH_STUDENTS - len(validation), 0), len(others))
    return np.concatenate([validation, others[np.linspace(0, len(others) - 1, wanted, dtype=int)]])


def fit_margins(predicted: Floats, targets: Targets, students: Ints) -> Floats:
    """The interval's ends for each version and stage, from held-out scores of `students`."""
    residuals = (targets.scores[students, None] - predicted) / targets.marking.spread(predicted)
    if np.count_nonzero(exact := targets.exact[students]) >= _ENOUGH_EXACT_SCORES:
        residuals = residuals[:, exact]
    # These plotting positions give a new student the stated chance, however few are ranked.
    ends = np.quantile(
        residuals, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2], axis=1, method="weibull"
    )
    low, high = ends.reshape(2, -1)
    return np.column_stack([np.minimum(low, 0), np.maximum(high, 0)]).astype(np.float32)
