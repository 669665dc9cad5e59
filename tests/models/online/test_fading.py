"""Every chance is for a moment."""

from datetime import timedelta
from random import Random

import pytest

from learnstream.engine.engine import Engine
from learnstream.models.bundle_files import load_bundle
from learnstream.tutoring.review import REVIEW_BELOW
from tests.engine.helpers import after
from tests.engine.test_stored_formats import FIXTURES
from tests.models.online.classes import answer, played

KEY, DAY = ("default", "s1"), 24 * 3600
TRAINED = load_bundle(FIXTURES / "bundle-1")
SKILL = TRAINED.skills.names[0]
engines = pytest.mark.parametrize(
    "engine", [Engine(), Engine([TRAINED])], ids=["starter", "trained"]
)


def lesson(pattern, student_id="s1", day=0):
    return [
        answer(
            f"{day}-{n}",
            f"i{n}",
            SKILL,
            mark == "1",
            student_id,
            timestamp=after(day * DAY + 20 * n),
        )
        for n, mark in enumerate(pattern)
    ]


def status(replay, at):
    return replay.engine.status(KEY, replay.states[KEY], replay.learnt, at).skills[SKILL]


@engines
@pytest.mark.parametrize("seconds", [-50, 200, 2 * 3600, 21 * DAY, 900 * DAY])
def test_predict_at_a_time_is_what_an_answer_at_that_time_is_predicted(engine, seconds):
    replay, at = played(lesson("1011011"), engine), after(120 + seconds)
    (asked,) = engine.predict(KEY, replay.states[KEY], [("i2", (SKILL,))], replay.learnt, at)
    (outcome,) = replay.step([answer("later", "i2", SKILL, True, "s1", timestamp=at)])
    assert asked.predicted == outcome.record.response.predicted


@engines
def test_a_mastered_skill_fades_and_is_due_by_the_time_it_has_faded_to_the_threshold(engine):
    replay = played(lesson("10111111111"), engine)
    fresh = status(replay, after(200))
    assert fresh.reason == "mastered"
    assert fresh.review_at == after(200 + DAY / 2)
    assert status(replay, fresh.review_at).p_correct > REVIEW_BELOW - 0.02
    assert status(replay, after(300 * DAY)).p_correct < fresh.p_correct - 0.1


def test_a_skill_with_a_long_span_is_due_when_it_has_faded_to_the_threshold():
    replay = played(lesson("11111") + lesson("11", day=20))
    fresh = status(replay, after(20 * DAY + 100))
    assert fresh.reason == "mastered"
    assert after(21 * DAY) < fresh.review_at < after(34 * DAY)
    assert status(replay, fresh.review_at).p_correct == pytest.approx(REVIEW_BELOW, abs=0.005)


def test_a_model_that_keeps_no_span_does_not_ask_for_a_review_every_day():
    replay = played(lesson("1" * 12), Engine([TRAINED], predictor="pfm"))
    assert after(2 * DAY) < status(replay, after(220)).review_at < after(30 * DAY)


def test_a_skill_that_is_not_mastered_or_has_no_times_has_no_review():
    assert status(played(lesson("101")), after(DAY)).review_at is None
    undated = played([answer(number, None, SKILL, True, "s1") for number in range(10)])
    assert (status(undated, after(DAY)).reason, status(undated, None).review_at) == (
        "mastered",
        None,
    )


def test_reviews_that_go_well_come_further_and_further_apart():
    replay, at, waits = played(lesson("1" * 12)), after(220), []
    for review in range(4):
        due = status(replay, at).review_at
        waits.append(due - at)
        at = due
        for turn in range(2):
            replay.step([answer(f"r{review}{turn}", None, SKILL, True, "s1", timestamp=at)])
    assert waits == sorted(waits)
    assert waits[0] >= timedelta(hours=12)


def test_the_rate_of_fading_is_learnt():
    def chance_after_a_week(remembered):
        random, events = Random(1), []
        for student in range(60):
            later = "".join("01"[random.random() < remembered] for _ in range(2))
            events += lesson("111101111", f"o{student}") + lesson(later, f"o{student}", day=7)
        return status(played(events + lesson("111101111")), after(7 * DAY)).p_correct

    assert chance_after_a_week(0.2) < 0.55 < 0.75 < chance_after_a_week(0.95)
