"""A closed loop: simulated children whose tutor stops asking about a skill when it is told to."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from random import Random
from statistics import fmean
from typing import NamedTuple

from learnstream.schemas.event_structs import ResponseStruct
from learnstream.schemas.outputs import Reason
from learnstream.simulation.student import LESSON_START, sigmoid

Judge = Callable[[list[ResponseStruct]], Sequence[Reason | None]]
"""Applies answers by different children, and gives the stop on each one's skill after it."""

MIXED = {"gradual": 0.45, "sudden": 0.35, "stuck": 0.1, "guessing": 0.1}
"""The share of each kind of child in a mixed class."""

_SLIP = 0.04
_CLASS_SIZE = 30


class Exercise(NamedTuple):
    """An item. `choices` is None for an open question, which cannot be guessed."""

    name: str
    skill: str
    level: float
    choices: int | None


class Stopped(NamedTuple):
    """How one child's practice of one skill ended. `chance` is their true chance over its items."""

    student_id: str
    skill: str
    kind: str
    reason: Reason | None
    attempts: int
    chance: float


class Tutored(NamedTuple):
    """The log that the tutor made, and the truth at each stop."""

    answers: list[ResponseStruct]
    stops: list[Stopped]


class Child:
    """Has a level in each skill, which practice moves as its kind says.

    `gradual` gains a little with every answer, `sudden` is lost until it sees the point, `stuck`
    never gains, and `guessing` knows nothing.
    """

    def __init__(self, name: str, kind: str, random: Random) -> None:
        self.name, self.kind, self._random = name, kind, random
        self._ability, self._pace = random.gauss(0, 0.8), random.lognormvariate(0, 0.4)
        self._levels: dict[str, float] = {}

    def chance(self, item: Exercise) -> float:
        guess = 1 / item.choices if item.choices else 0.0
        return guess + (1 - guess - _SLIP) * sigmoid(self._level(item.skill) - item.level)

    def answer(self, item: Exercise) -> bool:
        random, correct = self._random, self._random.random() < self.chance(item)
        if self.kind == "gradual":
            self._levels[item.skill] += 0.2 * self._pace
        elif self.kind == "sudden" and random.random() < 0.15 * self._pace:
            self._levels[item.skill] = 3.5
        return correct

    def _level(self, skill: str) -> float:
        if skill not in self._levels:
            knew = self._random.random() < sigmoid(self._ability - 1)
            usual = {"gradual": 0.0, "sudden": -2.0, "stuck": -0.5, "guessing": -20.0}[self.kind]
            level = self._random.gauss(usual + self._ability, 0.6)
            self._levels[skill] = 3.5 if self.kind == "sudden" and knew else level
        return self._levels[skill]


def make_course(
    seed: int = 0, *, skills: int = 8, items: int = 12, choices: int | None = 4
) -> dict[str, list[Exercise]]:
    """Each skill's items. Skills differ in difficulty, and so do the items of one skill."""
    random = Random(seed)
    levels = {f"skill-{number + 1}": random.gauss(0, 0.5) for number in range(skills)}
    return {
        skill: [
            Exercise(f"{skill}/{number + 1}", skill, random.gauss(level, 0.9), choices)
            for number in range(items)
        ]
        for skill, level in levels.items()
    }


def tutor_classes(
    judge: Judge,
    course: Mapping[str, Sequence[Exercise]],
    seed: int = 0,
    *,
    classes: int = 4,
    kinds: Mapping[str, float] = MIXED,
    most_attempts: int = 60,
) -> Tutored:
    """One class of 30 after another, a day apart. Its children take turns, a skill at a time."""
    random, tutored = Random(seed), Tutored([], [])
    for number in range(classes):
        drawn = random.choices(list(kinds), list(kinds.values()), k=_CLASS_SIZE)
        children = [
            Child(f"sim-{number + 1}-{at + 1}", kind, random) for at, kind in enumerate(drawn)
        ]
        lessons = [_Lesson(child, course, random) for child in children]
        moment = LESSON_START + timedelta(days=number)
        while lessons := [lesson for lesson in lessons if lesson.skills]:
            moment += timedelta(seconds=20)
            answers = [
                ResponseStruct(
                    event_id=f"sim-{len(tutored.answers) + turn}",
                    student_id=lesson.child.name,
                    timestamp=moment,
                    item=(item := lesson.ask()).name,
                    skills=(item.skill,),
                    correct=lesson.child.answer(item),
                )
                for turn, lesson in enumerate(lessons)
            ]
            tutored.answers.extend(answers)
            for lesson, reason in zip(lessons, judge(answers), strict=True):
                if reason or lesson.attempts >= most_attempts:
                    tutored.stops.append(lesson.move_on(reason))
    return tutored


class _Lesson:
    """One child's way through the course. A skill's items come in rounds, each in a new order."""

    def __init__(self, child: Child, course: Mapping[str, Sequence[Exercise]], random: Random):
        self.child, self.skills, self.attempts = child, list(course), 0
        self._course, self._random = course, random
        self._items = self._rounds()

    def ask(self) -> Exercise:
        self.attempts += 1
        return next(self._items)

    def move_on(self, reason: Reason | None) -> Stopped:
        child, skill = self.child, self.skills.pop(0)
        chance = fmean(map(child.chance, self._course[skill]))
        stopped = Stopped(child.name, skill, child.kind, reason, self.attempts, chance)
        self.attempts, self._items = 0, self._rounds()
        return stopped

    def _rounds(self) -> Iterator[Exercise]:
        while items := self._course[self.skills[0]]:
            yield from self._random.sample(items, len(items))
