"""What held-out students say about a model: how far to trust its network, and its interval."""

from typing import NamedTuple

import numpy as np

from learnstream.models.arrays import Floats, Ints
from learnstream.models.posttest.kernels import spread_at
from learnstream.training.posttest.prefixes import WITH_PROFILE
from learnstream.training.posttest.targets import Targets

COVERAGE = 0.8

_ENOUGH_STUDENTS = 500
_ENOUGH_EXACT_SCORES = 20
_SHARES = np.linspace(0, 1, 21)
_CHANCE_OF_NO_HELP = 0.8
_WORTH_OF_A_STUDENT = 0.5
"""Early stopping has already picked what suits the validation students, so they count for less."""
_TINY = 1e-12


class HeldOut(NamedTuple):
    """Scores forecast for held-out students, in marks: versions by `students` by stages."""

    trust: float
    students: Ints
    predicted: Floats
    errors: Floats


def held_out_alone(outputs: Floats, targets: Targets, validation: Ints) -> HeldOut:
    """The forecasts of one model's `outputs`, which are versions by students by stages."""
    return HeldOut(1.0, validation, *_scored(outputs, targets, validation))


def held_out_correction(
    offsets: Floats, corrections: Floats, targets: Targets, validation: Ints
) -> HeldOut:
    """The forecasts of the paths, held out for everyone, and a network, held out for some.

    A class has too few validation students for an interval. They are joined by others, with the
    linear path's errors scaled as the network scales those of the validation students.
    """
    trust = _trust(offsets[WITH_PROFILE], corrections[WITH_PROFILE], targets, validation)
    predicted, errors = _scored(offsets + trust * corrections, targets, validation)
    _, uncorrected = _scored(offsets, targets, validation)
    gain = np.sqrt(_mean_square(errors) / _mean_square(uncorrected))

    others = np.setdiff1d(np.arange(len(targets.scores)), validation)
    wanted = min(max(_ENOUGH_STUDENTS - len(validation), 0), len(others))
    others = others[np.linspace(0, len(others) - 1, wanted, dtype=int)]
    more_predicted, more_errors = _scored(offsets, targets, others)
    return HeldOut(
        trust,
        np.concatenate([validation, others]),
        np.concatenate([predicted, more_predicted], axis=1),
        np.concatenate([errors, gain * more_errors], axis=1),
    )


def fit_margins(held_out: HeldOut, targets: Targets) -> Floats:
    """The interval's two ends for each version and stage."""
    marking = targets.marking
    shares = (held_out.predicted - marking.lowest) / (marking.highest - marking.lowest)
    residuals = held_out.errors / spread_at(shares)
    if np.count_nonzero(exact := targets.exact[held_out.students]) >= _ENOUGH_EXACT_SCORES:
        residuals = residuals[:, exact]
    # These plotting positions give a new student the stated chance, however few are ranked.
    tails = [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2]
    low, high = np.quantile(residuals, tails, axis=1, method="weibull").reshape(2, -1)
    return np.column_stack([np.minimum(low, 0), np.maximum(high, 0)]).astype(np.float32)


def _trust(offsets: Floats, corrections: Floats, targets: Targets, validation: Ints) -> float:
    """The share of the correction to apply: every share, weighted by how likely it is."""
    errors = [_scored(offsets + share * corrections, targets, validation)[1] for share in _SHARES]
    squares = _mean_square(np.array(errors)).mean(axis=(1, 2))
    beliefs = (squares.min() / squares) ** (_WORTH_OF_A_STUDENT * len(validation) / 2)
    beliefs[0] *= _CHANCE_OF_NO_HELP
    beliefs[1:] *= (1 - _CHANCE_OF_NO_HELP) / len(_SHARES[1:])
    return float(beliefs @ _SHARES / beliefs.sum())


def _scored(outputs: Floats, targets: Targets, students: Ints) -> tuple[Floats, Floats]:
    """Without a total, a student's error is that on the items which they sat, at full scale."""
    marking, actual = targets.marking, targets.shares[students, None]
    shares = marking.shares(outputs[..., students, :, :])
    predicted, sat = marking.score(shares), ~np.isnan(actual) @ marking.marks
    in_part = np.nan_to_num(actual - shares) @ marking.marks * marking.marks.sum() / (sat + _TINY)
    whole = targets.scores[students, None] - predicted
    return predicted, np.where(targets.exact[students, None], whole, in_part)


def _mean_square(errors: Floats) -> Floats:
    """Over the students."""
    squares: Floats = (errors**2).mean(axis=-2, keepdims=True) + _TINY
    return squares
