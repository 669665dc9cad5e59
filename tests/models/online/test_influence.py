"""One student cannot move what their classmates are told."""

from random import Random

import numpy as np
import pytest

from learnstream.engine.learning import Learner
from learnstream.evaluation.plays import by_student
from tests.models.online.classes import CANDIDATES, EXERCISES, answer, class_log, played

HARDEST_FIRST = sorted(EXERCISES, key=lambda item: -item.level)
SKILLS = sorted({item.skill for item in EXERCISES})


def in_turn(number, is_right):
    item = EXERCISES[number % len(EXERCISES)]
    return item.name, item.skill, is_right(item)


FLOODS = {
    "always wrong": lambda number, _: in_turn(number, lambda item: False),
    "always right": lambda number, _: in_turn(number, lambda item: True),
    "right only where it is hard": lambda number, _: in_turn(number, lambda item: item.level > 0),
    "coin flips": lambda number, random: in_turn(number, lambda item: random.random() < 0.5),
    "the easiest item wrong": lambda *_: (HARDEST_FIRST[-1].name, HARDEST_FIRST[-1].skill, False),
    "invented items": lambda number, random: (
        f"invented-{number}",
        random.choice(SKILLS),
        random.random() < 0.3,
    ),
}


@pytest.fixture(scope="module")
def course():
    return played(class_log())


def furthest_move(course, events, at_once):
    """How far these answers move any prediction of the course's students; and what was learnt."""
    engine, asked = course.engine, CANDIDATES + [(None, (skill,)) for skill in SKILLS]

    def predictions(learnt):
        views = (engine.view(key, state, learnt) for key, state in course.states.items())
        return np.array([view.chances(asked) for view in views])[..., 0]

    learner = Learner(engine, course.learnt.copy())
    for piece in engine.step({}, events, learner if at_once else course.learnt).evidence:
        learner.fold(piece)
    return abs(predictions(learner.learnt) - predictions(course.learnt)).max(), learner.learnt


def test_one_childs_lesson_moves_no_classmates_prediction_far(course):
    for play in by_student(class_log(seed=2)).values():
        assert 0 < furthest_move(course, play, at_once=True)[0] <= 0.035


@pytest.mark.parametrize("at_once", [True, False], ids=["in one process", "through evidence"])
@pytest.mark.parametrize("flood", FLOODS)
def test_ten_thousand_answers_move_no_classmates_prediction_far(course, flood, at_once):
    random = Random(1)
    events = [answer(number, *FLOODS[flood](number, random)) for number in range(10_000)]
    moved, learnt = furthest_move(course, events, at_once)
    assert learnt.answers("default") == len(class_log()) + 10_000
    assert moved <= 0.03
    assert len(learnt.tables("default")["items"]) <= len(EXERCISES) + 2000
