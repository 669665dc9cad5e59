"""The learning layer as a bundle holds it, and the priors that it starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from learnstream.models.arrays import Floats
from learnstream.models.online import rows
from learnstream.models.online.rows import Rows
from learnstream.models.parameters import Parameters

STARTER_PARAMETERS = {"prior": 0.25, "learn": 0.15, "guess": 0.25, "slip": 0.1, "forget": 0.0}
"""Common values for BKT, which gives the starter's `p_mastery`."""

USUAL_LOGIT = 0.7
"""Before anything is learnt: an average student on an unknown item, after a little practice."""

_ANY = (-np.inf, np.inf)
_RAISES, _LOWERS = (0.0, np.inf), (-np.inf, 0.0)

# For each feature: its weight's prior mean and deviation when the layer is alone, the range that
# keeps a right answer from ever counting for less than a wrong one, and its deviation on top of a
# trained model, where the mean is 0.
_WEIGHTS = {
    "constant": (0.65, 0.3, _ANY, 0.1),
    "trained_logit": (0.0, 0.0, _ANY, 0.06),
    "trained_logit_on_unseen": (0.0, 0.0, _ANY, 0.2),
    "new_item": (0.0, 0.2, _ANY, 0.2),
    "item_ease": (0.0, 0.2, _ANY, 0.04),
    "ease_squared": (0.0, 0.05, _ANY, 0.04),
    "ease_by_ability": (0.0, 0.1, _ANY, 0.04),
    "no_skill": (0.0, 0.3, _ANY, 0.1),
    "several_skills": (0.0, 0.3, _ANY, 0.1),
    "student_ability": (0.8, 0.15, _RAISES, 0.1),
    "student_last_few": (0.7, 0.3, _RAISES, 0.1),
    "student_lately": (0.5, 0.3, _RAISES, 0.1),
    "student_answers": (-0.1, 0.1, _ANY, 0.02),
    "skill_ability": (0.3, 0.1, _RAISES, 0.1),
    "skill_last_few": (0.3, 0.5, _RAISES, 0.1),
    "skill_just_answered": (0.1, 0.2, _RAISES, 0.1),
    "skill_credit": (0.3, 0.2, _RAISES, 0.04),
    "skill_blame": (-0.2, 0.2, _LOWERS, 0.04),
    "skill_practice": (0.4, 0.2, _ANY, 0.04),
    "skill_left_aside": (-0.1, 0.3, _ANY, 0.04),
    "skill_unpractised": (-0.85, 0.5, _ANY, 0.1),
    "student_streak": (0.2, 0.25, _RAISES, 0.06),
    "skill_streak": (0.15, 0.2, _RAISES, 0.06),
    "item_was_right": (0.5, 0.4, _RAISES, 0.2),
    "item_was_wrong": (0.0, 0.15, _LOWERS, 0.2),
    "fading_in_an_hour": (0.0, 0.3, _RAISES, 0.2),
    "fading_over_days": (0.15, 0.2, _RAISES, 0.2),
    "fading_of_strength": (0.35, 0.3, _RAISES, 0.2),
    "fading_not_regained": (0.25, 0.2, _RAISES, 0.2),
}
_ALONE = {
    # Each belief's prior variance in squared logits, and what an answer adds back to it.
    "student_variance": 0.25,
    "student_drift": 0.001,
    "slot_variance": 0.5,
    "slot_drift": 0.02,
    "item_variance": 1.0,
    "item_drift": 0.0005,
    "skill_variance": 0.4,
    "skill_drift": 0.00005,
    "weight_drift": 1e-6,
    # The counts at which a feature has gone half its way.
    "half_credit": 1.5,
    "half_practice": 2,
    "half_aside": 30,
    # The share of a running average that an answer replaces, or of a sum that it keeps.
    "last_few": 0.4,
    "lately": 0.1,
    "skill_last_few": 0.35,
    "kept_credit": 0.97,
    "kept_fading": 0.75,
    # The share of a student's own variance that draws their chances toward a half.
    "own_spread": 0.5,
    # The forecast drops this many standard deviations, and this share of what will soon pass.
    "caution": 0.04,
    "passing": 0.5,
    # How many standard deviations one student may move a shared belief.
    "weights_reach": 0.7,
    "skill_reach": 0.4,
}
_ON_TRAINED = _ALONE | {
    "seen_variance": 0.08,  # of an item that training has fitted
    "item_variance": 0.8,
    "skill_drift": 0.00002,
    "own_spread": 0.3,
}
FADING_OF_A_MASTERED_SKILL = 0.4


@dataclass(frozen=True, eq=False)
class Layer(Parameters):
    """The online model of a bundle. The other fields are values learnt earlier, to start from."""

    alone: bool
    """Whether it predicts by itself, as in the starter, or corrects the bundle's `best`."""
    layout: int
    weights: Floats | None = None
    item_names: Sequence[str] = ()
    items: Floats | None = None
    skill_names: Sequence[str] = ()
    skills: Floats | None = None

    def tuning(self, trained_fading: float | None = None) -> Rows:
        """The priors and rates, as one `TUNING` row.

        `trained_fading` is the rate at which `best` lets a skill fade, if it reads time itself.
        """
        timed = trained_fading is not None
        tuning = np.zeros(1, rows.TUNING)
        bkt = {name: value for name, value in STARTER_PARAMETERS.items() if name != "forget"}
        for name, value in ((_ALONE if self.alone else _ON_TRAINED) | bkt).items():
            tuning[name] = value
        tuning["alone"] = self.alone
        # A trained model reads time for real questions only, so typical ones are faded for it.
        tuning["hidden_fading"] = max(trained_fading or 0, FADING_OF_A_MASTERED_SKILL) * timed
        for column, name in enumerate(rows.FEATURES):
            mean, deviation, bounds, on_trained = _WEIGHTS[name]
            if not self.alone and (timed or not name.startswith("fading")):
                mean, deviation, bounds = 0.0, on_trained, _ANY
            tuning["mean"][0, column], tuning["variance"][0, column] = mean, deviation**2
            tuning["floor"][0, column], tuning["ceiling"][0, column] = bounds
        return tuning
