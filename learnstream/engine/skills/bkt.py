"""Bayesian knowledge tracing (Corbett and Anderson, 1995)."""

from dataclasses import dataclass, field

import numpy as np

from learnstream.engine.arrays import Bools, Floats, Ints
from learnstream.engine.compiled import compiled, formula
from learnstream.engine.parameters import ALWAYS_STORED, Parameters
from learnstream.engine.skills.model import Knowledge, Questions, SkillModel
from learnstream.engine.vocabulary import UNKNOWN

AS_THE_SKILL = -1.0


@dataclass(frozen=True, eq=False)
class BKT(Parameters, SkillModel):
    """Each parameter has one value per skill row; row `UNKNOWN` holds the pooled values.

    The state is P(not mastered). P(mastered) would round to exactly 1 after a long run of right
    answers, and no wrong answer could move it again.
    """

    prior: Floats
    learn: Floats
    guess: Floats
    slip: Floats
    forget: Floats
    by_item: Floats | None = field(default=None, metadata=ALWAYS_STORED)
    """For each item row its own (guess, slip), or `AS_THE_SKILL`."""

    def start(self, students: int, skills: Ints) -> Knowledge:
        return Knowledge(np.zeros((students, 0), np.float32), 1 - self.prior[skills, None])

    def predict(self, knowledge: Knowledge, questions: Questions) -> Floats:
        per_pair = _chance(knowledge.skills[:, 0], *self._guess_and_slip(questions))
        if not questions.particular:
            return per_pair
        counts = questions.skill_counts()
        without_skill = _chance(1 - self.prior[UNKNOWN], self.guess[UNKNOWN], self.slip[UNKNOWN])
        return np.where(counts, questions.total(per_pair) / np.maximum(counts, 1), without_skill)

    def update(self, knowledge: Knowledge, questions: Questions, correct: Bools) -> Knowledge:
        skills, right = questions.skills, correct[questions.owners]
        guess, slip = self._guess_and_slip(questions)
        learn, forget = self.learn[skills], self.forget[skills]
        after = _each_after(knowledge.skills[:, 0], right, learn, guess, slip, forget)
        return Knowledge(knowledge.students, after[:, None])

    def mastery(self, knowledge: Knowledge) -> Floats:
        return 1 - knowledge.skills[:, 0]

    def _guess_and_slip(self, questions: Questions) -> tuple[Floats, Floats]:
        guess, slip = self.guess[questions.skills], self.slip[questions.skills]
        if self.by_item is None:
            return guess, slip
        own = self.by_item[questions.items[questions.owners]].T
        guess, slip = np.where(own == AS_THE_SKILL, (guess, slip), own)
        return guess, slip


@formula
def unmastered_after(
    unmastered: float, right: bool, learn: float, guess: float, slip: float, forget: float
) -> float:
    """P(not mastered) after one answer."""
    if_unmastered = unmastered * (guess if right else 1 - guess)
    evidence = if_unmastered + (1 - unmastered) * (1 - slip if right else slip)
    # An answer that the parameters call impossible leaves the belief where it was.
    posterior = if_unmastered / evidence if evidence > 0 else unmastered
    return posterior * (1 - learn) + (1 - posterior) * forget


@compiled
def _each_after(
    unmastered: Floats, right: Bools, learn: Floats, guess: Floats, slip: Floats, forget: Floats
) -> Floats:
    after = np.empty(len(unmastered))
    for at in range(len(after)):
        after[at] = unmastered_after(
            unmastered[at], right[at], learn[at], guess[at], slip[at], forget[at]
        )
    return after


def _chance(unmastered: Floats, guess: Floats, slip: Floats) -> Floats:
    return unmastered * guess + (1 - unmastered) * (1 - slip)
