"""Playing simulated children through `learnstream.live()`, and counting what happens to them."""

from collections import Counter
from collections.abc import Iterator
from itertools import cycle
from random import Random
from typing import Any, NamedTuple

import polars as pl

import learnstream
from benchmarks.school_year.plain_tutor import PlainTutor
from benchmarks.school_year.school import (
    KINDS,
    LEARNERS,
    QUESTIONS_A_SITTING,
    Child,
    Course,
    Item,
    moment,
    school_days,
)
from learnstream.training.api import Model

ABLE = 0.85
"""A stop without mastery is needless at this true chance."""
KNOWS = 0.7
"""A mastery is false below this true chance."""
_TEST_AFTER_DAYS = 7
_NEWCOMERS_SITTINGS = 5

Tally = dict[str, float]
"""Sums by name, so that classes can be pooled."""


class Turn(NamedTuple):
    """One question and what came of it. The chances are the true ones on its skill."""

    child: Child
    day: int
    kind: str
    item: Item
    correct: bool
    chance_before: float
    chance: float
    decisions: dict[str, str | None]


class Classroom:
    """One course on one engine. Children take turns, and no teacher steps in."""

    def __init__(self, course: Course, model: Model | None, **flags: Any) -> None:
        self.item_table = pl.DataFrame(
            [{"item": one.name, "skills": "~~".join(one.skills)} for one in course.items.values()]
        )
        rules = [(skill, one) for skill, needs in course.requires.items() for one in needs]
        self.engine = learnstream.live(
            model,
            item_skills=self.item_table,
            prerequisites=pl.DataFrame(rules, schema=["skill", "requires"], orient="row"),
            **flags,
        )
        self.log: list[dict[str, Any]] = []
        self.turns: list[Turn] = []
        self.sittings = self.short_sittings = 0

    def play(self, children: list[Child], days: list[int]) -> None:
        for day in days:
            for child in children:
                child.wait_until(day)
            self.sittings += len(children)
            present = children
            for turn in range(QUESTIONS_A_SITTING):
                present = [child for child in present if self._ask(child, day, turn)]

    def _ask(self, child: Child, day: int, turn: int) -> bool:
        now = moment(day, turn)
        question = self.engine.next(child.name, at=now)
        if question.item is None:
            self.short_sittings += question.kind != "finished"
            return False
        item = child.course.items[question.item]
        before, correct = child.chance_on(item.skills[0]), child.answer(item)
        answer = {"type": "response", "event_id": str(len(self.log)), "student_id": child.name}
        self.log.append(answer | {"timestamp": now, "item": item.name, "correct": correct})
        outputs = self.engine.apply(self.log[-1], at=now)
        decisions: dict[str, str | None] = {
            one.skill: one.reason for one in outputs if one.type == "decision"
        }
        chances = before, child.chance_on(item.skills[0])
        self.turns.append(Turn(child, day, question.kind, item, correct, *chances, decisions))
        return True

    def log_table(self) -> pl.DataFrame:
        """The answers so far, as `learnstream train` reads them."""
        return pl.DataFrame(self.log).join(self.item_table, on="item", maintain_order="left")


def make_class(course: Course, learner: str, size: int, seed: int) -> list[Child]:
    """Strong, usual and weak children in equal numbers."""
    kinds = zip(range(size), cycle(KINDS))
    return [LEARNERS[learner](f"{kind}-{number}", kind, course, seed) for number, kind in kinds]


def plain_year(children: list[Child], days: list[int]) -> Tally:
    """What the children know after those days with the plain tutor."""
    for child in children:
        tutor = PlainTutor(child)
        for day in days:
            child.wait_until(day)
            tutor.sitting(day)
    return {f"plain {kind}": known for kind, known in _known(children, days).items()}


def year(room: Classroom, children: list[Child], days: list[int]) -> Tally:
    """Play those days through `next`."""
    room.play(children, days)
    tally = Counter(child.kind for child in children)
    tally.update(sittings=room.sittings, short=room.short_sittings)
    pairs, mastered, needless, practised = set(), set(), set(), set()
    last_item: dict[tuple[str, str], Item] = {}
    last_review: dict[tuple[str, str], Item] = {}
    for child, day, kind, item, _, before, chance, decisions in room.turns:
        pair = child.name, item.skills[0]
        pairs.add(pair)
        if kind == "practice":
            practised.add((day, *pair))
        if kind == "review":
            tally["reviews"] += 1
            tally["repeats"] += item in (last_item.get(pair), last_review.get(pair))
            last_review[pair] = item
        last_item[pair] = item
        reason = decisions.get(item.skills[0])
        if reason == "mastered" and pair not in mastered:
            mastered.add(pair)
            tally["false"] += chance < KNOWS
        elif reason not in (None, "mastered") and chance >= ABLE:
            tally["just learnt"] += before < ABLE and pair not in needless
            needless.add(pair)
    tally.update(pairs=len(pairs), mastered=len(mastered), needless=len(needless))
    tally.update(questions=len(room.turns), practised=len(practised))
    tally["practice sittings"] = len({one[:2] for one in practised})
    return {**tally, **{f"known {kind}": one for kind, one in _known(children, days).items()}}


def _known(children: list[Child], days: list[int]) -> Tally:
    sums = dict.fromkeys(KINDS, 0.0)
    for child in children:
        child.wait_until(days[-1] + _TEST_AFTER_DAYS)
        items = child.course.items.values()
        sums[child.kind] += sum(map(child.chance, items)) / len(items)
    return sums


def placement(room: Classroom, newcomers: list[Child], beginners: list[Child]) -> Tally:
    """The first 100 questions of children who know a third to two thirds, or nothing."""
    known: dict[str, set[str]] = {child.name: set() for child in beginners}
    for child in newcomers:
        random, skills = Random(child.random.random()), len(child.course.requires)
        count = random.randint(-(-skills // 3), 2 * skills // 3)
        known[child.name] = child.course.first_skills(count, random)
        child.know(known[child.name])
    room.play(newcomers + beginners, school_days(_NEWCOMERS_SITTINGS))
    tally = Counter(newcomers=len(newcomers), beginners=len(beginners))
    for child in newcomers:
        knew, passed = known[child.name], set()
        for turn, missing in _with_unmastered_prerequisites(room, child):
            tally["on known"] += knew.issuperset(turn.item.skills)
            if turn.kind == "practice":
                passed |= missing - knew
        tally["passed over"] += len(passed)
    for child in beginners:
        tally["lost"] += sum(bool(one) for _, one in _with_unmastered_prerequisites(room, child))
    return dict(tally)


def _with_unmastered_prerequisites(
    room: Classroom, child: Child
) -> Iterator[tuple[Turn, set[str]]]:
    mastered: set[str] = set()
    for turn in room.turns:
        if turn.child is child:
            yield turn, child.course.below(turn.item.skills[0]) - mastered
            mastered |= {skill for skill, why in turn.decisions.items() if why == "mastered"}
