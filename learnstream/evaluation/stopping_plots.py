"""The three pictures of Rollinson and Brunskill (EDM 2015), for a bundle with BKT and PFM."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from learnstream.evaluation.drawing import GUIDE, Plot, draw
from learnstream.evaluation.expops import MOST_QUESTIONS, Prescription
from learnstream.models.arrays import Bools, Floats
from learnstream.models.bundle import Bundle
from learnstream.models.skills.bkt import BKT
from learnstream.schemas.errors import InputError
from learnstream.schemas.settings import PolicySettings
from learnstream.training.tables import figure, visible

BARELY_LEARNED = 0.02

_DEGENERATE_FROM = 0.49
_CURVE_LENGTH = 30
_LONGEST_NAME = 40


class StoppingStudy(NamedTuple):
    """ExpOps of each skill under the published policies. `pfm` is None without that model."""

    bundle: Bundle
    policy: PolicySettings
    skills: Sequence[str | None]
    mastery: Floats
    similarity: Floats
    pfm: Floats | None
    degenerate: Bools
    """Where BKT's guess or slip reaches one half, so that its two states mean little."""
    barely_learned: Bools
    """Where a weak student's prediction settles long before mastery, so the policies differ."""

    @classmethod
    def of(
        cls, bundle: Bundle, skills: Sequence[str | None], policy: PolicySettings
    ) -> "StoppingStudy":
        bkt = bundle.skill_models.get("bkt")
        if not isinstance(bkt, BKT):
            raise InputError("the plots need BKT, which the bundle lacks")

        def expops(predictor: str, name: str) -> Floats:
            rule = Prescription(bundle, predictor, policy.model_copy(update={"policy": name}))
            return np.array([rule.expected(skill).expops for skill in skills])

        rows = [bundle.skills.row(skill) for skill in skills]
        return cls(
            bundle,
            policy.model_copy(update={"policy": "similarity"}),
            skills,
            expops("bkt", "mastery"),
            expops("bkt", "similarity"),
            expops("pfm", "similarity") if "pfm" in bundle.skill_models else None,
            np.maximum(bkt.guess[rows], bkt.slip[rows]) >= _DEGENERATE_FROM,
            bkt.learn[rows] < BARELY_LEARNED,
        )

    def middle_skill(self) -> str | None:
        """The one with the median ExpOps under mastery, among those that no model stops at once."""
        moving = (self.similarity > 0) & (True if self.pfm is None else self.pfm > 0)
        rows = np.flatnonzero(moving) if moving.any() else np.arange(len(moving))
        return self.skills[int(rows[self.mastery[rows].argsort(kind="stable")[len(rows) // 2]])]

    def plots(self, shown: str | None) -> list[Plot]:
        """`shown` is the skill whose curves are drawn."""
        policies = partial(self._scatter, self.mastery, self.similarity, "mastery", "similarity")
        plots = [draw("similarity-against-mastery", "Expected questions under BKT", policies)]
        if self.pfm is not None:
            models = partial(self._scatter, self.similarity, self.pfm, "BKT", "PFM")
            plots.append(draw("bkt-against-pfm", "Expected questions under similarity", models))
        name = "a new skill" if shown is None else visible(shown)[:_LONGEST_NAME]
        title = f"Always right and always wrong on {name}"
        return [*plots, draw("always-right-and-wrong", title, partial(self._curves, shown))]

    def _scatter(self, across: Floats, up: Floats, xlabel: str, ylabel: str, axes: Axes) -> None:
        reach, sound = min(1.05 * max(across.max(), up.max(), 1), MOST_QUESTIONS), ~self.degenerate
        axes.plot([0, reach], [0, reach], **GUIDE)
        kinds = {
            f"learn ≥ {BARELY_LEARNED}": sound & ~self.barely_learned,
            f"learn < {BARELY_LEARNED}": sound & self.barely_learned,
            "degenerate": self.degenerate,
        }
        for kind, own in kinds.items():
            if own.any():
                axes.plot(across[own], up[own], ls="", alpha=0.75, label=f"{kind} ({own.sum()})")
        coefficient = figure(correlation(across[sound], up[sound]), ".2f")
        axes.set(xlabel=f"{xlabel} (r = {coefficient} without degenerate skills)", ylabel=ylabel)

    def _curves(self, skill: str | None, axes: Axes) -> None:
        models = [name for name in ("bkt", "pfm") if name in self.bundle.skill_models]
        stops = []
        for name in models:
            for correct in (True, False):
                rule = Prescription(self.bundle, name, self.policy)
                run = rule.run(skill, correct=correct, at_least=_CURVE_LENGTH)
                label = f"{name.upper()}, always {'right' if correct else 'wrong'}"
                axes.plot(run.chances[: _CURVE_LENGTH + 1], label=label)
                if run.stopped_after is not None and run.stopped_after <= _CURVE_LENGTH:
                    stops.append((run.stopped_after, run.chances[run.stopped_after]))
        if stops:
            given, chances = zip(*stops, strict=True)
            axes.scatter(given, chances, 130, "none", edgecolors="black", label="similarity stops")
        axes.set(xlabel="Questions answered", ylabel="Chance of a right answer", ylim=(0, 1.03))


def correlation(first: Floats, second: Floats) -> float | None:
    """Pearson's coefficient; None for fewer than three skills, or if either side is constant."""
    if len(first) < 3 or math.isclose(np.ptp(first) * np.ptp(second), 0):
        return None
    return float(np.corrcoef(first, second)[0, 1])
