"""Test accounts do not spoil a course, and real classes of every kind still teach it."""

from functools import cache
from itertools import chain, cycle
from random import Random
from statistics import fmean

import numpy as np
import pytest
from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learner
from learnstream.engine.state import StudentState
from learnstream.models.arrays import sigmoid
from learnstream.simulation.tutored import make_course, tutor_classes
from tests.models.online.classes import answer

ENGINE, COURSE = Engine(), make_course(11)
ITEMS = [item for items in COURSE.values() for item in items]
KINDS = {"right": [1], "wrong": [0], "random": [0.5], "mixed": [1, 0, 0.5]}


class School:
    """One course, which learns from each answer at once, or from batches of evidence."""

    def __init__(self, at_once, learnt=None):
        self.at_once, self.learner = at_once, Learner(ENGINE, learnt and learnt.copy())
        self.states = {}

    def play(self, events):
        step = ENGINE.step(self.states, events, self.learner if self.at_once else self.learnt)
        self.states |= step.states
        for piece in step.evidence:
            self.learner.fold(piece)
        return step.outcomes

    @property
    def learnt(self):
        return self.learner.learnt

    def tutor(self, seed, classes):
        """The true chance at each mastery of these simulated classes."""

        def judge(answers):
            own = [replace(one, student_id=f"{seed}{one.student_id}") for one in answers]
            records = (outcome.record for outcome in self.play(own))
            return [skill.reason for record in records for skill in record.skills.values()]

        stops = tutor_classes(judge, COURSE, seed, classes=classes).stops
        return np.array([stop.chance for stop in stops if stop.reason == "mastered"])

    def try_out(self, rates, length, in_turns=False, accounts=500):
        random = Random(length)
        plays = [
            [
                answer(turn, item.name, item.skill, random.random() < rate, f"test-{account}")
                for turn, item in enumerate(random.choices(ITEMS, k=length))
            ]
            for account, rate in zip(range(accounts), cycle(rates))
        ]
        events = [*chain(*(zip(*plays, strict=True) if in_turns else plays))]
        for first in range(0, len(events), 2000):
            self.play(events[first : first + 2000])

    def new_childs_chances(self):
        view = ENGINE.view(("default", "new"), StudentState(), self.learnt)
        return np.array(view.chances([(item.name, (item.skill,)) for item in ITEMS]))[:, 0]


@cache
def control(at_once):
    """After 60 children: what was learnt, a new child's chance, and the next class's masteries.

    That chance varies by 0.1 with who finished last, so it is a mean over three schools.
    """
    schools = {seed: School(at_once) for seed in (1, 3, 4)}
    for seed, school in schools.items():
        school.tutor(seed, classes=2)
    chance = fmean(school.new_childs_chances().mean() for school in schools.values())
    return schools[1].learnt.copy(), chance, schools[1].tutor(2, classes=1)


@pytest.mark.parametrize(
    ("when", "length", "in_turns", "at_once"),
    [
        ("after", 5, True, True),
        ("after", 59, False, True),
        ("after", 70, False, False),
        ("before", 20, False, False),
        ("before", 59, True, False),
        ("before", 70, False, True),
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_five_hundred_test_accounts_do_not_spoil_the_course(kind, when, length, in_turns, at_once):
    learnt, usual_chance, usual = control(at_once)
    school = School(at_once, learnt if when == "after" else None)
    school.try_out(KINDS[kind], length, in_turns)
    if when == "before":
        school.tutor(1, classes=2)
    assert school.new_childs_chances().mean() == pytest.approx(usual_chance, abs=0.15)
    masteries = school.tutor(2, classes=1)
    assert fmean(masteries < 0.7) <= 0.1
    assert sum(masteries >= 0.7) >= 0.8 * sum(usual >= 0.7)


def sit(school, level, seed):
    """Thirty children around that level answer every item. Gives each item's true share right."""
    random = Random(seed)
    abilities = np.array([random.gauss(level, 0.5) for _ in range(30)])
    chances = sigmoid(abilities[:, None] - [item.level for item in ITEMS])
    orders = [random.sample(range(len(ITEMS)), len(ITEMS)) for _ in abilities]
    for turn in zip(*orders, strict=True):
        school.play(
            [
                answer(at, ITEMS[at].name, ITEMS[at].skill, random.random() < own[at], f"{seed}{n}")
                for n, (at, own) in enumerate(zip(turn, chances.tolist(), strict=True))
            ]
        )
    return chances.mean(axis=0)


@pytest.mark.parametrize("level", [-1.5, 0, 2.5], ids=["weak", "half right", "strong"])
@pytest.mark.parametrize("earlier", ["nobody", "a usual class", *KINDS])
def test_two_real_classes_are_learnt_whoever_came_earlier(level, earlier):
    school = School(at_once=True)
    if earlier in KINDS:
        school.try_out(KINDS[earlier], 70, accounts=100)
    elif earlier == "a usual class":
        sit(school, 0.7, "usual")
    truth = (sit(school, level, "first") + sit(school, level, "second")) / 2
    assert abs(school.new_childs_chances() - truth).mean() < 0.1


def test_a_course_that_nearly_everyone_gets_right_is_learnt():
    school = School(at_once=True)
    truth = (sit(school, 4.5, "first") + sit(school, 4.5, "second")) / 2
    assert school.new_childs_chances().mean() > 0.93 < truth.mean()
