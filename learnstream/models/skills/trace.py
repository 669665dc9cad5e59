"""Running a skill model along many students' answers. Serving and training both use this."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from learnstream.models.arrays import Bools, Ints, ints
from learnstream.models.skills.model import Knowledge, Questions, SkillModel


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
    """Knowledge before and after each answer."""

    before: Knowledge
    after: Knowledge


class Columns(NamedTuple):
    """Where a model's columns begin, in knowledge that it shares with others."""

    students: int = 0
    skills: int = 0

    def past(self, model: SkillModel) -> "Columns":
        """Where the model's columns end, if they begin here."""
        students, skills = model.start(0, ints([]))
        return Columns(self.students + students.shape[1], self.skills + skills.shape[1])

    def up_to(self, end: "Columns", knowledge: Knowledge) -> Knowledge:
        """A view of these columns."""
        students, skills = knowledge
        return Knowledge(
            students[:, self.students : end.students], skills[:, self.skills : end.skills]
        )


class Follower(SkillModel):
    """A model that takes a whole batch of answers at once, however many each student gave."""

    @abstractmethod
    def follow(self, running: Knowledge, answers: Answers, traced: Trace, at: Columns) -> None:
        """Update its columns of `running` answer by answer, and fill its columns of `traced`.

        The three may be one array, so an answer's `before` is written first.
        """

    def update(self, knowledge: Knowledge, questions: Questions, correct: Bools) -> Knowledge:
        new = Knowledge(knowledge.students.copy(), knowledge.skills.copy())
        rows = np.arange(len(new.students)), np.arange(len(new.skills))
        answers = Answers(questions, correct.copy(), np.ones(len(correct), bool), *rows)
        self.follow(new, answers, Trace(new, new), Columns())
        return new


def trace(model: SkillModel, running: Knowledge, answers: Answers) -> Trace:
    """Update `running` with the answers, in place. Only the rows that they name are touched."""
    of_students = len(answers.students), running.students.shape[1]
    of_pairs = len(answers.slots), running.skills.shape[1]
    traced = Trace(
        Knowledge(np.empty(of_students, np.float32), np.empty(of_pairs)),
        Knowledge(np.empty(of_students, np.float32), np.empty(of_pairs)),
    )
    follow(model, running, answers, traced, Columns())
    return traced


def follow(
    model: SkillModel, running: Knowledge, answers: Answers, traced: Trace, at: Columns
) -> None:
    """`Follower.follow` for any model. Others are updated one wave of students at a time."""
    # A subclass that has its own `update` must be served by it.
    if isinstance(model, Follower) and type(model).update is Follower.update:
        model.follow(running, answers, traced, at)
        return
    end = at.past(model)
    own, before, after = (at.up_to(end, knowledge) for knowledge in (running, *traced))
    if not answers.counted.any():
        before.students[:] = after.students[:] = own.students[answers.students]
        before.skills[:] = after.skills[:] = own.skills[answers.slots]
        return
    for rows, pairs, (questions, correct, counted, students, slots) in _waves(answers):
        old = Knowledge(own.students[students], own.skills[slots])
        new = model.update(old, questions, correct)
        new = Knowledge(
            np.where(counted[:, None], new.students, old.students),
            np.where(counted[questions.owners, None], new.skills, old.skills),
        )
        before.students[rows], before.skills[pairs] = old
        after.students[rows], after.skills[pairs] = own.students[students], own.skills[slots] = new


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
    (items, pause, owners, skills, rest, particular), correct, counted, students, slots = answers
    order, waves = in_waves(students)
    places = order.argsort()[owners]
    pair_order = places.argsort(kind="stable")
    places = places[pair_order]
    pair_edges = places.searchsorted([0, *(wave.stop for wave in waves)]).tolist()
    for wave, (first, last) in zip(waves, pairwise(pair_edges), strict=True):
        rows, pairs, own = order[wave], pair_order[first:last], places[first:last] - wave.start
        questions = Questions(items[rows], pause[rows], own, skills[pairs], rest[pairs], particular)
        yield (
            rows,
            pairs,
            Answers(questions, correct[rows], counted[rows], students[rows], slots[pairs]),
        )
