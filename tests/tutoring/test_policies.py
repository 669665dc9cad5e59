from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from learnstream.engine.engine import Engine
from learnstream.models.bundle import Bundle
from learnstream.models.forecast import Forecast
from learnstream.models.skills.pfm import PFM
from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import ResumeStruct
from learnstream.tutoring.policies.policy import Policy, where
from learnstream.tutoring.policies.registry import POLICIES
from learnstream.tutoring.recent import Recent
from tests.engine.helpers import answers, bkt_bundle, engine_for, outcomes, reasons

quick = settings(max_examples=40, derandomize=True, deadline=None)
bundles = st.builds(
    bkt_bundle, st.floats(0, 1), st.floats(0, 1), st.floats(0, 0.499), st.floats(0, 0.499)
)
patterns = st.text("01", min_size=60, max_size=70)


@quick
@given(bundles, patterns)
def test_default_policy_stops_every_student_for_the_right_reason(bundle, pattern):
    engine = engine_for(bundle)
    assert set(reasons(engine, answers("1" * 60))[9:]) == {"mastered"}
    assert set(reasons(engine, answers("0" * 60))[9:]) == {"wheel_spinning"}
    found = reasons(engine, answers(pattern))
    first_run = found[: found.index("mastered") + 1] if "mastered" in found else found
    assert None not in first_run[49:]


@pytest.mark.parametrize("policy", POLICIES)
@settings(quick, max_examples=10)
@given(bundles, patterns)
def test_a_decision_is_published_exactly_when_the_reason_changes(policy, bundle, pattern):
    held = None
    for outcome in outcomes(engine_for(bundle, policy=policy), answers(pattern)):
        status = outcome.prediction.skills["slope"]
        assert status.stop == (status.reason is not None)
        announced = [(d.reason, d.seq, d.attempts, d.p_correct) for d in outcome.decisions]
        change = (status.reason, outcome.prediction.seq, status.attempts, status.p_correct)
        assert announced == ([] if status.reason == held else [change])
        held = status.reason


def test_mastered_needs_three_attempts_however_sure_the_model_is():
    engine = engine_for(bkt_bundle(0.99, 0.3, 0.2, 0.02))
    assert reasons(engine, answers("111")) == [None, None, "mastered"]


def constant_forecast(forecast):
    constant = Forecast(np.zeros(7), np.full(2, np.log(forecast / (1 - forecast))))
    bundle = replace(bkt_bundle(0.1, 0.2, 0.2, 0.4), forecasts={"best": constant})
    return Engine([bundle], learn=False)


@pytest.mark.parametrize(
    ("forecast", "before", "streak"),
    [
        (0.91, "", 3),
        (0.91, "110", 1),
        (0.86, "", 4),
        (0.86, "1010", 4),
        (0.83, "", 5),
        (0.86, "11010", 6),
        (0.86, "1101101010", 5),
    ],
)
def test_a_lower_forecast_or_a_longer_run_needs_a_longer_streak(forecast, before, streak):
    found = reasons(constant_forecast(forecast), answers(before + "1" * 8))
    assert found.index("mastered") + 1 == len(before) + streak


def test_wheel_spinning_does_not_begin_on_a_right_answer():
    found = reasons(engine_for(Bundle()), answers("0" * 9 + "10"))
    assert found == [None] * 10 + ["wheel_spinning"]


def test_mastered_needs_the_last_answer_to_be_right():
    engine = engine_for(bkt_bundle(0.999, 0.9, 0.2, 0.02))
    assert reasons(engine, answers("1101")) == [None, None, None, "mastered"]


def test_without_training_ten_right_in_a_row_is_mastered_whatever_the_forecast():
    engine = engine_for(bkt_bundle(0.1, 0.2, 0.2, 0.4))
    assert reasons(engine, answers("1" * 10)) == [None] * 9 + ["mastered"]
    assert reasons(engine, answers("00" + "1" * 10)).index("mastered") == 11


@pytest.mark.parametrize(
    ("forecast", "wrongs", "needed"), [(0.81, 2, 10), (0.76, 2, 20), (0.76, 0, 10), (0.79, 7, 6)]
)
def test_a_streak_that_a_trained_forecast_doubts_must_be_flawless_or_twice_as_long(
    forecast, wrongs, needed
):
    found = reasons(constant_forecast(forecast), answers("0" * wrongs + "1" * 25))
    assert found.index("mastered") + 1 == wrongs + needed


def test_one_wrong_answer_keeps_mastered_and_two_in_a_row_withdraw_it():
    assert reasons(engine_for(Bundle()), answers("111110100"))[4:] == ["mastered"] * 4 + [None]


def test_two_right_answers_keep_wheel_spinning_while_its_condition_holds():
    found = reasons(engine_for(bkt_bundle(0.01, 0.01, 0.3, 0.1)), answers("0" * 10 + "111"))
    assert found[8:] == [None, "wheel_spinning", "wheel_spinning", "wheel_spinning", None]


@pytest.mark.parametrize(
    ("pattern", "spins"), [("1100110000", True), ("1110000000", False), ("1010101010", False)]
)
def test_wheel_spinning_is_few_rights_and_never_three_in_a_row(pattern, spins):
    assert (reasons(engine_for(Bundle()), answers(pattern))[-1] == "wheel_spinning") == spins


def test_a_prediction_that_cannot_move_is_a_plateau_only_after_ten_attempts():
    engine = engine_for(bkt_bundle(1, 0.1, 0.2, 0.4))
    assert reasons(engine, answers("1101101010")) == [None] * 9 + ["plateau"]


@pytest.mark.parametrize(("slip", "pattern"), [(0.4, "1101101101"), (0.2, "1101101010")])
def test_a_good_record_or_a_high_forecast_is_no_plateau(slip, pattern):
    assert reasons(engine_for(bkt_bundle(1, 0.1, 0.2, slip)), answers(pattern)) == [None] * 10


def test_limit_stops_a_student_whom_nothing_else_stops():
    engine = engine_for(bkt_bundle(0.5, 0.0, 0.3, 0.3))
    assert reasons(engine, answers("10" * 26)) == [None] * 49 + ["limit"] * 3


def test_resume_lifts_the_stop_and_restarts_counts_but_keeps_knowledge():
    resume = ResumeStruct(event_id="r", student_id="s1", skills=("slope",))
    events = [*answers("11111"), resume, *answers("11111", start=5)]
    results = outcomes(engine_for(Bundle()), events)
    before, resumed = (result.prediction.skills["slope"] for result in results[4:6])
    assert (before.stop, resumed.stop, resumed.attempts) == (True, False, 0)
    assert resumed.p_mastery == before.p_mastery
    assert [decision.stop for decision in results[5].decisions] == [False]
    assert reasons(engine_for(Bundle()), events)[6:] == [None] * 3 + ["mastered"] * 2


def test_streak_stops_on_three_in_a_row():
    found = reasons(engine_for(policy="streak"), answers("1101110"))
    assert found == [None] * 5 + ["mastered", None]


def slow_pfm():
    model = PFM(intercept=0.0, ease=np.zeros(1), gain=np.full(1, 0.03), loss=np.full(1, 0.03))
    return Bundle(skill_models={"pfm": model}, blend_weights={"pfm": 1.0})


def test_a_longer_lookahead_sees_a_drift_that_one_question_hides():
    assert reasons(engine_for(slow_pfm(), policy="similarity"), answers("1")) == ["plateau"]
    assert reasons(engine_for(slow_pfm(), policy="similarity", lookahead=3), answers("1")) == [None]


def test_mastery_policy_without_bkt_is_refused():
    with pytest.raises(InputError, match="needs BKT"):
        engine_for(slow_pfm(), policy="mastery")


def test_an_unknown_policy_is_refused_with_the_choices():
    with pytest.raises(InputError, match="calibrated, mastery"):
        engine_for(policy="strict")


class RightsOfFive(Policy):
    """Stop when enough of the last five answers were right."""

    def reasons(self, outlook):
        return where(outlook.practice.rights_in_last(5) >= self.settings.streak, "mastered")


def test_an_added_policy_is_recorded_with_every_setting_that_it_might_read(monkeypatch):
    monkeypatch.setitem(POLICIES, "of-five", RightsOfFive)
    stored = engine_for(policy="of-five", streak=4).describe()
    assert engine_for(policy="of-five", streak=5).differences(stored) == ["--streak is 4, not 5"]
    again = Engine.from_description(stored, [])
    assert reasons(again, answers("11011")) == [None] * 4 + ["mastered"]


@quick
@given(st.text("01", max_size=62), st.integers(1, 8))
def test_recent_answers_read_as_their_text_does(pattern, length):
    recent, last = Recent(len(pattern), int(f"0{pattern}", 2)), pattern[-length:]
    assert recent.ends_right() == pattern.endswith("1")
    assert recent.ends_in_streak(length) == pattern.endswith("1" * length)
    assert recent.has_streak(length) == (max(map(len, pattern.split("0"))) >= length)
    assert recent.last(length).rights() == last.count("1")
    assert recent.last(length).all_right() == ("0" not in last)
    assert recent.last(length).mostly_right() == (last.count("1") > last.count("0"))
