"""All of a bundle's skill models as one."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from learnstream.engine.arrays import Bools, Floats, Ints, ints, logit, sigmoid
from learnstream.engine.skills.model import Knowledge, Questions, SkillModel


class _Member(NamedTuple):
    """A model, with its columns of the blend's knowledge."""

    model: SkillModel
    students: slice
    skills: slice

    def part(self, knowledge: Knowledge) -> Knowledge:
        return Knowledge(knowledge.students[:, self.students], knowledge.skills[:, self.skills])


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
        return _joined([keeper.model.start(students, skills) for keeper in self._keepers])

    def predict(self, knowledge: Knowledge, questions: Questions) -> Floats:
        (first, weight), *others = self._weighted
        chances = first.model.predict(first.part(knowledge), questions)
        if weight == 1 and not others and not self.intercept:
            return chances
        logits = weight * logit(chances) + self.intercept
        for member, weight in others:
            logits += weight * logit(member.model.predict(member.part(knowledge), questions))
        return sigmoid(logits)

    def update(self, knowledge: Knowledge, questions: Questions, correct: Bools) -> Knowledge:
        return _joined(
            [each.model.update(each.part(knowledge), questions, correct) for each in self._keepers]
        )

    def mastery(self, knowledge: Knowledge) -> Floats | None:
        opinions = (keeper.model.mastery(keeper.part(knowledge)) for keeper in self._keepers)
        return next((mastery for mastery in opinions if mastery is not None), None)

    @cached_property
    def _keepers(self) -> list[_Member]:
        """The members that keep columns. One that another contains reads the other's."""
        keepers, students, skills = [], 0, 0
        for model in self.members.values():
            if not any(other.contains(model) for other in self.members.values()):
                keepers.append(_placed(model, students, skills))
                students, skills = keepers[-1].students.stop, keepers[-1].skills.stop
        return keepers

    @cached_property
    def _weighted(self) -> list[tuple[_Member, float]]:
        return [
            (_placed(model, keeper.students.start, keeper.skills.start), weight)
            for name, model in self.members.items()
            if (weight := self.weights.get(name))
            for keeper in self._keepers
            if keeper.model is model or keeper.model.contains(model)
        ]


def _placed(model: SkillModel, students: int, skills: int) -> _Member:
    student_width, skill_width = (part.shape[1] for part in model.start(0, ints([])))
    return _Member(
        model, slice(students, students + student_width), slice(skills, skills + skill_width)
    )


def _joined(parts: list[Knowledge]) -> Knowledge:
    if len(parts) == 1:
        return parts[0]
    return Knowledge(
        np.concatenate([part.students for part in parts], axis=1, dtype=np.float32),
        np.concatenate([part.skills for part in parts], axis=1, dtype=np.float64),
    )
