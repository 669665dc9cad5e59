"""What a skill model is fitted from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from learnstream.models.skills.model import SkillModel
from learnstream.schemas.training import TrainSettings
from learnstream.training.answer_log import AnswerLog

_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False)
class Task:
    """One fit: on a fold, with its `validation` students, or finally on everyone."""

    log: AnswerLog
    settings: TrainSettings = field(default_factory=TrainSettings)
    validation: AnswerLog | None = None
    fold: int = 0
    folds: Sequence[Mapping[str, SkillModel]] = ()
    """In the final fit, the models that each fold gave."""
    is_tutors_log: bool = False
    """Whether a tutor chose the questions by what it knew of each student."""
    _done: dict[Callable[..., Any], Any] = field(default_factory=dict)

    def random(self) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, self.fold])

    def once(self, work: Callable[["Task"], _Result]) -> _Result:
        """`work(self)`, shared by the models that need it."""
        if work not in self._done:
            self._done[work] = work(self)
        result: _Result = self._done[work]
        return result
