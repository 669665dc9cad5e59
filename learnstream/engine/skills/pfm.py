"""The performance factors model (Pavlik, Cen and Koedinger, 2009)."""

from dataclasses import dataclass

import numpy as np

from learnstream.engine.arrays import Bools, Floats, Ints, sigmoid
from learnstream.engine.parameters import Parameters
from learnstream.engine.skills.model import Knowledge, Questions, SkillModel


@dataclass(frozen=True, eq=False)
class PFM(Parameters, SkillModel):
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

    def update(self, knowledge: Knowledge, questions: Questions, correct: Bools) -> Knowledge:
        counted = correct[questions.owners, None] == (True, False)
        return Knowledge(knowledge.students, knowledge.skills + counted)
