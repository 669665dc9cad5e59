import warnings
from itertools import compress

import pandas as pd
import polars as pl
import pytest

import learnstream
from learnstream.schemas.reading import ReadSettings, SheetSettings
from learnstream.training.api import read_sheet, settings_from
from tests.training.answers import predicted, simulated_answers

EVENTS = simulated_answers(8, timed=False)
COLUMNS = {
    "user": [event.student_id for event in EVENTS],
    "item": [event.item for event in EVENTS],
    "skills": ["~~".join(event.skills) for event in EVENTS],
    "correct": [int(event.correct) for event in EVENTS],
}
MAPPED = {"column": {"student_id": "user"}}


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_a_frame_is_trained_on_predicted_and_left_unchanged(frame_type, tmp_path):
    frame = frame_type(COLUMNS)
    learnstream.train(frame, only="bkt,logistic", **MAPPED).save(tmp_path)
    model = learnstream.load(str(tmp_path))
    rows = model.predict(frame, predictor="bkt", policy="streak", streak=1, **MAPPED)

    assert rows["student_id"].to_list() == COLUMNS["user"]
    assert rows["predicted"].to_list() == predicted(model.bundle, EVENTS, "bkt").tolist()
    assert all(
        skill["stop"] == correct
        for correct, skills in rows.select("correct", "skills").rows()
        for skill in skills
    )
    assert "baseline" in model.report
    assert model.parameters()["skill"].to_list()[1:] == ["angle", "area", "ratio", "slope"]
    assert frame.equals(frame_type(COLUMNS))


def test_a_trained_model_can_be_evaluated():
    frame = pl.DataFrame(COLUMNS)
    model = learnstream.train(frame[:150], only="pfm", **MAPPED)
    assert "AUC" in learnstream.evaluate(frame[150:], model=model, **MAPPED).text()


@pytest.mark.parametrize(("flags", "cause"), [({"sede": 1}, "'sede'"), ({"seed": -1}, "seed")])
def test_a_bad_option_is_refused_by_name(flags, cause):
    with pytest.raises(learnstream.InputError, match=cause):
        learnstream.train(pl.DataFrame(COLUMNS), **flags)


def test_a_column_that_was_not_read_is_warned_of():
    frame = pl.DataFrame(COLUMNS).with_columns(mood=pl.lit("calm"))
    with pytest.warns(UserWarning, match="not used.*mood"):
        learnstream.train(frame, only=["pfm"], **MAPPED)


def test_a_repeatable_flag_takes_one_value_a_list_or_a_dict():
    for given, read in [(2, ["2"]), (["q1=2"], ["q1=2"]), ({"q1": 2}, ["q1=2"])]:
        assert settings_from({"max_marks": given}, SheetSettings)[0].max_marks == read


def test_a_sheet_is_warned_of_only_if_something_was_left_out():
    sheet = pl.DataFrame({"student_id": ["a", "b"], "q1": [1, 0], "q2": [1, 1]})
    with warnings.catch_warnings(action="error"):
        read_sheet(sheet, SheetSettings(), ReadSettings())
    with pytest.warns(UserWarning, match="not items.*teacher"):
        read_sheet(sheet.with_columns(teacher=pl.lit("Lee")), SheetSettings(), ReadSettings())


def test_predict_warns_of_a_reused_id_and_goes_on():
    model = learnstream.train(pl.DataFrame(COLUMNS), only="pfm", **MAPPED)
    reused = {"student_id": "s", "item": "q", "event_id": ["a", "a", "b"], "correct": [1, 0, 1]}
    with pytest.warns(UserWarning, match="reused an id"):
        assert model.predict(pl.DataFrame(reused))["event_id"].to_list() == ["a", "b"]


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_three_columns_give_the_bkt_that_train_gives(frame_type):
    single = [skills and "~~" not in skills for skills in COLUMNS["skills"]]
    frame = frame_type({name: list(compress(own, single)) for name, own in COLUMNS.items()})
    quick = learnstream.fit_bkt(frame["user"], frame["skills"], frame["correct"], bkt_starts=4)
    general = learnstream.train(frame, only="bkt", bkt_starts=4, **MAPPED)
    assert quick.parameters().equals(general.parameters())


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ((["a"], ["x", "y"], [1]), "one length"),
        ((["a"], ["x"], [0.5]), "has 0.5"),
        ((["a", None], ["x", "x"], [1, 0]), "students must"),
        ((["a", "b"], pd.Series(["x", None]), [1, 0]), "skills must"),
        ((["a"], ["x~~y"], [1]), "several skills"),
    ],
)
def test_columns_that_are_not_plain_first_attempts_are_refused(columns, cause):
    with pytest.raises(learnstream.InputError, match=cause):
        learnstream.fit_bkt(*columns)
