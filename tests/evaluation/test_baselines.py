import numpy as np
import pytest

from learnstream.evaluation.baselines import forecast_with_baselines
from learnstream.evaluation.play_features import Columns, summarise
from learnstream.schemas.event_structs import ActionStruct, ProfileStruct
from learnstream.schemas.posttest import PostTestResult, PostTestSheet
from tests.engine.helpers import after


def test_actions_are_counted_per_minute_of_play_without_the_night_between_sessions():
    seconds = [0, 60, 86_400, 86_460]
    events = [
        ActionStruct(event_id=str(at), student_id="s", action="read", timestamp=after(at))
        for at in seconds
    ]
    assert summarise(events)["action", "read"] == 2


def test_a_missing_pretest_is_not_a_score_of_zero():
    with_pretest = summarise([ProfileStruct(event_id="p", student_id="s", values={"pretest": 0})])
    columns = Columns([with_pretest])
    values = columns.matrix([with_pretest, summarise([])])[:, columns.from_profile]
    np.testing.assert_equal(values, [[0], [np.nan]])


def test_each_baseline_learns_from_its_own_features_and_training_students_alone():
    reads = {f"s{number}": number % 10 for number in range(60)}
    summaries = {
        student: {("action", "read"): count, ("profile", "pretest"): number // 10}
        for number, (student, count) in enumerate(reads.items())
    }
    results = {one: PostTestResult((1.0, count / 9), 1.0 + count) for one, count in reads.items()}
    held_out = {student: summaries.pop(student) for student in list(reads)[20:30]}
    unseen = {student: results[student] for student in summaries}
    sheet = PostTestSheet(("q1", "q2"), (1.0, 9.0), unseen)
    forecasts = forecast_with_baselines(summaries, held_out, sheet, seed=0)
    errors = {
        name: np.mean([abs(own[one].expected_score - results[one].total) for one in held_out])
        for name, own in forecasts.items()
    }
    assert errors.pop("mean") == pytest.approx(2.5)
    assert errors.pop("pretest") == pytest.approx(2.5)
    assert forecasts["majority"]["s20"].items == {"q1": 1, "q2": 1}
    assert errors.pop("majority") == pytest.approx(4.5)
    assert set(errors) == {"lasso", "svr", "forest", "boosting", "mlp"}
    assert max(errors.values()) < 2, errors
