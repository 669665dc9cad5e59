import math

import numpy as np
import pytest
from sklearn import metrics as reference

from learnstream.evaluation.posttest_scores import score_posttest
from learnstream.evaluation.scores import score_answers
from learnstream.schemas.output_structs import PostTestRecord
from learnstream.schemas.posttest import PostTestResult, PostTestSheet
from learnstream.training.metrics import AreaUnderCurve, Bootstrap

QUICK = Bootstrap(resamples=200)


def test_answer_metrics_equal_scikit_learns_also_with_ties():
    random = np.random.default_rng(0)
    chances = random.uniform(0.1, 0.9, 500).round(1)
    right = random.random(500) < chances
    scores = score_answers(chances, right, np.arange(500) // 10, QUICK)
    assert scores.auc == pytest.approx(reference.roc_auc_score(right, chances))
    assert scores.log_loss == pytest.approx(reference.log_loss(right, chances))
    assert scores.brier == pytest.approx(reference.brier_score_loss(right, chances))
    assert scores.accuracy == pytest.approx(reference.accuracy_score(right, chances >= 0.5))


def test_weighting_an_answer_equals_repeating_it():
    random = np.random.default_rng(1)
    chances, right, times = random.random(60), random.random(60) < 0.5, random.integers(4, size=60)
    repeated = reference.roc_auc_score(right.repeat(times), chances.repeat(times))
    assert AreaUnderCurve(chances, right)(times * 1.0) == pytest.approx(repeated)


def test_calibration_errors_of_opposite_sign_do_not_cancel():
    chances, right = np.array([0.25] * 4 + [1.0] * 4), np.array([1, 1, 0, 0, 1, 1, 1, 0], bool)
    scores = score_answers(chances, right, np.arange(8), QUICK)
    assert scores.calibration_error == pytest.approx(0.25)
    assert [(one.count, one.observed) for one in scores.calibration] == [(4, 0.5), (4, 0.75)]
    assert math.isfinite(scores.log_loss)


def test_auc_is_null_when_every_answer_is_right():
    scores = score_answers(np.array([0.6, 0.8]), np.array([True, True]), np.arange(2), QUICK)
    assert (scores.auc, scores.intervals["auc"]) == (None, None)
    assert scores.brier == pytest.approx(0.1)


def test_more_answers_like_a_students_own_do_not_narrow_the_interval():
    random = np.random.default_rng(2)
    chances, right, students = random.random(40), random.random(40) < 0.5, np.arange(40)
    once = score_answers(chances, right, students, QUICK)
    often = score_answers(chances.repeat(25), right.repeat(25), students.repeat(25), QUICK)
    assert often.intervals["auc"] == pytest.approx(once.intervals["auc"])
    assert once.intervals["auc"][0] + 0.1 < once.auc < once.intervals["auc"][1] - 0.1


def test_one_student_gives_no_interval():
    scores = score_answers(np.array([0.6, 0.8]), np.array([False, True]), np.zeros(2, int), QUICK)
    assert scores.auc == 1
    assert set(scores.intervals.values()) == {None}


def test_a_missing_mark_is_not_a_wrong_one():
    marks = {"a": ((1.0, 1.0), 3.0), "b": ((0.0, 1.0), 2.0), "c": ((0.5, None), None)}
    sheet = PostTestSheet(
        ("q1", "q2"), (1.0, 2.0), {name: PostTestResult(*own) for name, own in marks.items()}
    )
    forecasts = {
        "a": PostTestRecord(2.5, (2.0, 3.0), {"q2": 0.9, "q1": 0.8}),
        "b": PostTestRecord(2.25, (2.1, 3.0), {"q2": 0.9, "q1": 0.4}),
        "c": PostTestRecord(0.0, (0.0, 1.0), {"q2": 0.9, "q1": 0.3}),
    }
    scores = score_posttest(forecasts, sheet, QUICK)
    assert (scores.students, scores.mae, scores.coverage) == (2, 0.375, 0.5)
    assert scores.r2 == pytest.approx(reference.r2_score([3, 2], [2.5, 2.25]))
    assert scores.brier == pytest.approx((0.04 + 0.16 + 0.04 + 0.01 + 0.01) / 5)
    # Only q1 has both outcomes; half marks count as right.
    assert scores.item_auc == 0.5


def test_equal_totals_and_no_items_leave_their_metrics_null():
    sheet = PostTestSheet((), (), dict.fromkeys("ab", PostTestResult((), 7.0)))
    scores = score_posttest(dict.fromkeys("ab", PostTestRecord(6.0)), sheet, QUICK)
    assert (scores.r2, scores.item_auc, scores.brier, scores.coverage) == (None,) * 4
    assert scores.rmse == 1
