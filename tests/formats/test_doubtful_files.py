"""Files that could be misread without a word."""

import polars as pl
import pytest

from learnstream.formats.read import read_events
from learnstream.formats.sheets.posttest import read_posttest
from learnstream.schemas.errors import InputError
from learnstream.schemas.reading import SheetSettings
from tests.formats.samples import read, summary

NEWEST_FIRST = ["2026-01-31 09:31", "2026-01-31 09:30"]


def sheet(**columns):
    return pl.DataFrame({"student_id": ["a", "b"]} | columns)


def log(**columns):
    return pl.DataFrame({"student_id": "a", "item": "p", "correct": 1} | columns)


@pytest.mark.parametrize("names", [("pre_total", "post_total"), ("Total", "Score")])
def test_one_of_several_totals_must_be_chosen(names):
    frame = sheet(**dict(zip(names, ([1, 2], [9, 7]), strict=True)))
    with pytest.raises(InputError, match="--posttest-items"):
        read_posttest(frame)
    chosen = read_posttest(frame, SheetSettings(posttest_items=[names[1]]))
    assert [result.total for result in chosen.results.values()] == [9, 7]


def test_a_flag_is_not_added_to_the_teachers_total():
    with pytest.raises(InputError, match="Bussed, q1, q2"):
        read_posttest(sheet(Bussed=["Y", "Y"], q1=[1, 1], q2=[1, 1], Total=[2, 2]))


def test_max_is_a_student_among_full_names():
    assert "Max" in read_posttest(sheet(student_id=["Ann B", "Max"], q1=[0, 1])).results


def test_a_retry_above_its_hint_is_not_taken_for_a_first_attempt():
    with pytest.raises(InputError, match="oldest first"):
        read_events(log(correct=["correct", "hint"], timestamp=NEWEST_FIRST))


def test_unnumbered_transactions_must_stand_oldest_first():
    columns = {"Anon Student Id": "a", "Problem Name": "p", "Time": NEWEST_FIRST}
    with pytest.raises(InputError, match="oldest first"):
        read_events(pl.DataFrame(columns | {"Outcome": ["CORRECT", "INCORRECT"]}))


def test_a_dot_may_part_hours_and_minutes():
    [answer] = read_events(log(timestamp=["2026-01-31 09.30"])).structs()
    assert answer.timestamp.minute == 30


def test_a_missing_value_is_no_skill_but_na_is():
    answers = read_events(log(item=["p", "q", "r"], skills=["nan", "#N/A", "NA"])).structs()
    assert [answer.skills for answer in answers] == [(), (), ("NA",)]


def actions(names, **columns):
    return pl.DataFrame({"student_id": "a", "action": names} | columns)


def test_files_whose_order_restarts_apply_one_after_the_other():
    monday, tuesday = actions(["m2", "m1"], timestamp=[9, 5]), actions(["t1"], timestamp=[1])
    assert [event.action for event in read(monday, tuesday)] == ["m1", "m2", "t1"]


def test_the_order_ids_of_assistments_count_across_files():
    files = [log(order_id=[at], user_id="a", problem_id=at, skill_name="k") for at in (8, 3)]
    assert [event.item for event in read(*files)] == ["3", "8"]


def test_an_order_of_17_digits_does_not_tie():
    rows = actions(["second", "first"], n=["20260131093000002", "20260131093000001"])
    assert [event.action for event in read(rows, column=["order=n"])] == ["first", "second"]


@pytest.mark.parametrize("attempts", [["", "1", "1"], ["1", "1", "1"], ["1", "2", "1"]])
def test_a_hint_uses_up_the_first_attempt_also_where_attempts_are_numbered(attempts):
    rows = log(correct=["hint", "1", "1"], attempt=attempts)
    assert [event.attempt for event in read(rows)] == [1, 2, 1]


def test_a_step_in_two_samples_counts_once_and_a_repeat_within_one_twice():
    step = {"Anon Student Id": "a", "Problem Name": "P", "Step Name": "s", "First Attempt": "hint"}
    rows = pl.DataFrame({"Sample": ["All Data", "All Data", "Girls"]} | step)
    assert len(read(rows)) == 2
    assert "repeated in another sample (1)" in summary(rows)


def test_a_sheet_with_both_tests_needs_a_choice():
    both = sheet(pre_q1=[0, 0], post_q1=[1, 0], Consent=[1, 1])
    with pytest.raises(InputError, match="--posttest-items"):
        read_posttest(both)
    assert read_posttest(both.drop("pre_q1")).items == ("post_q1",)


def test_a_date_of_birth_never_becomes_a_value():
    profile = sheet(**{"Date of birth": ["2015-03-01", "2015-04-01"], "q1": [1, 0]})
    assert read(actions(["read"]), profile=profile)[0].values == {"q1": 1}


def test_plays_under_a_placeholder_user_stay_apart():
    plays = {"session_id": ["1", "2"], "user_id": "default", "event_name": "go", "event_data": "{}"}
    assert [event.student_id for event in read(pl.DataFrame(plays))] == ["1", "2"]
