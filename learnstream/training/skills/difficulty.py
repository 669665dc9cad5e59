"""How easy each skill and item is, allowing for which students met it."""

from operator import matmul
from typing import NamedTuple

import numpy as np

from learnstream.models.arrays import Floats, sigmoid
from learnstream.models.skills.evidence import Difficulty, add_answers
from learnstream.models.skills.trace import Columns, Trace
from learnstream.models.vocabulary import UNKNOWN
from learnstream.training.answer_log import AnswerLog
from learnstream.training.regression import Term, mean_by_skill, one_hot, regress

_SKILL_PENALTY = 1.0
_STUDENT_PENALTY = 2.0
_RECORD_PENALTY = 10.0
_ITEM_PENALTY_ROUNDS = 2
_ITEMS_OF_BELIEF = 5.0
"""The belief that items vary by one logit counts for this many well-measured items."""


class FittedDifficulty(NamedTuple):
    """The difficulties, and each answer's item terms as they would be without its own student.

    Weights fitted on the latter meet the same noise and unseen items as a new student will.
    """

    difficulty: Difficulty
    from_others: Floats


def fit_difficulty(log: AnswerLog, is_tutors_log: bool = False) -> FittedDifficulty:
    """A Rasch model. Items shrink as much as their spread calls for; students are dropped.

    A tutor gives hard items to those who are doing well, so that all items look alike. Its log
    gets terms for the student's record before each answer, under the eases of the round before.
    """
    questions, items = log.questions, log.questions.items
    named = items != UNKNOWN
    columns = [
        np.ones((len(log), 1)),
        mean_by_skill(questions, np.ones((len(questions.skills), 1)), log.skills.rows),
        one_hot(items, log.items.rows).multiply(named[:, None]).tocsr(),
        one_hot(log.answers.students, log.students),
    ]
    next_penalty, difficulty = 1.0, None
    for _ in range(_ITEM_PENALTY_ROUNDS + is_tutors_log):
        penalty = next_penalty
        if is_tutors_log and difficulty:
            columns[4:] = [_records(log, difficulty)]
        penalties = 0.1, _SKILL_PENALTY, penalty, _STUDENT_PENALTY, _RECORD_PENALTY
        weights = regress(list(map(Term, columns, penalties)), log.correct)
        chances = sigmoid(np.sum([*map(matmul, columns, weights)], axis=0))
        errors, spread = (log.correct - chances) * named, chances * (1 - chances) * named
        item_ease = weights[2]
        information = np.bincount(items, spread, log.items.rows).astype(np.float64)
        measured = (information / (information + penalty)).sum()
        next_penalty = (measured + _ITEMS_OF_BELIEF) / (item_ease @ item_ease + _ITEMS_OF_BELIEF)
        item_terms = _terms(item_ease, information, penalty)
        difficulty = Difficulty(weights[1], item_terms, weights[0].item())
    assert difficulty is not None

    # One Newton step takes a student's own answers back out of an item's ease.
    cells = np.unique(log.answers.students * log.items.rows + items, return_inverse=True)[1]
    others = information[items] - np.bincount(cells, spread)[cells]
    shared = np.bincount(items, named, log.items.rows)[items] > np.bincount(cells)[cells]
    without_own = item_ease[items] - np.bincount(cells, errors)[cells] / (others + penalty)
    return FittedDifficulty(difficulty, _terms(without_own * shared, others * shared, penalty))


def _records(log: AnswerLog, difficulty: Difficulty) -> Floats:
    """For each answer, its student's running sums before it, centred to leave the eases' level."""
    questions = log.questions
    before, after = (difficulty.start(len(log), questions.skills) for _ in range(2))
    running = difficulty.start(log.students, log.slot_skills)
    expected = difficulty.expected(questions)
    add_answers(running, log.answers, Trace(before, after), Columns(), expected)
    on_skills = questions.mean(np.log1p(2 * before.skills[:, :-1]))
    records = np.hstack([np.log1p(2 * before.students), on_skills])
    centred: Floats = records - records.mean(axis=0)
    return centred


def _terms(ease: Floats, information: Floats, penalty: float) -> Floats:
    variance = 1 / (information + penalty)
    # The mean of a sigmoid over a Gaussian, as approximated by MacKay (1992).
    sureness = 1 / np.sqrt(1 + np.pi / 8 * variance)
    return np.stack([ease, information * variance, information == 0, sureness], axis=1)
