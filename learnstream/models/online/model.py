"""The online model as a whole: its tuning, what a bundle stores of it, and its starting values."""

import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from typing import Any

import numpy as np

from learnstream.models.arrays import Floats, Rows, logit
from learnstream.models.online import rows
from learnstream.models.online.features import ANY, FEATURES, NAMES, WIDTH
from learnstream.models.online.memory import DAY, FIRST_SPAN, fading
from learnstream.models.online.parameters import SharedParameters, Terms
from learnstream.models.online.update import Tables
from learnstream.models.parameters import Parameters
from learnstream.models.skills.model import Questions, SkillModel

LAYOUT = 1
"""The version of the rows `ITEM` and `SKILL`, which a bundle of learnt values holds."""
REVISION = 2
"""Raise it after changing a formula or a stored row, which `fingerprint` cannot see."""

STARTER_PARAMETERS = {"prior": 0.25, "learn": 0.15, "guess": 0.25, "slip": 0.1, "forget": 0.0}
"""Common values for BKT, which gives the starter's `p_mastery`."""

TUNING = {
    # Each belief's prior variance in squared logits, and what an answer adds back to it.
    "student_variance": 0.25,
    "student_drift": 0.001,
    "student_skill_variance": 0.5,
    "student_skill_drift": 0.02,
    "item_variance": 1.0,
    "item_drift": 0.0005,
    "skill_variance": 0.4,
    "skill_drift": 0.00005,
    "weight_drift": 1e-6,
    "fitted_item_variance": 0.08,
    "fitted_skill_variance": 0.01,
    "answers_to_be_known": 5,
    # The counts at which a feature has gone half its way.
    "half_credit": 1.5,
    "half_practice": 2,
    "half_aside": 30,
    # The share of a running average that an answer replaces, or of a sum that it keeps.
    "last_few": 0.4,
    "lately": 0.1,
    "skill_last_few": 0.35,
    "kept_credit": 0.97,
    "kept_fading": 0.25,
    # The least rate at which a skill fades under a trained model, in logits.
    "least_trained_fading": 0.4,
    # The share of a student's own variance that draws their chances toward a half.
    "own_spread": 0.5,
    # The forecast drops this many standard deviations, and this share of the recency effects.
    "caution": 0.04,
    "passing": 0.5,
    # Influence: the standard deviations that one student may move a belief, how many of their
    # answers count in full, and after how many they teach no more items.
    "weights_reach": 0.7,
    "skill_reach": 0.4,
    "full_on_weights": 150,
    "full_on_a_skill": 20,
    "answers_before_renewal": 128,
    "others_for_renewal": 4,
    "flood": 2000,
    # The answers after which a belief is settled, and the logits that one student may then move it.
    # The weights' reach is instead cut, and is whole again at `sure_weights` answers.
    "settled_item": 20,
    "settled_item_move": 0.1,
    "settled_skill": 200,
    "settled_skill_move": 0.06,
    "settled_weights": 1000,
    "sure_weights": 7000,
    # Trust, in odds: the doubt at which answers are left out, how much of a course's doubt is put
    # down to chance, and the bounds of doubts.
    "doubt_to_distrust": 20,
    "usual_doubt": 20,
    "least_doubt": 1e-5,
    "most_doubt": 1e5,
    "least_heedless": 0.005,
    # Each newcomer wears down the proof that a course heeds its items, as one answer shows none.
    "heedless_newcomer": 1.05,
    # The share of a gap between two items' eases that a real student is expected to show.
    "heed": 0.8,
    # Until an item has learnt from this many answers, doubted ones move it at this rate.
    "answers_to_be_sure": 20,
    "sketch_rate": 0.3,
}
TUNING_ON_TRAINED = {"item_variance": 0.8, "skill_drift": 0.00002, "own_spread": 0.3}
"""What differs on top of a trained model."""

# The features of a bundle that does not name its own. This list never changes.
_UNNAMED_FEATURES = tuple(
    """constant trained_logit trained_logit_on_unseen new_item item_ease ease_squared several_skills
    skill_left_aside no_skill ease_by_ability student_ability student_last_few student_lately
    student_answers student_streak skill_ability skill_last_few skill_just_answered skill_streak
    skill_credit skill_blame skill_practice skill_unpractised item_was_right item_was_wrong
    fading_in_an_hour fading_over_days fading_of_strength fading_not_regained""".split()  # noqa: SIM905
)
_SKILLS_PROBED = 50
_row_type = cache(rows.row_type)
"""Numba keeps every dtype object that it meets, so all tunings share one."""


def fingerprint() -> str:
    """A digest of the features, their priors and the tuning. It is part of a model's id."""
    listed = [(one.name, type(one).__name__, one.prior, one.role) for one in FEATURES]
    described = [REVISION, listed, TUNING, TUNING_ON_TRAINED, STARTER_PARAMETERS]
    return sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Layer(Parameters):
    """The online model as a bundle stores it, with any learnt values that it starts from."""

    alone: bool
    """Whether it predicts by itself, as in the starter, or corrects the bundle's `best`."""
    layout: int
    weights: Floats | None = None
    """A `WEIGHTS` row over `features`."""
    item_names: Sequence[str] = ()
    items: Floats | None = None
    skill_names: Sequence[str] = ()
    skills: Floats | None = None
    features: Sequence[str] = _UNNAMED_FEATURES

    def holding(self, learnt: SharedParameters) -> "Layer":
        """The layer, starting from these values."""
        (item_names, items), (skill_names, skills) = learnt.items.named(), learnt.skills.named()
        return replace(
            self,
            weights=learnt.weights.view(np.float64).copy(),
            item_names=item_names,
            items=items.view(np.float64),
            skill_names=skill_names,
            skills=skills.view(np.float64),
            features=NAMES,
        )


class OnlineModel:
    """A layer that is ready to serve: its tuning, its shared priors and a new student's row.

    The trained models beneath it have fitted the ease of `fitted_items` and `fitted_skills`.
    `trained_fading` is the rate at which they let a skill fade, if they read time.
    """

    def __init__(
        self,
        layer: Layer,
        fitted_items: Container[str],
        fitted_skills: Container[str],
        trained_fading: float | None,
    ) -> None:
        self.layer, self.fitted_items, self.fitted_skills = layer, fitted_items, fitted_skills
        self._values = values = TUNING | STARTER_PARAMETERS | {"alone": layer.alone}
        values |= {} if layer.alone else TUNING_ON_TRAINED
        # A trained model reads time for real questions only, so typical ones are faded for it.
        is_timed, least = trained_fading is not None, values["least_trained_fading"]
        values["hidden_fading"] = max(trained_fading or 0, least) * is_timed
        self.tuning = _as_row(values | _weight_priors(layer.alone, is_timed))

        item, skill = np.zeros(1, rows.ITEM), np.zeros(1, rows.SKILL)
        item["variance"], skill["variance"] = values["item_variance"], values["skill_variance"]
        self.prior = SharedParameters(
            _starting_weights(layer, self.tuning),
            Terms(item, layer.item_names, layer.items),
            Terms(skill, layer.skill_names, layer.skills),
        )
        student = np.zeros(1, rows.STUDENT)
        student["variance"] = values["student_variance"]
        self.new_student = student.tobytes()

    def tables(self, shared: SharedParameters) -> Tables:
        """The parameters as the kernels take them."""
        return shared.weights, shared.items.table, shared.skills.table, self.tuning

    def item_variance(self, item: str) -> float:
        is_fitted = item in self.fitted_items
        return self._values["fitted_item_variance" if is_fitted else "item_variance"]

    def skill_variance(self, skill: str) -> float:
        is_fitted = skill in self.fitted_skills
        return self._values["fitted_skill_variance" if is_fitted else "skill_variance"]

    def add_terms(
        self, shared: SharedParameters, items: Sequence[str | None], skills: Sequence[str]
    ) -> list[str]:
        """Give each of these names a row to learn in; gives the items that are new."""
        new = []
        for item in items:
            if item and item not in shared.items.rows:
                shared.items.add(item, self.item_variance(item))
                new.append(item)
        for skill in skills:
            if skill not in shared.skills.rows:
                shared.skills.add(skill, self.skill_variance(skill))
        return new


def new_skill() -> bytes:
    """A student's row for a skill that they have not met. Every model keeps its `span`."""
    skill = np.zeros(1, rows.STUDENT_SKILL)
    skill["variance"] = TUNING["student_skill_variance"]
    skill["unmastered"], skill["span"] = 1 - STARTER_PARAMETERS["prior"], FIRST_SPAN
    return skill.tobytes()


def fading_rate_of(model: SkillModel, skill_rows: int) -> float:
    """The mean rate at which a trained model lets a well-practised skill fade over two weeks."""
    skills = np.arange(min(skill_rows, _SKILLS_PROBED))

    def asked_after(seconds: float) -> Questions:
        rest = np.full(len(skills), seconds)
        return Questions.typical(skills)._replace(pause=rest, rest=rest, particular=True)

    soon, late = asked_after(30.0), asked_after(14 * DAY)
    knowledge = model.start(len(skills), skills)
    for _ in range(5):
        knowledge = model.update(knowledge, soon, np.ones(len(skills), bool))
    fall = logit(model.predict(knowledge, soon)) - logit(model.predict(knowledge, late))
    # Rounded, so that machines whose arithmetic differs in the last digit agree.
    return round(float(fall.mean()) / fading(14 * DAY, FIRST_SPAN), 2)


def _weight_priors(alone: bool, is_timed: bool) -> dict[str, list[float]]:
    """The mean, the variance and the bounds of every weight."""
    priors = [
        (one.prior.mean, one.prior.deviation**2, *one.prior.bounds)
        if alone or (one.role == "fading" and not is_timed)
        else (0.0, one.prior.deviation_on_trained**2, *ANY)
        for one in FEATURES
    ]
    columns = np.transpose(priors).tolist()
    return dict(zip(["mean", "variance", "floor", "ceiling"], columns, strict=True))


def _as_row(values: Mapping[str, Any]) -> Rows:
    names = sorted(values)
    kind = _row_type(*((name, "f8", np.shape(values[name])) for name in names))
    return np.array([tuple(values[name] for name in names)], kind)


def _starting_weights(layer: Layer, tuning: Rows) -> Rows:
    """The layer's learnt weights, matched by name. A feature that it lacks starts at its prior."""
    weights = np.zeros(1, rows.WEIGHTS)
    weights["doubts"] = 1
    mean, covariance = weights["mean"][0], weights["covariance"][0]
    mean[:], covariance[:] = tuning["mean"][0], np.diag(tuning["variance"][0])
    if layer.weights is not None:
        width = len(layer.features)
        ends = np.cumsum([1, width, width**2])
        weights["answers"], means, covariances, doubts = np.split(layer.weights, ends)
        weights["doubts"][0, : len(doubts)] = doubts
        ours = [column for column in range(WIDTH) if NAMES[column] in layer.features]
        theirs = [layer.features.index(NAMES[column]) for column in ours]
        mean[ours] = means[theirs]
        covariance[np.ix_(ours, ours)] = covariances.reshape(width, width)[np.ix_(theirs, theirs)]
    return weights
