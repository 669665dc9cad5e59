"""All of a bundle's skill models as one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from learnstream.engine.arrays import Bools, Floats, Ints, ints, logit, sigmoid
from learnstream.engine.skills.model import Knowledge, Questions, SkillModel


@dataclass(frozen=True, eq=False)
class Blend(SkillModel):
    """Predicts with a weighted sum of its members' logits.

    Every member is updated whatever its weight, so a state depends on the bundle and not on the
    choice of predictor, and BKT's mastery is there beside any prediction.
    """

    members: Mapping[str, SkillModel]
    weights: Mapping[str, float]
    intercept: float = 0.0

    def start(self, students: int, skills: Ints) -> Knowledge:
        return _joined([member.start(students, skills) for member in self.members.values()])

    def predict(self, knowledge: Knowledge, questions: Questions) -> Floats:
        logits = np.full(len(questions.items), self.intercept)
        for name, member, part in self.split(knowledge):
            if weight := self.weights.get(name):
                logits += weight * logit(member.predict(part, questions).astype(np.float64))
        return sigmoid(logits)

    def update(self, knowledge: Knowledge, questions: Questions, correct: Bools) -> Knowledge:
        parts = self.split(knowledge)
        return _joined([member.update(part, questions, correct) for _, member, part in parts])

    def mastery(self, knowledge: Knowledge) -> Floats | None:
        opinions = (member.mastery(part) for _, member, part in self.split(knowledge))
        return next((mastery for mastery in opinions if mastery is not None), None)

    def split(self, knowledge: Knowledge) -> Iterator[tuple[str, SkillModel, Knowledge]]:
        """Each member with its own columns of the knowledge."""
        for name, member, student_columns, skill_columns in self._layout:
            part = knowledge.students[:, student_columns], knowledge.skills[:, skill_columns]
            yield name, member, Knowledge(*part)

    @cached_property
    def _layout(self) -> list[tuple[str, SkillModel, slice, slice]]:
        layout, students, skills = [], slice(0, 0), slice(0, 0)
        for name, member in self.members.items():
            empty = member.start(0, ints([]))
            students = slice(students.stop, students.stop + empty.students.shape[1])
            skills = slice(skills.stop, skills.stop + empty.skills.shape[1])
            layout.append((name, member, students, skills))
        return layout


def _joined(parts: list[Knowledge]) -> Knowledge:
    return Knowledge(
        np.concatenate([part.students for part in parts], axis=1, dtype=np.float32),
        np.concatenate([part.skills for part in parts], axis=1, dtype=np.float64),
    )
