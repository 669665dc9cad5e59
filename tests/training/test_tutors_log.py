"""Training on the log of a tutor that follows `next`, and tutoring with the result."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import learnstream
from benchmarks.school_year import play
from benchmarks.school_year.school import KINDS, Course, school_days
from learnstream.models.skills.evidence import ITEM_EASE
from learnstream.training.answer_log import AnswerLog
from learnstream.training.starter import StarterRun
from learnstream.training.validation import answers_ahead
from tests.engine.helpers import after, answers
from tests.training.answers import changed, default_training

COURSE = Course("chain", seed=3, skills=20)


def term(model, seed):
    room = play.Classroom(COURSE, model)
    tally = play.year(room, play.make_class(COURSE, "gradual", 18, seed), school_days(15))
    return room.log_table(), tally


@cache
def log(seed=0):
    return term(None, seed)[0]


@cache
def model(only="bkt,pfm,logistic"):
    return learnstream.train(log(), only=only)


@pytest.mark.parametrize("only", ["bkt,pfm,logistic", "bkt"])
def test_a_new_class_learns_as_much_as_under_the_starter(only):
    (_, ours), (_, starters) = term(model(only), seed=1), term(None, seed=1)
    known = [sum(one[f"known {kind}"] for kind in KINDS) / 18 for one in (ours, starters)]
    assert known[0] >= known[1] - 0.01
    assert ours["mastered"] >= 0.9 * starters["mastered"]
    assert ours["false"] <= 0.08 * ours["mastered"]


def test_the_tutors_choice_of_items_does_not_hide_their_eases():
    bundle = model().bundle
    items = [COURSE.items[name] for name in bundle.items.names]
    fitted = bundle.skill_models["logistic"].item_terms[1:, ITEM_EASE]
    assert np.polyfit([-item.level for item in items], fitted, 1)[0] > 0.15


def test_the_stops_are_the_taught_starters_and_bkts_mastery_is_still_the_fitted_one(tmp_path):
    model().save(tmp_path)
    ours = learnstream.load(tmp_path).answers(log(1))
    taught = learnstream.load("starter").learn(log()).answers(log(1))
    # Not to the last digit, since the bundle's items no longer count as new.
    assert (ours["forecast"] - taught["forecast"]).abs().mean() < 0.002
    assert ours["reason"].eq_missing(taught["reason"]).mean() > 0.98
    assert ours["p_mastery"].equals(model().answers(log(1), predictor="bkt")["p_mastery"])
    assert "stops and reviews are the starter's" in model().report


def test_fitted_items_are_predicted_by_both_and_new_ones_by_the_starter():
    taught, share = learnstream.load("starter").learn(log()), model().bundle.starter_share
    assert 0 < share < 1
    ours, starters = (one.predict(log(1))["predicted"] for one in (model(), taught))
    assert (ours != starters).mean() > 0.9
    renamed = log(1).with_columns(item="new " + pl.col("item"))
    ours, starters = (one.predict(renamed)["predicted"] for one in (model(), taught))
    assert (ours - starters).abs().max() < 1e-5


def test_a_log_whose_practice_goes_on_after_mastery_calibrates_the_trained_models():
    bundle, report = default_training()
    assert (bundle.starter_share, bundle.layer) == (0, None)
    assert not report.skills.validation.is_tutors_log


@pytest.mark.parametrize(("wrongs_go_on", "obeyed"), [(False, False), (True, True)])
def test_a_fixed_schedule_that_ends_at_the_masteries_is_no_tutors(wrongs_go_on, obeyed):
    events = []
    for number in range(30):
        events += answers("11111", student_id=f"able-{number}")
        events += answers("00000" + "01010" * wrongs_go_on, student_id=f"weak-{number}")
    log = AnswerLog.read(events)
    run = StarterRun.along(log, None)
    assert sum(record.skills["slope"].reason == "mastered" for _, record in run.served) >= 30
    assert run.stops_were_obeyed(log) == obeyed


@pytest.mark.parametrize(("reviews", "ahead"), [(True, [1, 0, 1, 0]), (False, [3, 2, 1, 0])])
def test_reviews_are_not_taken_for_the_next_answers(reviews, ahead):
    events = answers("1111")
    events = changed(events[:2], timestamp=after(0)) + changed(events[2:], timestamp=after(86400))
    assert answers_ahead(AnswerLog.read(events), reviews=reviews)[1].tolist() == ahead
