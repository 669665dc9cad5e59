"""Running a skill model along many students' answers. Serving and training both use this."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from learnstream.engine.arrays import Bools, Ints
from learnstream.engine.skills.model import Knowledge, Questions, SkillModel


class Answers(NamedTuple):
    """Answers in the order given. `students` and `slots` are rows of the running knowledge."""

    questions: Questions
    correct: Bools
    counted: Bools
    """False where knowledge is read but not updated, as for a second attempt."""
    students: Ints
    slots: Ints
    """For each pair, the row that holds this student's knowledge of this skill."""


class Trace(NamedTuple):
    """Knowledge before and after each answer, and of each student and slot at the end."""

    before: Knowledge
    after: Knowledge
    final: Knowledge


def trace(model: SkillModel, knowledge: Knowledge, answers: Answers) -> Trace:
    """Update `knowledge` with the answers, one wave of students at a time."""
    if not answers.counted.any():
        read = Knowledge(knowledge.students[answers.students], knowledge.skills[answers.slots])
        return Trace(read, read, knowledge)
    final = knowledge
    if len(set(answers.students.tolist())) == len(answers.students):
        return Trace(*_advance(model, final, answers), final)

    before = Knowledge(final.students[answers.students], final.skills[answers.slots])
    after = Knowledge(np.empty_like(before.students), np.empty_like(before.skills))
    for rows, pairs, wave in _waves(answers):
        old, new = _advance(model, final, wave)
        before.students[rows], before.skills[pairs] = old
        after.students[rows], after.skills[pairs] = new
    return Trace(before, after, final)


def _advance(model: SkillModel, running: Knowledge, wave: Answers) -> tuple[Knowledge, Knowledge]:
    """Write one answer of each student into `running`; their knowledge before it, and after."""
    questions, correct, counted, students, slots = wave
    old = Knowledge(running.students[students], running.skills[slots])
    new = model.update(old, questions, correct)
    if not counted.all():
        new = Knowledge(
            np.where(counted[:, None], new.students, old.students),
            np.where(counted[questions.owners, None], new.skills, old.skills),
        )
    running.students[students], running.skills[slots] = new
    return old, new


def in_waves(students: Ints) -> tuple[Ints, list[slice]]:
    """An order of the events, and the slices of that order in which no student appears twice.

    >>> order, waves = in_waves(np.array([0, 0, 1]))
    >>> [order[wave].tolist() for wave in waves]
    [[0, 2], [1]]
    """
    by_student = students.argsort(kind="stable")
    grouped = students[by_student]
    turn = np.arange(len(students)) - grouped.searchsorted(grouped)
    edges = [0, *np.bincount(turn).cumsum().tolist()]
    return by_student[turn.argsort(kind="stable")], [slice(*edge) for edge in pairwise(edges)]


def _waves(answers: Answers) -> Iterator[tuple[Ints, Ints, Answers]]:
    """Each wave, after the rows of its answers and of its pairs."""
    (items, pause, owners, skills, rest, _), correct, counted, students, slots = answers
    order, waves = in_waves(students)
    places = order.argsort()[owners]
    pair_order = places.argsort(kind="stable")
    places = places[pair_order]
    pair_edges = places.searchsorted([0, *(wave.stop for wave in waves)]).tolist()
    for wave, (first, last) in zip(waves, pairwise(pair_edges), strict=True):
        rows, pairs, own = order[wave], pair_order[first:last], places[first:last] - wave.start
        questions = Questions(items[rows], pause[rows], own, skills[pairs], rest[pairs])
        yield (
            rows,
            pairs,
            Answers(questions, correct[rows], counted[rows], students[rows], slots[pairs]),
        )
