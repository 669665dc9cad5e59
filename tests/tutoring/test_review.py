"""When a mastered skill comes due, under every kind of model."""

from dataclasses import replace
from itertools import pairwise
from random import Random

import pytest

from learnstream.engine.engine import Engine
from learnstream.models.bundle import Bundle
from learnstream.models.bundle_files import load_bundle
from learnstream.web.demo import BUNDLE
from tests.engine.helpers import after
from tests.models.online.classes import answer, played

KEY, DAY = ("default", "s1"), 24 * 3600
TRAINED = replace(load_bundle(BUNDLE), course="default", posttest=None)
SKILL = TRAINED.skills.names[0]
ENGINES = {
    "starter": Engine(),
    "trained with time": Engine([replace(TRAINED, timed=True)]),
    "trained without": Engine([replace(TRAINED, timed=False)]),
    "logistic": Engine([TRAINED], predictor="logistic"),
    "fixed BKT": Engine([Bundle()]),
}
pytestmark = pytest.mark.parametrize("engine", ENGINES.values(), ids=ENGINES)
LEARNT = (0, "1" * 12)


def rest(engine, *sittings):
    """Days from the last answer to the review, or None. A sitting is its day and its marks."""
    answers = [
        (day * DAY + 20 * turn, mark == "1")
        for day, marks in sittings
        for turn, mark in enumerate(marks)
    ]
    events = [
        answer(number, f"i{number % 7}", SKILL, correct, "s1", timestamp=after(at))
        for number, (at, correct) in enumerate(answers)
    ]
    due = played(events, engine).states[KEY].skills[SKILL].review_at
    return due and (due - events[-1].timestamp.timestamp()) / DAY


def rests_of_good_reviews(engine, first, count):
    sittings, rests = [first], []
    for _ in range(count):
        rests.append(rest(engine, *sittings))
        sittings.append((sittings[-1][0] + rests[-1] + 0.01, "1"))
    return rests


def test_each_good_review_about_doubles_the_rest(engine):
    rests = rests_of_good_reviews(engine, LEARNT, 7)
    assert 0.5 <= rests[0] <= 2
    assert all(1.7 <= later / earlier <= 2.1 for earlier, later in pairwise(rests))


def test_a_skill_that_was_hard_to_learn_comes_back_sooner_and_still_thins_out(engine):
    """Fifty such skills then take at most half of a term's questions, at twenty a day."""
    easy = rests_of_good_reviews(engine, LEARNT, 7)
    hard = rests_of_good_reviews(engine, (0, "0100100" + "1" * 20), 14)
    assert all(0.5 <= one < other for one, other in zip(hard, easy, strict=False))
    assert min(sum(easy), sum(hard)) > 90


def test_a_skill_forgotten_over_a_holiday_is_due_much_sooner_than_one_that_was_kept(engine):
    forgotten = rest(engine, LEARNT, (42, "100000" + "1" * 20))
    assert forgotten < rest(engine, LEARNT, (42, "111")) / 5


def test_more_wrong_answers_never_lengthen_a_rest(engine):
    """Right answers turn wrong, wrong ones are added, and further right ones make up for them."""
    random, compared = Random(0), 0
    for _ in range(60):
        better, worse, day = [LEARNT], [LEARNT], 0
        for _ in range(random.randint(1, 5)):
            day += random.choice([0.1, 1, 3, 10, 45])
            marks = "".join(random.choices("01", [1, 9], k=random.randint(1, 4)))
            spoilt = "".join(random.choices([one, "0", f"{one}00"], [6, 1, 1])[0] for one in marks)
            made_up = "1" * random.choice([0, 12]) * ("0" in spoilt)
            better.append((day, marks + "1"))
            worse.append((day, spoilt + "1" + made_up))
        longer, shorter = rest(engine, *better), rest(engine, *worse)
        if longer and shorter:
            compared += 1
            assert shorter <= longer, (better, worse)
    assert compared > 20
