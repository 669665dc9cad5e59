"""A logistic model of item, count and recency features (after Best-LR, of Gervet et al., 2020)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from learnstream.engine.arrays import Bools, Floats, sigmoid
from learnstream.engine.parameters import Parameters
from learnstream.engine.skills.evidence import (
    ITEM_SURENESS,
    Difficulty,
    added,
    log_sums,
    shortfall,
    time_shares,
)
from learnstream.engine.skills.model import Knowledge, Questions, SkillModel

_USUAL_SHORTFALL = 0.3


def chances(logits: Floats, knowledge: Knowledge, questions: Questions) -> Floats:
    """Lowered for a student who is far below everyone else on a skill.

    Where all of training got a skill right, its ease would outweigh any number of wrong answers.
    """
    ceiling = 1 + _USUAL_SHORTFALL - questions.mean(shortfall(knowledge.skills))
    lowered: Floats = np.minimum(sigmoid(logits), ceiling)
    return lowered


class Features(NamedTuple):
    """Columns for each question, and for each pair. A typical question has only the first few."""

    questions: Floats
    pairs: Floats


@dataclass(frozen=True, eq=False)
class LogisticTracer(Parameters, Difficulty, SkillModel):
    """The mean, over a question's skills, of that skill's weights times the features.

    Typical questions have weights of their own: not knowing the item calls for a milder prediction.
    No weight lets a wrong answer raise a prediction above what a right one would.
    """

    reads_items = True

    timed: bool
    most_for_student: Floats
    most_for_skill: Floats
    """The largest sums in training. Beyond them a weight is a guess, so features stop there."""
    shared_weights: Floats
    """For the question's features, whatever its skills."""
    skill_weights: Floats
    """For each skill row: for the question's features, then for the pair's."""
    typical_weights: Floats
    """For each skill row: for a typical question's features, then for its pair's."""

    def predict(self, knowledge: Knowledge, questions: Questions) -> Floats:
        logits = self.logits(self.features(knowledge, questions), questions)
        return chances(logits, knowledge, questions)

    def update(self, knowledge: Knowledge, questions: Questions, correct: Bools) -> Knowledge:
        return added(knowledge, questions, correct, self.expected(questions))

    def features(self, knowledge: Knowledge, questions: Questions) -> Features:
        """`training.skills.logistic_columns` describes these columns, in this order."""
        students = np.minimum(knowledge.students, self.most_for_student)
        skills = np.minimum(knowledge.skills[:, :-1], self.most_for_skill)
        practised = knowledge.skills[:, :1] > 0
        of_questions = [np.ones((len(students), 1)), log_sums(students)]
        skill_logs = log_sums(skills)
        of_pairs = [practised, skill_logs]
        if questions.particular:
            answers_since = knowledge.students[questions.owners, :1] - knowledge.skills[:, -1:]
            closeness = practised / np.sqrt(abs(answers_since) + 1)
            counts = questions.skill_counts()[:, None]
            of_item = self.item_terms[questions.items, :ITEM_SURENESS]
            of_questions += [of_item, counts == 0, np.log1p(counts)]
            of_pairs += [closeness, closeness * skill_logs[:, -2:]]
            if self.timed:
                shares = time_shares(np.concatenate([questions.pause, questions.rest]))
                of_questions.append(shares[: len(students)])
                of_pairs.append(shares[len(students) :])
        return Features(np.concatenate(of_questions, axis=1), np.concatenate(of_pairs, axis=1))

    def logits(self, features: Features, questions: Questions) -> Floats:
        both = np.concatenate([features.questions[questions.owners], features.pairs], axis=1)
        if not questions.particular:
            typical: Floats = np.vecdot(both, self.typical_weights[questions.skills])
            return typical
        by_skill = np.vecdot(both, self.skill_weights[questions.skills])
        logits: Floats = features.questions @ self.shared_weights + questions.mean(by_skill)
        return logits
