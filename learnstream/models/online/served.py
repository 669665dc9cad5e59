"""The online model as one course serves it: its rows in a batch, and the outlook that they give."""

from collections.abc import Sequence

import numpy as np

from learnstream.models.arrays import logit
from learnstream.models.bundle import Bundle
from learnstream.models.online import rows
from learnstream.models.online.beliefs import Beliefs
from learnstream.models.online.layer import Layer
from learnstream.models.online.student import DAY, fading
from learnstream.models.skills.model import Questions
from learnstream.schemas.errors import InputError

_VARIANCE_OF_A_FITTED_SKILL = 0.01
_SKILLS_PROBED = 50


class Online:
    """A bundle's layer, with its priors worked out."""

    def __init__(self, bundle: Bundle, layer: Layer) -> None:
        if layer.layout != rows.LAYOUT:
            raise InputError(
                f"the bundle for course {bundle.course!r} holds learnt parameters of layout "
                f"{layer.layout}, and this learnstream reads layout {rows.LAYOUT}"
            )
        self.layer, self._bundle = layer, bundle
        self.tuning = layer.tuning(_fading_of(bundle) if bundle.timed else None)
        self.prior = Beliefs(layer, self.tuning)
        tuning = self.tuning[0]
        self._item_variances = float(tuning["item_variance"]), float(tuning["seen_variance"])
        self._skill_variance = float(tuning["skill_variance"])
        weighted = (bundle.skill_models[name] for name, w in bundle.blend_weights.items() if w)
        self._reads_items = any(model.reads_items for model in weighted)
        student, slot = np.zeros(1, rows.STUDENT), np.zeros(1, rows.SLOT)
        student["variance"], slot["variance"] = tuning["student_variance"], tuning["slot_variance"]
        slot["unmastered"], slot["lasts"] = 1 - tuning["prior"], DAY
        self.new_student, self.new_slot = student.tobytes(), slot.tobytes()

    def has_fitted(self, item: str) -> bool:
        """Whether the trained models already know the item's ease."""
        return self._reads_items and item in self._bundle.items

    def item_variance(self, item: str) -> float:
        return self._item_variances[self.has_fitted(item)]

    def has_fitted_skill(self, skill: str) -> bool:
        return skill in self._bundle.skills

    def skill_variance(self, skill: str) -> float:
        return _VARIANCE_OF_A_FITTED_SKILL if self.has_fitted_skill(skill) else self._skill_variance

    def make_room(
        self, beliefs: Beliefs, items: Sequence[str | None], skills: Sequence[str]
    ) -> list[str]:
        """Give each of these names a row to learn in; gives the items that are new."""
        new = []
        for item in items:
            if item and item not in beliefs.items.rows:
                beliefs.items.add(item, self.item_variance(item))
                new.append(item)
        for skill in skills:
            if skill not in beliefs.skills.rows:
                beliefs.skills.add(skill, self.skill_variance(skill))
        return new


def _fading_of(bundle: Bundle) -> float:
    """The mean rate at which `best` lets a well-practised skill fade over two weeks."""
    model, skills = bundle.predictor(), np.arange(min(bundle.skills.rows, _SKILLS_PROBED))

    def asked_after(seconds: float) -> Questions:
        rest = np.full(len(skills), seconds)
        return Questions.typical(skills)._replace(pause=rest, rest=rest, particular=True)

    soon, late = asked_after(30.0), asked_after(14 * DAY)
    knowledge = model.start(len(skills), skills)
    for _ in range(5):
        knowledge = model.update(knowledge, soon, np.ones(len(skills), bool))
    fall = logit(model.predict(knowledge, soon)) - logit(model.predict(knowledge, late))
    # Rounded, so that machines whose arithmetic differs in the last digit agree.
    return round(float(fall.mean()) / fading(14 * DAY, DAY), 2)
