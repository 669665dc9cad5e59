import json
import re
from base64 import b64decode
from xml.etree import ElementTree

import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import r2_score, roc_auc_score

import learnstream
from learnstream import InputError
from learnstream.engine.engine import Engine
from learnstream.evaluation.plays import by_student
from learnstream.evaluation.serving import serve_posttest
from learnstream.schemas.canonical import as_struct
from learnstream.simulation import simulate_class, write_class
from learnstream.training import pipeline
from tests.engine.helpers import outcomes
from tests.support.processes import run_cli

QUICK = {"only": "bkt,pfm", "posttest_epochs": 2}
ODD_NAME = "<script>$x^$ & 分"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_class(simulate_class(30, steps=40), tmp_path_factory.mktemp("class"))


@pytest.fixture(scope="module")
def log(files):
    return pl.read_csv(files.events, infer_schema=False)


@pytest.fixture(scope="module")
def model(files):
    return learnstream.train(files.events, posttest=files.posttest, profile=files.profile, **QUICK)


@pytest.fixture(scope="module")
def folded(files):
    """An evaluation on folds, and whose play and marks each training was given."""
    given, train = [], pipeline.train

    def watched(events, *, posttest, **options):
        events = list(events)
        given.append({event.student_id for event in events} | set(posttest.results))
        return train(events, posttest=posttest, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "train", watched)
        sources = {"posttest": files.posttest, "profile": files.profile}
        return learnstream.evaluate(files.events, folds=2, resamples=50, **sources, **QUICK), given


def test_no_student_is_scored_by_a_model_trained_on_them(folded, log):
    evaluation, trained_on = folded
    folds = dict(evaluation.folds().iter_rows())
    assert folds.keys() == set(log["student_id"])
    assert trained_on == [{one for one in folds if folds[one] != fold} for fold in (1, 2)]
    assert sorted(evaluation.answers()["event_id"]) == sorted(log.drop_nulls("item")["event_id"])


def test_the_figures_follow_from_the_held_out_predictions(folded):
    evaluation, _ = folded
    report, answers, forecasts = evaluation.report, evaluation.answers(), evaluation.posttest()
    assert list(report.predictors) == ["best", "bkt", "pfm"]
    for name, scores in report.predictors.items():
        assert scores.auc == pytest.approx(roc_auc_score(answers["correct"], answers[name]))
    assert set(report.posttest) == {
        *("served", "mean", "majority", "pretest", "lasso", "svr", "forest", "boosting", "mlp")
    }
    for name, scores in report.posttest.items():
        totals = forecasts.filter(pl.col("item").is_null(), model=name)
        assert scores.r2 == pytest.approx(r2_score(totals["actual"], totals["predicted"]))
    assert report.early[-1].r2 == report.posttest["served"].r2
    assert report.posttest["mean"].item_auc is None


def test_a_model_is_scored_on_what_replay_predicts(model, tmp_path):
    others = write_class(simulate_class(6, seed=1, steps=60), tmp_path).events
    scored = learnstream.evaluate(others, model=model, resamples=0)
    for predictor in ("best", "pfm"):
        replayed = model.predict(others, predictor=predictor).drop_nulls("predicted")
        both = scored.answers().join(replayed, on="event_id")
        assert len(both) == len(replayed)
        assert both[predictor].to_list() == pytest.approx(both["predicted"].to_list(), abs=1e-5)
    assert scored.report.notes == []


def test_an_early_forecast_is_the_one_served_at_that_point(model):
    plays = by_student(map(as_struct, simulate_class(2, seed=2, steps=40).events))
    plays = {"sim-001": plays["sim-001"][:21], "sim-002": plays["sim-002"][1:21]}
    early = serve_posttest(model.bundle, plays)
    with_profile, without = (
        [one.prediction.posttest.expected_score for one in outcomes(Engine([model.bundle]), events)]
        for events in plays.values()
    )
    for share, seen in {0.0: 0, 0.3: 6, 1.0: 20}.items():
        assert early[share]["sim-001"].expected_score == pytest.approx(with_profile[seen], abs=1e-4)
    assert early[0.3]["sim-002"].expected_score == pytest.approx(without[5], abs=1e-4)
    assert early[0.0]["sim-002"].expected_score != pytest.approx(without[0], abs=1e-4)


def test_play_after_the_test_is_not_used_to_forecast_it(model, files, log):
    moment = "2026-01-12T09:05:00Z"
    sheet = pl.read_csv(files.posttest).head(6)
    scores = [
        learnstream.evaluate(events, model=model, posttest=marks, resamples=0).report.posttest
        for events, marks in [
            (log, sheet.with_columns(taken_at=pl.lit(moment))),
            (log.filter(pl.col("timestamp") <= moment), sheet),
            (log, sheet),
        ]
    ]
    assert scores[0] == scores[1] != scores[2]


def test_scoring_a_model_on_its_training_logs_is_called_out(model, files):
    scored = learnstream.evaluate(files.events, profile=files.profile, model=model, resamples=0)
    assert "trained on these very logs" in scored.text()


def test_students_without_a_total_are_counted_in_a_note(model, files):
    sheet = pl.read_csv(files.posttest).head(5).with_columns(q1=pl.Series([1, 0, 1, None, None]))
    report = learnstream.evaluate(files.events, model=model, posttest=sheet, resamples=0).report
    assert {name: scores.students for name, scores in report.posttest.items()} == {"served": 3}
    assert "2 of 5 tested students have a missing mark" in report.notes[0]
    assert "to fit the baselines" in report.notes[1]


def test_a_repeated_event_is_scored_once(log):
    once, twice = (
        learnstream.evaluate(frame, folds=2, only="pfm", resamples=0).report
        for frame in (pd.DataFrame(log.to_dict(as_series=False)), pl.concat([log, log]))
    )
    assert once.predictors == twice.predictors
    assert "mastery" not in once.policies


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"folds": 31}, "31 folds need at least 31 students, and the logs have 30"),
        ({"folds": 1}, "folds: Input should be greater than or equal to 2"),
        ({"variants": True}, "needs posttest="),
        ({"policy": "never"}, "no policy 'never'"),
        ({"only": "pfm", "predictor": "bkt"}, "no predictor 'bkt'"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(log, flags, cause):
    with pytest.raises(InputError, match=cause):
        learnstream.evaluate(log, **flags)


def test_a_model_is_refused_with_folds_another_course_or_another_test(model, files, log):
    with pytest.raises(InputError, match="not both"):
        learnstream.evaluate(log, model=model, folds=2)
    with pytest.raises(InputError, match="is for course 'default', and the logs are of 'maths'"):
        learnstream.evaluate(log.with_columns(course=pl.lit("maths")), model=model)
    with pytest.raises(InputError, match="another test: item 'q17'"):
        learnstream.evaluate(log, model=model, posttest=pl.read_csv(files.posttest).drop("q17"))


def test_the_command_prints_json_and_writes_the_report_plots_and_audit(files, tmp_path):
    sheet = pl.read_csv(files.posttest).select(
        "student_id", pl.col("q1").alias(ODD_NAME), "q2", "q3"
    )
    sheet.write_csv(tmp_path / "marks.csv")
    printed = run_cli(
        *("evaluate", files.events, "--posttest", tmp_path / "marks.csv", "--course", ODD_NAME),
        *("--folds=2", "--only=bkt", "--variants", "--posttest-epochs=1", "--resamples=20"),
        *("--json", "--report", tmp_path / "new/r.html", "--plots", tmp_path, "--audit", tmp_path),
    )
    report = json.loads(printed.stdout, parse_constant=pytest.fail)
    assert sum(name.startswith(("single", "multi", "uncert")) for name in report["posttest"]) == 9
    assert report["posttest"]["single-task"]["item_auc"] is None
    assert [test["items"] for test in report["item_counts"]] == [2, 3]
    assert len(pl.read_ndjson(tmp_path / "folds.jsonl")) == 30
    assert len(pl.read_ndjson(tmp_path / "answers.jsonl")) == report["predictors"]["bkt"]["answers"]

    page = (tmp_path / "new/r.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|href=|src=\"(?!data:)", page)
    pictures = {b64decode(picture) for picture in re.findall(r'base64,([^"]+)', page)}
    assert len(pictures) == 6
    assert pictures == {file.read_bytes() for file in tmp_path.glob("*.svg")}
    assert ODD_NAME in ElementTree.parse(tmp_path / "loss-weights.svg").getroot().itertext()


def test_the_starter_is_scored_on_any_course_as_it_learns_or_frozen(log):
    maths = log.with_columns(course=pl.lit("maths"))
    learning, frozen = (
        learnstream.evaluate(maths, model="starter", learn=learn, resamples=0)
        for learn in (True, False)
    )
    replayed = learnstream.load("starter").predict(maths).drop_nulls("predicted")
    assert learning.answers()["best"].to_list() == replayed["predicted"].to_list()
    assert (learning.report.learning, frozen.report.learning) == (True, False)
    fixed = learnstream.load("starter").predict(maths, learn=False).drop_nulls("predicted")
    assert frozen.answers()["best"].to_list() == fixed["predicted"].to_list()
    assert not fixed.equals(replayed)


def test_each_group_gets_the_figures_of_its_own_students(model, files, log):
    students = sorted(set(log["student_id"]))
    table = pl.DataFrame({"student_id": students[:25], "site": ["[red]a"] * 15 + ["b"] * 10})
    given = {"model": model, "posttest": files.posttest, "resamples": 30}
    found = learnstream.evaluate(log, by="site", attributes=table, **given)
    groups = found.report.groups
    assert {name: group.students for name, group in groups.items()} == {
        "(no value)": 5,
        "[red]a": 15,
        "b": 10,
    }
    own = found.answers().filter(pl.col("student_id").is_in(students[15:25]))
    scores = groups["b"].answers
    assert scores.auc == pytest.approx(roc_auc_score(own["correct"], own["best"]))
    assert scores.bias == pytest.approx((own["best"] - own["correct"]).mean())
    assert scores.intervals["bias"][0] < scores.bias < scores.intervals["bias"][1]
    assert (
        sum(one.stops.pairs for one in groups.values()) == found.report.policies["calibrated"].pairs
    )
    assert groups["b"].posttest.students == 10
    assert found.text().count("[red]a") >= 3
    with pytest.raises(InputError, match="by= names a column of the table in attributes="):
        learnstream.evaluate(log, by="site", **given)
    with pytest.raises(InputError, match="no student of the logs"):
        learnstream.evaluate(
            log, by="site", attributes=table.with_columns(student_id=pl.lit("x"))[:1], **given
        )
