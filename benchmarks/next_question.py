"""`python -m benchmarks.next_question`: `next` against a fixed order, on simulated children.

Each child is played twice from the same seed: under `next`, and under a tutor that takes the
skills in order, asks random items until three in a row are right, and starts again at the end.
That tutor gets as many questions each day as `next` asked that child.
"""

import argparse
import math
from collections.abc import Iterator
from datetime import timedelta
from itertools import cycle
from random import Random
from statistics import fmean
from typing import NamedTuple

import polars as pl

import learnstream
from learnstream.in_process import Live
from learnstream.schemas.events import Response, Resume
from learnstream.simulation.student import LESSON_START

SCHOOL_DAYS = [day for day in range(21) if day % 7 < 5]
TEST_DAY = 21
QUESTIONS_A_DAY = 15
TARGET = 0.7
REQUIRES = {"a": "", "b": "a", "c": "a", "d": "bc", "e": "d", "f": "", "g": "f", "h": "eg"}
_ITEMS_OF_A_SKILL = 12
_GUESS, _SLIP = 0.1, 0.04


class Item(NamedTuple):
    name: str
    skill: str
    level: float


class Child:
    """Learns more slowly without a skill's prerequisites, and forgets it between days.

    Each further day of practice doubles the time that a skill lasts. What an answer teaches does
    not depend on its item, so that aiming at a target earns nothing by itself.
    """

    def __init__(self, name: str, seed: int) -> None:
        self.name, self.random = name, Random(f"{seed}/{name}")
        self.pace = self.random.lognormvariate(0, 0.35)
        self.start = {skill: self.random.gauss(-1, 0.6) for skill in REQUIRES}
        self.gained = dict.fromkeys(REQUIRES, 0.0)
        self._half_life = self.random.lognormvariate(math.log(4), 0.3)
        self._days: dict[str, set[int]] = {skill: set() for skill in REQUIRES}

    def chance(self, item: Item) -> float:
        level = self.start[item.skill] + 4.5 * self.gained[item.skill] - item.level
        return _GUESS + (1 - _GUESS - _SLIP) / (1 + math.exp(-level))

    def answer(self, item: Item, day: int) -> bool:
        correct = self.random.random() < self.chance(item)
        ready = min((self.gained[needed] for needed in REQUIRES[item.skill]), default=1.0)
        self.learn(item.skill, 0.12 * self.pace * (0.4 + 0.6 * ready))
        self._days[item.skill].add(day)
        return correct

    def sleep(self) -> None:
        for skill, days in self._days.items():
            self.forget(skill, 1 - 0.5 ** (1 / (self._half_life * 2 ** (len(days) - 1))))

    def learn(self, skill: str, rate: float) -> None:
        self.gained[skill] += rate * (1 - self.gained[skill])

    def forget(self, skill: str, rate: float) -> None:
        self.gained[skill] *= 1 - rate


class SuddenChild(Child):
    """Knows a skill or does not, and gains or loses it all at once, as in BKT with forgetting."""

    def learn(self, skill: str, rate: float) -> None:
        if self.random.random() < rate:
            self.gained[skill] = 1.0

    def forget(self, skill: str, rate: float) -> None:
        if self.random.random() < rate:
            self.gained[skill] = 0.0


KINDS = {"gradual": Child, "all-or-none": SuddenChild}


class Result(NamedTuple):
    """Means over children. `known` is the true chance over all items on the day of the test."""

    questions: float
    too_early: float
    miss: float
    miss_of_random_items: float
    miss_of_best_items: float
    known: float
    known_in_fixed_order: float


def compare(kind: type[Child], students: int, seed: int) -> Result:
    """One class through three weeks, on an engine that starts with no model and no priors."""
    random = Random(seed)
    items = {
        f"{skill}{number}": Item(f"{skill}{number}", skill, random.gauss(0, 1))
        for skill in REQUIRES
        for number in range(_ITEMS_OF_A_SKILL)
    }
    engine = learnstream.live(
        item_skills=pl.DataFrame([{"item": name, "skills": items[name].skill} for name in items]),
        prerequisites=pl.DataFrame(
            [{"skill": skill, "requires": one} for skill in REQUIRES for one in REQUIRES[skill]]
        ),
    )
    tutor = _AdaptiveTutor(engine, items)
    children = [kind(f"sim-{number}", seed) for number in range(students)]
    twins = [kind(child.name, seed) for child in children]
    orders = [_FixedTutor(twin, list(items.values())) for twin in twins]
    for day in range(TEST_DAY):
        asked = tutor.lesson(children, day) if day in SCHOOL_DAYS else [0] * students
        for child, twin, order, count in zip(children, twins, orders, asked, strict=True):
            for _ in range(count):
                order.ask(day)
            child.sleep()
            twin.sleep()
    known, fixed = (
        [fmean(map(child.chance, items.values())) for child in group] for group in (children, twins)
    )
    return Result(
        len(tutor.misses) / students,
        tutor.too_early,
        fmean(tutor.misses),
        fmean(map(fmean, tutor.possible_misses)),
        fmean(map(min, tutor.possible_misses)),
        fmean(known),
        fmean(fixed),
    )


class _AdaptiveTutor:
    """Asks what `next` says. A teacher resumes each stuck skill before the next lesson."""

    def __init__(self, engine: Live, items: dict[str, Item]) -> None:
        self._engine, self._items, self._events = engine, items, 0
        self.too_early = 0
        self.misses: list[float] = []
        """How far each question's true chance was from the target."""
        self.possible_misses: list[list[float]] = []
        """The same for every item of that skill."""

    def lesson(self, children: list[Child], day: int) -> list[int]:
        for child in children:
            skills = self._engine.state(child.name).skills
            if stuck := [n for n, one in skills.items() if one.stop and one.reason != "mastered"]:
                self._engine.apply(Resume(**self._names(child), skills=stuck))
        turns = [[self._ask(one, day, turn) for one in children] for turn in range(QUESTIONS_A_DAY)]
        return list(map(sum, zip(*turns, strict=True)))

    def _ask(self, child: Child, day: int, turn: int) -> bool:
        now = LESSON_START + timedelta(days=day, seconds=30 * turn)
        if (name := self._engine.next(child.name, at=now, target=TARGET).item) is None:
            return False
        item, skills = self._items[name], self._engine.state(child.name, at=now).skills
        mastered = {name for name, one in skills.items() if one.reason == "mastered"}
        self.too_early += not mastered.issuperset(REQUIRES[item.skill])
        self.misses.append(abs(child.chance(item) - TARGET))
        others = (one for one in self._items.values() if one.skill == item.skill)
        self.possible_misses.append([abs(child.chance(one) - TARGET) for one in others])
        correct = child.answer(item, day)
        self._engine.apply(
            Response(**self._names(child), timestamp=now, item=name, correct=correct)
        )
        return True

    def _names(self, child: Child) -> dict[str, str]:
        self._events += 1
        return {"event_id": str(self._events), "student_id": child.name}


class _FixedTutor:
    """Takes the skills in order, and moves on after three right answers in a row."""

    def __init__(self, child: Child, items: list[Item]) -> None:
        self._child, self._streak = child, 0
        self._skills: Iterator[list[Item]] = cycle(
            [[item for item in items if item.skill == skill] for skill in REQUIRES]
        )
        self._items = next(self._skills)

    def ask(self, day: int) -> None:
        correct = self._child.answer(self._child.random.choice(self._items), day)
        self._streak = self._streak + 1 if correct else 0
        if self._streak == 3:
            self._items, self._streak = next(self._skills), 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--courses", type=int, default=6, help="each with its own class of 30")
    parser.add_argument("--seed", type=int, default=100, help="that of the first course")
    given = parser.parse_args()
    for name, kind in KINDS.items():
        results = [compare(kind, 30, given.seed + course) for course in range(given.courses)]
        gains = [one.known - one.known_in_fixed_order for one in results]
        means = Result(*map(fmean, zip(*results, strict=True)))._asdict()
        print(f"{name}:", ", ".join(f"{key} {value:.3g}" for key, value in means.items()))
        print("  gain in each course:", " ".join(f"{gain:+.3f}" for gain in gains))
        leads = (f"{one.miss_of_random_items - one.miss:+.3f}" for one in results)
        print("  nearer the target in each course:", *leads, flush=True)


if __name__ == "__main__":
    main()
