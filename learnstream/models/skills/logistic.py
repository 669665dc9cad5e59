"""A logistic model of item, count and recency features (after Best-LR, of Gervet et al., 2020)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from learnstream.models.arrays import Floats, Ints, sigmoid
from learnstream.models.compiled import dot, in_place
from learnstream.models.parameters import Parameters
from learnstream.models.skills.evidence import (
    ITEM_SURENESS,
    KNOTS,
    SKILL_SUMS,
    STUDENT_SUMS,
    Difficulty,
    add_answers,
    log_sum,
    share_time,
    shortfall,
)
from learnstream.models.skills.model import Knowledge, Questions, end_of_pairs
from learnstream.models.skills.trace import Answers, Columns, Follower, Trace

_USUAL_SHORTFALL = 0.3
# Where the columns of a typical question end, and then those of a real one before its time.
_STUDENT_END, _SKILL_END = 1 + len(STUDENT_SUMS), len(SKILL_SUMS)
_ITEM_END, _CLOSENESS_END = _STUDENT_END + ITEM_SURENESS + 2, _SKILL_END + 3
_NO_WEIGHTS: Floats = np.zeros(0)


def chances(logits: Floats, knowledge: Knowledge, questions: Questions) -> Floats:
    """Lowered for a student who is far below everyone else on a skill.

    Where all of training got a skill right, its ease would outweigh any number of wrong answers.
    """
    lowered = np.empty(len(logits))
    _lower(logits, knowledge.skills, questions.owners, lowered)
    return lowered


class Features(NamedTuple):
    """Columns for each question, and for each pair. A typical question has only the first few."""

    questions: Floats
    pairs: Floats


@dataclass(frozen=True, eq=False)
class LogisticTracer(Parameters, Difficulty, Follower):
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

    def follow(self, running: Knowledge, answers: Answers, traced: Trace, at: Columns) -> None:
        add_answers(running, answers, traced, at, self.expected(answers.questions))

    def features(self, knowledge: Knowledge, questions: Questions) -> Features:
        """`training.skills.logistic_columns` describes these columns, in this order."""
        own, of_pair = _STUDENT_END, _SKILL_END
        if questions.particular:
            knots = KNOTS * self.timed
            own, of_pair = _ITEM_END + knots, _CLOSENESS_END + knots
        features = Features(
            np.zeros((len(questions.items), own)), np.zeros((len(questions.skills), of_pair))
        )
        most = self.most_for_student, self.most_for_skill
        _describe(*knowledge, questions, self.item_terms, *most, *features)
        return features

    def logits(self, features: Features, questions: Questions) -> Floats:
        logits, weights = np.empty(len(questions.items)), (_NO_WEIGHTS, self.typical_weights)
        if questions.particular:
            weights = self.shared_weights, self.skill_weights
        _weigh(*features, questions.owners, questions.skills, *weights, logits)
        return logits


@in_place
def _describe(
    students: Floats,
    skills: Floats,
    questions: Questions,
    item_terms: Floats,
    most_for_student: Floats,
    most_for_skill: Floats,
    of_questions: Floats,
    of_pairs: Floats,
) -> None:
    """Fill as many columns as the features have."""
    last = 0
    for question, item in enumerate(questions.items):
        first, last = last, end_of_pairs(questions.owners, question, last)
        row = of_questions[question]
        row[0] = 1
        for column, most in enumerate(most_for_student):
            row[1 + column] = log_sum(np.float64(students[question, column]), most)
        if len(row) > _STUDENT_END:
            for term in range(ITEM_SURENESS):
                row[_STUDENT_END + term] = item_terms[item, term]
            row[_ITEM_END - 2], row[_ITEM_END - 1] = first == last, math.log(1 + last - first)
        if len(row) > _ITEM_END:
            share_time(questions.pause[question], row)

    for pair, question in enumerate(questions.owners):
        row = of_pairs[pair]
        row[0] = skills[pair, 0] > 0
        for column, most in enumerate(most_for_skill):
            row[1 + column] = log_sum(skills[pair, column], most)
        if len(row) > _SKILL_END:
            answers_since = students[question, 0] - skills[pair, -1]
            row[_SKILL_END] = closeness = row[0] / math.sqrt(abs(answers_since) + 1)
            row[_SKILL_END + 1] = closeness * row[_SKILL_END - 2]
            row[_SKILL_END + 2] = closeness * row[_SKILL_END - 1]
        if len(row) > _CLOSENESS_END:
            share_time(questions.rest[pair], row)


@in_place
def _weigh(
    of_questions: Floats,
    of_pairs: Floats,
    owners: Ints,
    skills: Ints,
    shared: Floats,
    by_skill: Floats,
    logits: Floats,
) -> None:
    last = 0
    for question in range(len(logits)):
        first, last = last, end_of_pairs(owners, question, last)
        row = of_questions[question]
        logits[question] = dot(shared, row)
        for pair in range(first, last):
            weights = by_skill[skills[pair]]
            own = dot(row, weights) + dot(of_pairs[pair], weights[len(row) :])
            logits[question] += own / (last - first)


@in_place
def _lower(logits: Floats, skills: Floats, owners: Ints, lowered: Floats) -> None:
    last = 0
    for question, logit in enumerate(logits):
        first, last = last, end_of_pairs(owners, question, last)
        ceiling = 1 + _USUAL_SHORTFALL
        for pair in range(first, last):
            ceiling -= shortfall(skills[pair, 0], skills[pair, 1], skills[pair, 2]) / (last - first)
        lowered[question] = np.minimum(sigmoid(logit), ceiling)
