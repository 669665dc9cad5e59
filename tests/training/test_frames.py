"""Flat frames for analysts, and logs that are read as their corrected history."""

import polars as pl
import pytest
from msgspec.structs import replace

import learnstream
from learnstream.models.bundle_files import bundle_id
from learnstream.schemas.canonical import canonical_json
from learnstream.schemas.event_structs import RegradeStruct, RenameStruct, ResumeStruct, VoidStruct
from tests.engine.helpers import answers
from tests.shared_data import SHARED, needs_shared
from tests.training.answers import changed, simulated_answers

STARTER = learnstream.load("starter")


def as_frame(events):
    return pl.DataFrame(
        {
            "student_id": one.student_id,
            "timestamp": one.timestamp,
            "item": one.item,
            "skills": "~~".join(one.skills),
            "correct": one.correct,
        }
        for one in events
    )


def as_file(events, path):
    path.write_bytes(b"\n".join(map(canonical_json, events)))
    return path


def test_answers_join_back_to_their_rows_although_they_apply_in_time_order():
    frame = as_frame(simulated_answers(6)).sample(fraction=1, shuffle=True, seed=0)
    flat = STARTER.answers(frame)
    assert not flat["row"].is_sorted()
    both = frame.with_row_index("row", offset=1).join(flat, on="row")
    assert len(both) == sum(max(len(skills.split("~~")), 1) for skills in frame["skills"])
    for name in "student_id", "item", "correct":
        assert both[name].equals(both[f"{name}_right"])
    assert sorted(STARTER.predict(frame)["row"]) == list(range(1, len(frame) + 1))


def test_mastery_and_curves_count_first_attempts_and_follow_a_resume(tmp_path):
    retry = answers("1", start=99, student_id="b", attempt=2)
    resume = ResumeStruct(event_id="r", student_id="b", skills=("slope",))
    events = [*answers("1" * 10, student_id="a"), *answers("0" * 10, student_id="b"), *retry]
    before = STARTER.mastery(as_file(events, tmp_path / "before.jsonl"))
    assert before.select("student_id", "answers", "right", "reason").rows() == [
        ("a", 10, 10, "mastered"),
        ("b", 10, 0, "wheel_spinning"),
    ]
    log = as_file([*events, resume], tmp_path / "after.jsonl")
    assert STARTER.mastery(log)["reason"].to_list() == ["mastered", None]
    curves = STARTER.curves(log).select("opportunity", "students", "observed")
    assert curves.rows() == [(turn, 2, 0.5) for turn in range(1, 11)]


def with_key_inverted(frame, item):
    right = pl.col("correct").cast(pl.Boolean)
    return frame.with_columns(correct=right ^ (pl.col("item") == item))


def test_an_inverted_key_is_flagged_and_no_other_item_is():
    frame = as_frame(simulated_answers(100))
    assert not STARTER.items(frame)["wrong_key"].any()
    inverted = with_key_inverted(frame, "q7")
    (found,) = STARTER.items(inverted).filter("wrong_key").iter_rows(named=True)
    own = frame.filter(item="q7")
    assert (found["item"], found["answers"]) == ("q7", len(own))
    assert found["students"] == own["student_id"].n_unique()
    assert found["discrimination"] < -0.1
    report = learnstream.evaluate(inverted, model=STARTER, resamples=0).report
    assert [one.item for one in report.doubtful_items] == ["q7"]


@needs_shared
def test_an_inverted_key_is_flagged_in_a_real_log_with_few_others():
    frame = pl.read_csv(
        SHARED / "data/cognitive-tutor/train.csv.gz", schema_overrides={"item": pl.String}
    )
    commonest = frame["item"].value_counts().sort("count", "item")["item"][-1]
    items = STARTER.items(with_key_inverted(frame, commonest))
    assert commonest in items.filter("wrong_key")["item"]
    assert items["wrong_key"].mean() < 0.02


def test_what_the_starter_learnt_can_be_read_saved_and_started_from(tmp_path):
    frame, others = (as_frame(simulated_answers(40, seed=seed)) for seed in (0, 1))
    STARTER.learn(frame).save(tmp_path)
    learnt = learnstream.load(tmp_path)
    eases = learnt.parameters("learnt-items").join(STARTER.items(frame), on="item")
    assert eases.select(pl.corr("ease", "share_right")).item() > 0.5

    def error(model):
        rows = model.predict(others, learn=False)
        return ((rows["predicted"] - rows["correct"]) ** 2).mean()

    assert error(learnt) < error(STARTER) - 0.01


def test_training_evaluating_and_predicting_read_a_log_as_corrected(tmp_path):
    clean = simulated_answers(8)
    first, second, *rest = clean
    student = {"student_id": first.student_id, "timestamp": clean[-1].timestamp}
    stray = changed([first], event_id="stray")[0]
    miskeyed = changed([second], correct=not second.correct)[0]
    misnamed = [
        replace(one, skills=("Area",))
        if (one.student_id, one.skills) == (first.student_id, ("area",))
        else one
        for one in rest
    ]
    corrections = [
        VoidStruct(event_id="v", target="stray", **student),
        RegradeStruct(event_id="g", target=second.event_id, correct=second.correct, **student),
        RenameStruct(event_id="n", skill="Area", to="area", **student),
    ]
    logs = (
        as_file(clean, tmp_path / "clean.jsonl"),
        as_file([first, stray, miskeyed, *misnamed, *corrections], tmp_path / "mended.jsonl"),
    )
    with pytest.warns(UserWarning, match="voided"):
        models = [learnstream.train(log, only="pfm") for log in logs]
        rows = [models[0].predict(log, learn=False).drop("row") for log in logs]
        scored = [
            learnstream.evaluate(log, model=STARTER, learn=False, resamples=0) for log in logs
        ]
    assert bundle_id(models[0].bundle) == bundle_id(models[1].bundle)
    assert rows[0].sort("student_id", "event_id").equals(rows[1].sort("student_id", "event_id"))
    assert scored[0].report.predictors["best"].auc == scored[1].report.predictors["best"].auc


def test_an_error_in_python_names_a_keyword():
    two = as_frame(simulated_answers(2)).with_columns(course=pl.col("student_id"))
    with pytest.raises(learnstream.InputError, match="choose with course="):
        STARTER.mastery(two)
