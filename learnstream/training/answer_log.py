"""A course's first attempts as arrays, read through the engine's own batch builder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from learnstream.engine.batch import BatchBuilder
from learnstream.engine.state_table import InitialRows
from learnstream.models.arrays import Bools, Floats, Ints
from learnstream.models.bundle import Bundle
from learnstream.models.practice import Practice
from learnstream.models.skills.model import Questions, SkillModel
from learnstream.models.skills.trace import Answers, Trace, trace
from learnstream.models.vocabulary import Vocabulary
from learnstream.schemas.event_structs import PlayStruct


@dataclass(frozen=True, eq=False)
class AnswerLog:
    """First attempts, with students and student-skill slots numbered from 0 without gaps."""

    skills: Vocabulary
    items: Vocabulary
    timed: bool
    answers: Answers
    practice: Practice
    """For each pair, its record just after the answer."""
    events: Sequence[PlayStruct]
    """The answers as they came."""

    @classmethod
    def read(cls, events: Sequence[PlayStruct]) -> Self:
        """From one course's events, in applying order and without repeats."""
        kinds = {
            (event.item, event.skills, event.timestamp is not None)
            for event in events
            if event.type == "response" and event.attempt == 1
        }
        skills = Vocabulary(sorted({skill for _, names, _ in kinds for skill in names}))
        items = Vocabulary(sorted({item for item, _, _ in kinds if item is not None}))
        timed = any(is_dated for _, _, is_dated in kinds)
        builder = BatchBuilder("", Bundle(skills=skills, items=items), InitialRows(), {})
        batch = builder.take(events)
        answers = batch.answers(timed)
        asked = [event for event, _, _ in batch.asked]
        return cls(skills, items, timed, answers, batch.practice(), asked).where(answers.counted)

    def __len__(self) -> int:
        return len(self.correct)

    @property
    def questions(self) -> Questions:
        return self.answers.questions

    @property
    def correct(self) -> Bools:
        return self.answers.correct

    @cached_property
    def students(self) -> int:
        return int(self.answers.students.max(initial=-1)) + 1

    @cached_property
    def slot_skills(self) -> Ints:
        """The skill of each student-skill slot."""
        skills = np.zeros(self.answers.slots.max(initial=-1) + 1, np.intp)
        skills[self.answers.slots] = self.questions.skills
        return skills

    def where(self, kept: Bools) -> Self:
        """Some of the answers, under the same vocabularies."""
        answers, questions = self.answers, self.questions
        pairs = kept[questions.owners]
        questions = Questions(
            questions.items[kept],
            questions.pause[kept],
            (kept.cumsum() - 1)[questions.owners[pairs]],
            questions.skills[pairs],
            questions.rest[pairs],
        )
        answers = Answers(
            questions,
            answers.correct[kept],
            answers.counted[kept],
            _renumbered(answers.students[kept]),
            _renumbered(answers.slots[pairs]),
        )
        events = list(compress(self.events, kept.tolist()))
        return replace(self, answers=answers, practice=self.practice.take(pairs), events=events)

    def traced(self, model: SkillModel) -> Trace:
        """The model's knowledge around each answer, as serving would have it."""
        return trace(model, model.start(self.students, self.slot_skills), self.answers)


def sums_before(amounts: Floats | Bools, slots: Ints) -> Floats:
    """For each pair, the sum of the amounts of its slot's earlier pairs."""
    order = slots.argsort(kind="stable")
    earlier = amounts[order].cumsum() - amounts[order]
    sums = np.empty(len(slots))
    sums[order] = earlier - earlier[slots[order].searchsorted(slots[order])]
    return sums


def _renumbered(rows: Ints) -> Ints:
    return np.unique(rows, return_inverse=True)[1]
