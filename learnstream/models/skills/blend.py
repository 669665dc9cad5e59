"""All of a bundle's skill models as one."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from learnstream.models.arrays import Floats, Ints, logit, sigmoid
from learnstream.models.skills.model import Knowledge, Questions, SkillModel
from learnstream.models.skills.trace import Answers, Columns, Follower, Trace, follow


class _Member(NamedTuple):
    """A model, with its columns of the blend's knowledge."""

    model: SkillModel
    first: Columns
    end: Columns

    def part(self, knowledge: Knowledge) -> Knowledge:
        """Contiguous, or its kernels would be compiled once for one row and again for several."""
        students, skills = self.first.up_to(self.end, knowledge)
        return Knowledge(np.ascontiguousarray(students), np.ascontiguousarray(skills))


@dataclass(frozen=True, eq=False)
class Blend(Follower):
    """Predicts with a weighted sum of its members' logits.

    Every member is updated whatever its weight, so a state depends on the bundle and not on the
    choice of predictor, and BKT's mastery is there beside any prediction.
    """

    members: Mapping[str, SkillModel]
    weights: Mapping[str, float]
    intercept: float = 0.0

    def start(self, students: int, skills: Ints) -> Knowledge:
        parts = [keeper.model.start(students, skills) for keeper in self._keepers]
        return Knowledge(
            np.concatenate([part.students for part in parts], axis=1, dtype=np.float32),
            np.concatenate([part.skills for part in parts], axis=1, dtype=np.float64),
        )

    def predict(self, knowledge: Knowledge, questions: Questions) -> Floats:
        members, weights = zip(*self._weighted, strict=True)
        chances: list[Floats] = [
            each.model.predict(each.part(knowledge), questions) for each in members
        ]
        if weights == (1,) and not self.intercept:
            return chances[0]
        logits: Floats = (logit(np.array(chances)).T * weights).sum(axis=1) + self.intercept
        return sigmoid(logits)

    def follow(self, running: Knowledge, answers: Answers, traced: Trace, at: Columns) -> None:
        for model, first, _ in self._keepers:
            own = Columns(at.students + first.students, at.skills + first.skills)
            follow(model, running, answers, traced, own)

    def mastery(self, knowledge: Knowledge) -> Floats | None:
        for keeper in self._keepers:
            if (mastery := keeper.model.mastery(keeper.part(knowledge))) is not None:
                return mastery
        return None

    @cached_property
    def _keepers(self) -> list[_Member]:
        """The members that keep columns. One that another contains reads the other's."""
        keepers, first = [], Columns()
        for model in self.members.values():
            if not any(other.contains(model) for other in self.members.values()):
                keepers.append(_Member(model, first, first.past(model)))
                first = keepers[-1].end
        return keepers

    @cached_property
    def _weighted(self) -> list[tuple[_Member, float]]:
        return [
            (_Member(model, keeper.first, keeper.first.past(model)), weight)
            for name, model in self.members.items()
            if (weight := self.weights.get(name))
            for keeper in self._keepers
            if keeper.model is model or keeper.model.contains(model)
        ]
