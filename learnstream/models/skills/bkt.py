"""Bayesian knowledge tracing (Corbett and Anderson, 1995)."""

from dataclasses import dataclass, field

import numpy as np

from learnstream.models.arrays import Floats, Ints
from learnstream.models.compiled import formula, in_place
from learnstream.models.parameters import ALWAYS_STORED, Parameters
from learnstream.models.skills.model import Knowledge, Questions
from learnstream.models.skills.trace import Answers, Columns, Follower, Trace
from learnstream.models.vocabulary import UNKNOWN

AS_THE_SKILL = -1.0


@dataclass(frozen=True, eq=False)
class BKT(Parameters, Follower):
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

    def follow(self, running: Knowledge, answers: Answers, traced: Trace, at: Columns) -> None:
        skills, (guess, slip) = answers.questions.skills, self._guess_and_slip(answers.questions)
        rates = self.learn[skills], guess, slip, self.forget[skills]
        _follow(running.skills, answers, traced, at.skills, rates)

    def mastery(self, knowledge: Knowledge) -> Floats:
        return 1 - knowledge.skills[:, 0]

    def _guess_and_slip(self, questions: Questions) -> tuple[Floats, Floats]:
        guess, slip = self.guess[questions.skills], self.slip[questions.skills]
        if self.by_item is None:
            return guess, slip
        own = self.by_item[questions.items[questions.owners]].T
        guess, slip = np.ascontiguousarray(np.where(own == AS_THE_SKILL, (guess, slip), own))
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


@in_place
def _follow(
    slots: Floats, answers: Answers, traced: Trace, column: int, rates: tuple[Floats, ...]
) -> None:
    learn, guess, slip, forget = rates
    for pair, answer in enumerate(answers.questions.owners):
        unmastered = traced.before.skills[pair, column] = slots[answers.slots[pair], column]
        if answers.counted[answer]:
            right = answers.correct[answer]
            unmastered = unmastered_after(
                unmastered, right, learn[pair], guess[pair], slip[pair], forget[pair]
            )
        traced.after.skills[pair, column] = slots[answers.slots[pair], column] = unmastered


def _chance(unmastered: Floats, guess: Floats, slip: Floats) -> Floats:
    return unmastered * guess + (1 - unmastered) * (1 - slip)
