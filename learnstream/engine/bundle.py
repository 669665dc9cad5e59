"""The bundle: everything that was fitted for one course."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from learnstream.engine.forecast import Forecast
from learnstream.engine.posttest.model import PostTestModel
from learnstream.engine.skills.bkt import BKT
from learnstream.engine.skills.blend import Blend
from learnstream.engine.skills.model import SkillModel
from learnstream.engine.vocabulary import Vocabulary
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import DEFAULT_COURSE

BEST = "best"
STARTER_PARAMETERS = {"prior": 0.25, "learn": 0.15, "guess": 0.25, "slip": 0.1, "forget": 0.0}


def starter_models() -> dict[str, SkillModel]:
    """BKT with common values, for a course that has no answers to fit."""
    return {"bkt": BKT(**{name: np.array([value]) for name, value in STARTER_PARAMETERS.items()})}


@dataclass(frozen=True, eq=False)
class Bundle:
    """`Bundle(course)` is the starter bundle. A bundle holds nothing about any one student."""

    course: str = DEFAULT_COURSE
    skills: Vocabulary = field(default_factory=Vocabulary)
    items: Vocabulary = field(default_factory=Vocabulary)
    timed: bool = False
    """Whether the training answers had timestamps. If not, skill models are never shown time."""
    skill_models: Mapping[str, SkillModel] = field(default_factory=starter_models)
    blend_weights: Mapping[str, float] = field(default_factory=lambda: {"bkt": 1.0})
    blend_intercept: float = 0.0
    forecasts: Mapping[str, Forecast] = field(default_factory=dict)
    """By predictor name."""
    posttest: PostTestModel | None = None
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """Seed, settings and input digests, for audits. Serving never reads it."""

    def predictor(self, name: str = BEST) -> Blend:
        """All the skill models, predicting with the one named."""
        members = dict(sorted(self.skill_models.items()))
        if name == BEST:
            return Blend(members, self.blend_weights, self.blend_intercept)
        if name not in members:
            raise InputError(
                f"the bundle for course {self.course!r} has no predictor {name!r}; "
                f"it has {', '.join([BEST, *members])}"
            )
        return Blend(members, {name: 1.0})

    def knows(self, item: str | None, skills: tuple[str, ...]) -> bool:
        """Whether a question is predicted from fitted, rather than pooled, parameters."""
        by_item = item is not None and self.items.names
        fitted = item in self.items if by_item else bool(skills)
        return fitted and self.skills.has_all(skills)
