"""Every chance is for a moment."""

from random import Random

import pytest

from learnstream.engine.engine import Engine
from learnstream.models.arrays import logit
from learnstream.models.bundle_files import load_bundle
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
def test_a_mastered_skill_fades_and_the_more_slowly_for_good_reviews(engine):
    def fall(reviewed_on):
        reviews = [one for day in reviewed_on for one in lesson("1", day=day)]
        replay = played(lesson("10111111111") + reviews + lesson("1", day=30), engine)
        soon, late = (status(replay, after(days * DAY)) for days in (30.01, 330))
        assert late.reason == "mastered"
        return logit(soon.p_correct) - logit(late.p_correct)

    assert 0.2 < fall([1, 4, 12]) < fall([]) - 0.2


def test_a_skill_that_is_not_mastered_or_has_no_times_has_no_review():
    assert status(played(lesson("101")), after(DAY)).review_at is None
    undated = played([answer(number, None, SKILL, True, "s1") for number in range(10)])
    assert (status(undated, after(DAY)).reason, status(undated, None).review_at) == (
        "mastered",
        None,
    )


def test_the_rate_of_fading_is_learnt():
    def chance_after_a_week(remembered):
        random, events = Random(1), []
        for student in range(60):
            later = "".join("01"[random.random() < remembered] for _ in range(2))
            events += lesson("111101111", f"o{student}") + lesson(later, f"o{student}", day=7)
        return status(played(events + lesson("111101111")), after(7 * DAY)).p_correct

    assert chance_after_a_week(0.2) < 0.55 < 0.75 < chance_after_a_week(0.95)
