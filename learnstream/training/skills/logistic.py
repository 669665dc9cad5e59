"""Fitting the logistic tracer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from learnstream.engine.arrays import Floats
from learnstream.engine.skills.logistic import Features, LogisticTracer
from learnstream.engine.skills.model import Questions
from learnstream.engine.vocabulary import UNKNOWN
from learnstream.training.answer_log import AnswerLog
from learnstream.training.regression import Term, regress
from learnstream.training.skills.by_skill import mean_by_skill
from learnstream.training.skills.difficulty import fit_difficulty
from learnstream.training.skills.logistic_columns import Column, Group, columns
from learnstream.training.skills.task import Task

_PENALTY = 10.0
_OWN_EASE_PENALTY = 3.0
_FACTOR_PENALTY = 15.0
_ITEMS_HIDDEN = 0.03
_TIMES_HIDDEN = 0.05
"""The shares of questions that are shown without them, so that such questions are learnt too."""


class FittedLogistic(NamedTuple):
    """The model, with the training questions as it saw them."""

    model: LogisticTracer
    questions: Questions
    features: Features
    expected: Floats


def fit_logistic(task: Task) -> LogisticTracer:
    """Fit the weights for real questions, and those for typical ones."""
    return task.once(fit_with_features).model


def fit_with_features(task: Task) -> FittedLogistic:
    """`fit_logistic`, for a model that builds on it."""
    log = task.log
    difficulty, from_others = fit_difficulty(log)
    questions = _partly_hidden(log.questions, task.random())
    from_others[questions.items == UNKNOWN] = difficulty.item_terms[UNKNOWN]

    # Each answer is its own item, whose terms come from the other students alone.
    own_items = questions._replace(items=np.arange(len(log)))
    unfitted = np.zeros(0)
    model = LogisticTracer(
        difficulty.skill_ease, from_others, difficulty.ease, log.timed, *[unfitted] * 5
    )
    before = replace(log, answers=log.answers._replace(questions=own_items)).traced(model).before
    model = replace(
        model,
        most_for_student=_most(before.students),
        most_for_skill=_most(before.skills[:, :-1]),
    )
    features, expected = model.features(before, own_items), model.expected(own_items)
    described = columns(particular=True, timed=log.timed)
    shared, own = _fit_weights(log, model, features, questions, log.correct * 1.0, described)
    width = features.questions.shape[1]
    own[:, :width] -= shared[:width]

    typical = Questions.typical(questions.skills)
    _, typical_weights = _fit_weights(
        log,
        model,
        model.features(before.per_pair(questions), typical),
        typical,
        log.correct[questions.owners] * 1.0,
        columns(particular=False, timed=log.timed),
    )
    model = replace(
        model,
        item_terms=difficulty.item_terms,
        shared_weights=shared[:width],
        skill_weights=own,
        typical_weights=typical_weights,
    )
    return FittedLogistic(model, questions, features, expected)


def _partly_hidden(questions: Questions, random: np.random.Generator) -> Questions:
    no_item, no_time = random.random((2, len(questions.items))) < [[_ITEMS_HIDDEN], [_TIMES_HIDDEN]]
    return questions._replace(
        items=np.where(no_item, UNKNOWN, questions.items),
        pause=np.where(no_time, np.nan, questions.pause),
        rest=np.where(no_time[questions.owners], np.nan, questions.rest),
    )


def _most(sums: Floats) -> Floats:
    """With room above, so that evidence which training never saw still counts."""
    most: Floats = 2 * sums.max(axis=0, initial=0).astype(np.float64) + 2
    return most


def _fit_weights(
    log: AnswerLog,
    model: LogisticTracer,
    features: Features,
    questions: Questions,
    outcome: Floats,
    described: list[Column],
) -> tuple[Floats, Floats]:
    """Weights for all skills, and for each skill: the same, times its factor for each group."""
    rows, skills = log.skills.rows, questions.skills
    signs = np.array([column.sign or 1 for column in described])
    usual, floors = np.array([(column.usual, column.floor) for column in described]).T
    usual[0] = model.ease
    pooled = np.concatenate([features.questions, questions.mean(features.pairs)], axis=1)
    pooled *= signs
    ones = mean_by_skill(questions, np.ones((len(skills), 1)), rows)
    terms = [Term(pooled, _PENALTY, usual, floors), Term(ones, _OWN_EASE_PENALTY, model.skill_ease)]
    shared, skill_ease = regress(terms, outcome)
    offset, shared = pooled @ shared + ones @ skill_ease, shared * signs

    groups = np.array([column.group for column in described])
    by_group = shared[:, None] * (groups[:, None] == np.arange(len(Group)))
    width = features.questions.shape[1]
    effects = (features.questions @ by_group[:width])[questions.owners]
    effects += features.pairs @ by_group[width:]
    # Centred, so that a factor changes a skill's slope and leaves its level.
    counts = np.maximum(np.bincount(skills, minlength=rows), 1)
    levels = np.stack([np.bincount(skills, effect, rows) / counts for effect in effects.T], axis=1)
    changes = mean_by_skill(questions, effects - levels[skills], rows)
    terms = [
        Term(changes, _FACTOR_PENALTY, floor=-1.0),
        Term(ones, _OWN_EASE_PENALTY, model.skill_ease - skill_ease),
    ]
    change, ease_change = regress(terms, outcome, offset=offset)
    change = change.reshape(rows, len(Group))
    own = shared * (1 + change[:, groups])
    own[:, 0] += skill_ease + ease_change - (change * levels).sum(axis=1)
    return shared, own
