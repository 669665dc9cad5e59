"""Test results as the numbers that are fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from learnstream.models.arrays import Bools, Floats
from learnstream.models.posttest.marking import Marking
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.posttest import PostTestResult, PostTestSheet
from learnstream.schemas.posttest_settings import Loss


class Targets(NamedTuple):
    """The marks that are fitted, with one row for each student."""

    marking: Marking
    shares: Floats
    """Of each output's marks; NaN where missing."""
    scores: Floats
    exact: Bools
    """False where the score is estimated from the items that are there."""


def make_targets(sheet: PostTestSheet, results: Sequence[PostTestResult], loss: Loss) -> Targets:
    """The marks by item; or as one total, without items or under the single-task loss."""
    totals = np.array([result.total for result in results], float)
    if sheet.items:
        marks = np.array(sheet.maximum_marks)
        shares = np.array([result.shares for result in results], float)
        _require_results(sheet.items, shares)
        scores, exact = _scores(shares, marks, totals)
        lowest, highest = 0.0, marks.sum()
    else:
        scores, exact = totals, np.ones(len(totals), bool)
        lowest, highest = float(scores.min()), scores.max()
    if np.ptp(scores) == 0:
        raise InputError("every student has the same post-test score, so there is nothing to learn")
    if sheet.items and loss != "single-task":
        return Targets(Marking(sheet.items, marks, lowest, linear=False), shares, scores, exact)
    whole = Marking((), np.array([highest - lowest]), lowest, linear=loss == "single-task")
    return Targets(whole, (scores[:, None] - lowest) / whole.marks, scores, exact)


def _require_results(items: Sequence[str], shares: Floats) -> None:
    if empty := [item for item, own in zip(items, shares.T, strict=True) if np.isnan(own).all()]:
        raise InputError(
            f"no student of the log has a mark for {', '.join(map(repr, empty))}; "
            f"choose the other items with {option('posttest_items')}"
        )


def _scores(shares: Floats, marks: Floats, totals: Floats) -> tuple[Floats, Bools]:
    """A missing item is as far from its mean as the student's other items are from theirs."""
    known, usual = ~np.isnan(shares), np.nanmean(shares, axis=0)
    lead = np.where(known, shares - usual, 0) @ marks / np.maximum(known @ marks, marks.min())
    sums = np.where(known, shares, (usual + lead[:, None]).clip(0, 1)) @ marks
    totalled = ~np.isnan(totals)
    return np.where(totalled, totals.clip(0, marks.sum()), sums), totalled
