"""The bundle: everything that was fitted for one course."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from learnstream.models.forecast import Forecast
from learnstream.models.online.model import (
    LAYOUT,
    STARTER_PARAMETERS,
    Layer,
    OnlineModel,
    fading_rate_of,
)
from learnstream.models.posttest.model import PostTestModel
from learnstream.models.posttest.paper import Taught
from learnstream.models.skills.bkt import BKT
from learnstream.models.skills.blend import Blend
from learnstream.models.skills.model import SkillModel
from learnstream.models.vocabulary import Vocabulary
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import DEFAULT_COURSE

BEST = "best"
STARTER = "starter"


def starter_models() -> dict[str, SkillModel]:
    """BKT with common values, for a course that has no answers to fit."""
    return {"bkt": BKT(**{name: np.array([value]) for name, value in STARTER_PARAMETERS.items()})}


class TrainedTest(NamedTuple):
    """What a bundle holds on one of the course's tests."""

    taught: Taught
    play: PostTestModel | None = None
    """Only where it told more than the skill models do."""
    items: Mapping[str, tuple[Sequence[str], float]] = {}
    """Each one's skills and marks, as `play` was trained on them."""
    until: float = 0.0
    """The Unix time of the last result that it was trained on."""


@dataclass(frozen=True, eq=False)
class Bundle:
    """A course's models, with nothing about any one student. By default, a fixed BKT."""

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
    """For audits: seed, settings, input digests, and the Unix time `until` which it saw play."""
    layer: Layer | None = None
    variety: Mapping[str, int] = field(default_factory=dict)
    """For each skill, how many different items training saw, up to a few."""
    starter_share: float = 0.0
    """Above 0, `layer` is a starter that works beside the trained models and not on top of them.
    It gives `p_correct` and the forecast, and this share of the logit of a fitted question."""
    tests: Mapping[str, TrainedTest] = field(default_factory=dict)
    """By name. Beside a `posttest`, none has a model of play."""

    def learning_layer(self) -> Layer | None:
        """What learns while `best` is served. Parameters that were given, not fitted, have none."""
        return self.layer or (Layer(alone=False, layout=LAYOUT) if self.forecasts else None)

    def online_model(self) -> OnlineModel | None:
        """The `learning_layer`, ready to serve."""
        if not (layer := self.learning_layer()):
            return None
        if layer.layout != LAYOUT:
            raise InputError(
                f"the bundle for course {self.course!r} holds learnt parameters of layout "
                f"{layer.layout}, and this learnstream reads layout {LAYOUT}"
            )
        if layer.alone:
            return OnlineModel(layer, (), (), None)
        used = (self.skill_models[name] for name, weight in self.blend_weights.items() if weight)
        items = self.items if any(model.reads_items for model in used) else ()
        fading = fading_rate_of(self.predictor(), self.skills.rows) if self.timed else None
        return OnlineModel(layer, items, self.skills, fading)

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

    def for_forecasts(self) -> "Bundle":
        """Only what the post-test forecast rests on: its model, and BKT if there is one."""
        name = "bkt" if "bkt" in self.skill_models else min(self.skill_models)
        models = {name: self.skill_models[name]}
        return replace(
            self,
            skill_models=models,
            blend_weights={name: 1.0},
            forecasts={},
            layer=None,
            starter_share=0.0,
        )

    def knows(self, item: str | None, skills: tuple[str, ...]) -> bool:
        """Whether a question is predicted from fitted, rather than pooled, parameters."""
        by_item = item is not None and self.items.names
        fitted = item in self.items if by_item else bool(skills)
        return fitted and self.skills.has_all(skills)


def starter_bundle(course: str = DEFAULT_COURSE) -> Bundle:
    """The default model, which needs no training because it learns while it runs."""
    return Bundle(course, layer=Layer(alone=True, layout=LAYOUT))
