"""Simulated courses, children and a calendar. Nothing here knows of any tutor."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from random import Random
from statistics import fmean
from typing import NamedTuple

QUESTIONS_A_SITTING = 20
SHAPES = ("chain", "wide", "two-skill", "true-false")
KINDS = {"strong": (1.8, 1.5), "usual": (1.0, 1.0), "weak": (0.5, 0.75)}
"""How fast each kind of child learns, and how long they remember, against the usual."""

_FIRST_MONDAY = datetime(2025, 9, 1, 9, tzinfo=UTC)
_HOLIDAY_WEEKS = (7, 8)
_ITEMS_OF_A_SKILL = 10
_SLIP = 0.04


def school_days(sittings: int) -> list[int]:
    """Weekdays, counted from the first Monday, with a holiday of two weeks."""
    days = range(2 * sittings + 21)
    return [day for day in days if day % 7 < 5 and day // 7 not in _HOLIDAY_WEEKS][:sittings]


def moment(day: int, turn: int = 0) -> datetime:
    """When that question of that day's sitting is asked."""
    return _FIRST_MONDAY + timedelta(days=day, seconds=30 * turn)


class Item(NamedTuple):
    """A question. It is written for the first of its skills."""

    name: str
    skills: tuple[str, ...]
    level: float
    guess: float


class Course:
    """Skills in teaching order, their prerequisites, and ten items for each."""

    def __init__(self, shape: str, seed: int, skills: int = 50) -> None:
        random = Random(f"{shape}/{seed}")
        names = [f"skill{number:02}" for number in range(skills)]
        self.requires = {name: _required(shape, names[:n], random) for n, name in enumerate(names)}
        self.ease = {name: random.lognormvariate(0, 0.3) for name in names}
        """How fast each skill is learnt."""
        self.items_of: dict[str, list[Item]] = {name: [] for name in names}
        for place, name in enumerate(names):
            level = random.gauss(0, 0.3)
            guess = 0.5 if shape == "true-false" and place % 2 else random.uniform(0.05, 0.25)
            for number in range(_ITEMS_OF_A_SKILL):
                needs: tuple[str, ...] = (name,)
                if shape == "two-skill" and place and random.random() < 0.3:
                    needs += (random.choice(names[max(0, place - 8) : place]),)
                item = Item(f"{name}-{number}", needs, random.gauss(level, 0.6), guess)
                self.items_of[name].append(item)
        self.items = {item.name: item for items in self.items_of.values() for item in items}

    def below(self, skill: str) -> set[str]:
        """All that the skill requires, directly or not."""
        found, waiting = set(), [skill]
        while waiting:
            new = set(self.requires[waiting.pop()]) - found
            found |= new
            waiting += new
        return found

    def first_skills(self, count: int, random: Random) -> set[str]:
        """A random set of that many skills, with all that they require."""
        found: set[str] = set()
        while len(found) < count:
            ready = [name for name, needs in self.requires.items() if found.issuperset(needs)]
            found.add(random.choice([name for name in ready if name not in found]))
        return found


def _required(shape: str, earlier: list[str], random: Random) -> list[str]:
    if shape == "chain":
        return earlier[-1:]
    roots, reach = (8, 20) if shape == "wide" else (2, 6)
    near = earlier[-reach:]
    return random.sample(near, random.choice((1, 1, 2))) if len(earlier) >= roots else []


class Child:
    """Gains a share of what is left with each answer, and forgets exponentially.

    Every model learns more slowly without a skill's prerequisites. What an answer teaches does not
    depend on its item, so aiming at a target earns nothing by itself.
    """

    def __init__(self, name: str, kind: str, course: Course, seed: int) -> None:
        self.name, self.kind, self.course = name, kind, course
        self.random = Random(f"{seed}/{name}")
        pace, memory = (one * self.random.lognormvariate(0, 0.15) for one in KINDS[kind])
        self.pace, self.memory = pace, memory
        self.start = {skill: self.random.gauss(-1.8 + math.log(pace), 0.5) for skill in course.ease}
        self.grasp = dict.fromkeys(course.ease, 0.0)
        self.lasts = dict.fromkeys(course.ease, 10 * memory)
        """Each skill's half-life, in days."""
        self.day = 0
        self.practised_on: dict[str, int] = {}

    def know(self, skills: Iterable[str]) -> None:
        """Start with these skills well learnt."""
        for skill in skills:
            self.grasp[skill], self.lasts[skill] = 1.0, 300.0

    def chance(self, item: Item) -> float:
        levels = (self.start[skill] + 6 * self.grasp[skill] - item.level for skill in item.skills)
        solves = math.prod(1 / (1 + math.exp(-level)) for level in levels)
        return item.guess + (1 - item.guess - _SLIP) * solves

    def chance_on(self, skill: str) -> float:
        return fmean(map(self.chance, self.course.items_of[skill]))

    def answer(self, item: Item) -> bool:
        correct = self.random.random() < self.chance(item)
        for skill in item.skills:
            ready = min((self.grasp[one] for one in self.course.requires[skill]), default=1.0)
            rate = 0.15 * self.pace * self.course.ease[skill] * (0.3 + 0.7 * ready)
            self.practise(skill, min(rate, 0.8), correct)
            self.practised_on[skill] = self.day
        return correct

    def wait_until(self, day: int) -> None:
        for skill in self.grasp:
            self.forget(skill, day - self.day)
        self.day = day

    def rested(self, skill: str) -> int:
        """Days since the skill was last practised."""
        return self.day - self.practised_on.get(skill, self.day)

    def practise(self, skill: str, rate: float, correct: bool) -> None:
        """Each further day of practice doubles the half-life."""
        self.grasp[skill] += rate * (1 - self.grasp[skill])
        if self.rested(skill):
            self.lasts[skill] *= 2

    def forget(self, skill: str, days: int) -> None:
        self.grasp[skill] *= 0.5 ** (days / self.lasts[skill])


class SuddenChild(Child):
    """Knows a skill or does not, and gains or loses it all at once, as in BKT with forgetting."""

    def practise(self, skill: str, rate: float, correct: bool) -> None:
        if self.grasp[skill] and self.rested(skill):
            self.lasts[skill] *= 2.5
        if self.random.random() < rate:
            self.grasp[skill] = 1.0

    def forget(self, skill: str, days: int) -> None:
        if self.grasp[skill] and self.random.random() > 0.5 ** (days / self.lasts[skill]):
            self.grasp[skill] = 0.0


class SpacingChild(Child):
    """Forgets by a power law, and relearns fast. Only a right answer after a rest makes a skill
    last longer, and the more so the longer the rest, as in the models of flashcard schedulers."""

    def __init__(self, name: str, kind: str, course: Course, seed: int) -> None:
        super().__init__(name, kind, course, seed)
        self.best = dict.fromkeys(course.ease, 0.0)

    def practise(self, skill: str, rate: float, correct: bool) -> None:
        grasp = self.grasp[skill]
        grasp += 0.5 * max(0, self.best[skill] - grasp)
        self.grasp[skill] = grasp + rate * (1.1 if correct else 0.9) * (1 - grasp)
        self.best[skill] = max(self.best[skill], self.grasp[skill])
        if correct:
            self.lasts[skill] += 4 * self.memory * self.rested(skill)

    def forget(self, skill: str, days: int) -> None:
        rested, scale = self.rested(skill), self.lasts[skill] / 3
        self.grasp[skill] *= math.sqrt((scale + rested) / (scale + rested + days))


LEARNERS = {"gradual": Child, "all-or-none": SuddenChild, "spacing": SpacingChild}
