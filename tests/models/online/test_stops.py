"""The starter's stops mean what they say."""

from itertools import cycle
from statistics import fmean

import pytest

from learnstream.engine.engine import Engine
from learnstream.hosts.memory import MemoryHost
from learnstream.simulation.tutored import make_course, tutor_classes
from tests.models.online.classes import answer, listed, obeying, played


def statuses(pattern, items, before=(), table=None):
    events = [
        answer(number, item, "slope", mark == "1", "s1")
        for number, (mark, item) in enumerate(zip(pattern, cycle(items)))
    ]
    outcomes = played([*before, *events], items=table).outcomes[len(before) :]
    return [outcome.record.skills["slope"] for outcome in outcomes]


def reasons(*given, **named):
    return [status.reason for status in statuses(*given, **named)]


@pytest.mark.parametrize("choices", [None, 2])
def test_under_a_tutor_that_obeys_few_masteries_are_false_and_they_come_soon(choices):
    """Courses are pooled, since one has too few guessers to measure their share."""
    stops = [
        stop
        for seed in range(8)
        for stop in tutor_classes(
            obeying(MemoryHost(Engine())), make_course(seed, choices=choices), seed, classes=6
        ).stops
    ]
    mastered = [stop for stop in stops if stop.reason == "mastered"]
    assert len(mastered) > 0.6 * len(stops)
    assert fmean(stop.chance < 0.7 for stop in mastered) <= 0.1
    assert fmean(stop.attempts for stop in mastered) <= 15
    assert fmean(stop.reason == "mastered" for stop in stops if stop.kind == "guessing") < 0.1


def test_ten_right_is_mastered_and_ten_wrong_is_wheel_spinning():
    assert reasons("1" * 10, "abc")[-1] == "mastered"
    assert reasons("0" * 10, "abc")[-1] == "wheel_spinning"


@pytest.mark.parametrize(
    "known_from",
    [
        {"table": {item: listed("slope") for item in "abc"}},
        {"before": [answer(number, item, "slope", True) for number, item in enumerate("abc")]},
    ],
    ids=["the course's table", "a classmate"],
)
def test_one_item_is_not_mastery_of_a_skill_that_is_known_to_have_others(known_from):
    found = reasons("1" * 22, "a" * 20 + "bc", **known_from)
    assert found.index("mastered") == 20


@pytest.mark.parametrize(("asked", "needed"), [("ab", 10), ("a", 25)])
def test_items_that_are_never_asked_do_not_bar_mastery_for_good(asked, needed):
    found = reasons("1" * 30, asked, table={item: listed("slope") for item in "abc"})
    assert found.index("mastered") + 1 == needed


def test_a_skill_with_one_item_can_be_mastered_whatever_others_invent():
    invented = [answer(number, item, "slope", True) for number, item in enumerate("xyz")]
    assert reasons("1" * 10, "a", invented, {"a": listed("slope")})[-1] == "mastered"


def test_misses_on_the_hardest_items_are_not_wheel_spinning():
    hard = {f"h{number}": listed("slope", difficulty=0.97) for number in range(10)}
    easy = {f"e{number}": listed("slope", difficulty=0.2) for number in range(60)}
    spared, stuck = (
        statuses("0110010100", list(own)[:10], table=hard | easy)[-1] for own in (hard, easy)
    )
    assert (spared.reason, stuck.reason) == (None, "wheel_spinning")
    assert spared.forecast > 0.5 > stuck.forecast


def test_guessing_at_true_or_false_items_is_wheel_spinning():
    table = {item: listed("slope", choices=2) for item in "abcdefghij"}
    assert reasons("0110010100", list(table), table=table)[-1] == "wheel_spinning"


def test_a_student_who_does_well_at_the_limit_is_mastered():
    found = statuses("110" * 10 + "1111110" * 2 + "111110", [f"i{number}" for number in range(50)])
    assert found[-1].reason == "mastered"


def test_a_right_answer_in_place_of_a_wrong_one_never_lowers_a_chance():
    patterns = [f"{number:05b}" for number in range(32)]
    frozen = Engine(learn=False)
    final = {
        pattern: played([answer(n, None, "slope", m == "1") for n, m in enumerate(pattern)], frozen)
        .outcomes[-1]
        .record.skills["slope"]
        for pattern in patterns
    }
    for pattern, status in final.items():
        for place in range(5):
            better = final[f"{pattern[:place]}1{pattern[place + 1 :]}"]
            assert better.p_correct >= status.p_correct
            assert better.forecast >= status.forecast
