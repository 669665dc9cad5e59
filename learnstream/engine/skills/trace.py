"""Running a skill model along many students' answers. Serving and training both use this."""

from typing import NamedTuple

import numpy as np

from learnstream.engine.arrays import Bools, Ints
from learnstream.engine.skills.model import Knowledge, Questions, SkillModel
from learnstream.engine.waves import in_waves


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
    final = Knowledge(knowledge.students.copy(), knowledge.skills.copy())
    before = Knowledge(final.students[answers.students], final.skills[answers.slots])
    after = Knowledge(np.empty_like(before.students), np.empty_like(before.skills))

    order, waves = in_waves(answers.students)
    places = order.argsort()[answers.questions.owners]
    pair_order = places.argsort(kind="stable")
    places = places[pair_order]
    items, pause, _, skills, rest, _ = answers.questions

    for wave in waves:
        first_pair, last_pair = places.searchsorted((wave.start, wave.stop))
        rows, pairs = order[wave], pair_order[first_pair:last_pair]
        students, slots = answers.students[rows], answers.slots[pairs]
        wave_owners = places[first_pair:last_pair] - wave.start
        questions = Questions(items[rows], pause[rows], wave_owners, skills[pairs], rest[pairs])

        old = Knowledge(final.students[students], final.skills[slots])
        new = model.update(old, questions, answers.correct[rows])
        if not (counted := answers.counted[rows]).all():
            new = Knowledge(
                np.where(counted[:, None], new.students, old.students),
                np.where(counted[wave_owners, None], new.skills, old.skills),
            )
        before.students[rows], before.skills[pairs] = old
        after.students[rows], after.skills[pairs] = new
        final.students[students], final.skills[slots] = new
    return Trace(before, after, final)
