"""The performance factors model (Pavlik, Cen and Koedinger, 2009)."""

from dataclasses import dataclass

import numpy as np

from learnstream.models.arrays import Floats, Ints, sigmoid
from learnstream.models.compiled import in_place
from learnstream.models.parameters import Parameters
from learnstream.models.skills.model import Knowledge, Questions
from learnstream.models.skills.trace import Answers, Columns, Follower, Trace


@dataclass(frozen=True, eq=False)
class PFM(Parameters, Follower):
    """`sigmoid(intercept + sum over skills of (ease + gain * rights + loss * wrongs))`."""

    intercept: float
    ease: Floats
    gain: Floats
    loss: Floats

    def start(self, students: int, skills: Ints) -> Knowledge:
        return Knowledge(np.zeros((students, 0), np.float32), np.zeros((len(skills), 2)))

    def predict(self, knowledge: Knowledge, questions: Questions) -> Floats:
        skills, (rights, wrongs) = questions.skills, knowledge.skills.T
        terms = self.ease[skills] + self.gain[skills] * rights + self.loss[skills] * wrongs
        return sigmoid(self.intercept + questions.total(terms))

    def follow(self, running: Knowledge, answers: Answers, traced: Trace, at: Columns) -> None:
        _count(running.skills, answers, traced, at.skills)


@in_place
def _count(slots: Floats, answers: Answers, traced: Trace, first: int) -> None:
    for pair, answer in enumerate(answers.questions.owners):
        for column, outcome in (first, True), (first + 1, False):
            count = traced.before.skills[pair, column] = slots[answers.slots[pair], column]
            count += answers.counted[answer] and answers.correct[answer] == outcome
            traced.after.skills[pair, column] = slots[answers.slots[pair], column] = count
