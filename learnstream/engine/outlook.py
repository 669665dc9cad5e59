"""What a policy may ask about a student and a skill, without knowing the model behind it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from learnstream.engine.arrays import Bools, Floats, Ints
from learnstream.engine.forecast import Forecast
from learnstream.engine.practice import Practice, remember
from learnstream.engine.skills.model import Knowledge, Questions, SkillModel


@dataclass(frozen=True, eq=False)
class Outlook:
    """One row for each student-skill pair. Nothing is computed until it is asked for."""

    model: SkillModel
    calibration: Forecast | None
    knowledge: Knowledge
    skills: Ints
    practice: Practice

    @cached_property
    def now(self) -> Floats:
        """The chance of answering a typical item right."""
        return self.model.predict(self.knowledge, self._questions)

    @cached_property
    def mastery(self) -> Floats | None:
        return self.model.mastery(self.knowledge)

    @cached_property
    def forecast(self) -> Floats:
        """The share right over the next five answers."""
        if self.calibration is None:
            return self.now
        return self.calibration.share_right(self.now, self.practice, self.skills)

    def after(self, correct: Bools) -> "Outlook":
        """The outlook after one more answer to a typical item."""
        knowledge = self.model.update(self.knowledge, self._questions, correct)
        history = remember(self.practice.history, correct.astype(np.intp))
        practice = Practice(self.practice.attempts + 1, history)
        return Outlook(self.model, self.calibration, knowledge, self.skills, practice)

    def branches(self) -> "Outlook":
        """Twice the rows: all of them after a right answer, then all after a wrong one."""
        rows = np.arange(len(self.skills))
        return self.take(np.concatenate([rows, rows])).after(np.repeat([True, False], len(rows)))

    def take(self, rows: Ints | Bools) -> "Outlook":
        knowledge, practice = self.knowledge.take(rows), self.practice.take(rows)
        return Outlook(self.model, self.calibration, knowledge, self.skills[rows], practice)

    @cached_property
    def _questions(self) -> Questions:
        return Questions.typical(self.skills)
