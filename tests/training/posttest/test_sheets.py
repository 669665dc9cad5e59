"""Post-tests as they really come: with gaps, marks, totals alone, dates and other ids."""

from datetime import timedelta
from random import Random

import numpy as np
import pytest

from learnstream.models.bundle import Bundle
from learnstream.models.bundle_files import bundle_id
from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import ActionStruct, ProfileStruct
from learnstream.schemas.posttest import PostTestResult, PostTestSheet
from tests.training.posttest.classes import (
    ITEMS,
    START,
    fit,
    make_class,
    numbers,
    quality,
    result_of,
    serve,
    sheet_of,
)

EVENTS, SHEET = make_class(120)


def changed(sheet, change):
    return sheet._replace(results={name: change(one) for name, one in sheet.results.items()})


def finals(model):
    return numbers(own[-1] for own in serve(model, EVENTS).values())


@pytest.mark.parametrize("name", ["default", "multi-task", "single-task"])
def test_a_missing_cell_is_not_a_wrong_answer(name):
    random = Random(0)

    def with_gaps(result):
        shares = tuple(None if random.random() < 0.4 else share for share in result.shares)
        return PostTestResult(shares, None if None in shares else result.total)

    model, _ = fit(EVENTS, changed(SHEET, with_gaps), name)
    usual = np.mean([result.total for result in SHEET.results.values()])
    assert finals(model)[:, 0].mean() == pytest.approx(usual, abs=0.4)


def test_items_are_shares_of_their_marks_and_the_score_is_in_marks():
    marks = (10.0, *(2.0,) * 11)

    def with_part_marks(result):
        shares = (0.3, *result.shares[1:])
        return PostTestResult(shares, float(np.dot(shares, marks)))

    rows = finals(fit(EVENTS, changed(SHEET, with_part_marks)._replace(maximum_marks=marks))[0])
    assert rows[:, 3].mean() == pytest.approx(0.3, abs=0.03)
    assert rows[:, 0] == pytest.approx(rows[:, 3:] @ marks, abs=1e-4)


def test_an_item_that_everyone_gets_right_is_forecast_right():
    model, _ = fit(EVENTS, changed(SHEET, lambda result: result_of([1, *result.shares[1:]])))
    assert finals(model)[:, 3].min() > 0.95


@pytest.mark.parametrize(("lowest", "mark"), [(0, 1), (500, 10), (-6e12, 1e12)])
def test_totals_alone_give_a_score_and_no_items(lowest, mark):
    def totals_of(sheet):
        totals = changed(sheet, lambda result: PostTestResult((), lowest + mark * result.total))
        return PostTestSheet((), (), totals.results)

    model, _ = fit(EVENTS, totals_of(SHEET))
    events, sheet = make_class(200, seed=1)
    forecasts = serve(model, events)
    explained, covered = quality(forecasts, totals_of(sheet))
    assert explained > 0.5
    assert covered == pytest.approx(0.8, abs=0.1)
    assert all(own[-1].items is None for own in forecasts.values())


def test_a_variant_that_needs_items_says_so():
    totals = changed(SHEET, lambda result: PostTestResult((), result.total))
    with pytest.raises(InputError, match="has only totals"):
        fit(EVENTS, PostTestSheet((), (), totals.results), "multi-task")


def test_play_and_profiles_after_the_test_change_nothing():
    test, later = START + timedelta(days=1), START + timedelta(days=2)
    giveaways = []
    for student, result in SHEET.results.items():
        names = {"student_id": student, "values": {"score": result.total}}
        giveaways.append(ActionStruct(event_id="review", action="review", timestamp=later, **names))
        giveaways.append(ProfileStruct(event_id="undated", **names))
    model, report = fit(EVENTS + giveaways, changed(SHEET, lambda one: one._replace(taken_at=test)))
    assert bundle_id(Bundle(posttest=model)) == bundle_id(Bundle(posttest=fit(EVENTS, SHEET)[0]))
    assert "Left out 240 events dated after taken_at." in report.lines()


def test_a_test_date_needs_a_log_with_timestamps():
    events, sheet = make_class(12, timed=False)
    with pytest.raises(InputError, match="the log has no timestamps"):
        fit(events, changed(sheet, lambda result: result._replace(taken_at=START)))


def renamed(keep):
    pairs = enumerate(SHEET.results.items())
    return sheet_of({name if at < keep else f"other {name}": one for at, (name, one) in pairs})


def test_the_report_counts_the_ids_that_match():
    _, report = fit(EVENTS, renamed(keep=15))
    assert "15 students, of 120 in the post-test and 120 in the log" in report.lines()[0]


@pytest.mark.parametrize("keep", [0, 9])
def test_too_few_matching_ids_are_refused_with_the_counts(keep):
    with pytest.raises(InputError, match=f"^{keep} students .* 120 in the post-test and 120 in"):
        fit(EVENTS, renamed(keep))


def test_an_item_that_nobody_took_is_named():
    sheet = changed(SHEET, lambda result: PostTestResult((None, *result.shares[1:]), None))
    with pytest.raises(InputError, match="a mark for 'q0'"):
        fit(EVENTS, sheet)


def test_equal_scores_are_refused():
    with pytest.raises(InputError, match="the same post-test score"):
        fit(EVENTS, changed(SHEET, lambda _: result_of([1] * len(ITEMS))))
