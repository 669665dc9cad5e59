"""Fitting the logistic tracer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from learnstream.models.arrays import Bools, Floats, sigmoid
from learnstream.models.online.memory import HOUR, MINUTE
from learnstream.models.skills.logistic import Features, LogisticTracer
from learnstream.models.skills.model import Questions
from learnstream.models.vocabulary import UNKNOWN
from learnstream.training.answer_log import AnswerLog
from learnstream.training.regression import Term, mean_by_skill, regress
from learnstream.training.skills.difficulty import fit_difficulty
from learnstream.training.skills.logistic_columns import Group, columns
from learnstream.training.skills.task import Task

_PENALTY = 10.0
_OWN_EASE_PENALTY = 3.0
_FACTOR_PENALTY = 15.0
_SKILLS_HIDDEN = 0.015
_ITEMS_HIDDEN = 0.02
_TIMES_HIDDEN = 0.05
"""The shares of questions that are shown without them, so that such questions are learnt too."""
_PAUSES_HIDDEN = 0.15
"""Further pauses are hidden alone, so that the LSTM learns to take an unknown one as average."""


class Seen(NamedTuple):
    """A log's questions as the logistic tracer saw them."""

    questions: Questions
    features: Features
    expected: Floats
    logits: Floats


def fit_logistic(task: Task) -> LogisticTracer:
    """Fit the weights for real questions, and those for typical ones."""
    return task.once(fit_with_features)[0]


def seen_by(model: LogisticTracer, log: AnswerLog) -> Seen:
    """The log's questions as the model sees them in serving."""
    questions = log.questions
    features = model.features(log.traced(model).before, questions)
    return Seen(questions, features, model.expected(questions), model.logits(features, questions))


def fit_with_features(task: Task) -> tuple[LogisticTracer, Seen]:
    """`fit_logistic`, for a model that builds on it."""
    log = task.log
    difficulty, from_others = fit_difficulty(log, task.is_tutors_log)
    shown = _partly_hidden(log, task.random())
    from_others[shown.items == UNKNOWN] = difficulty.item_terms[UNKNOWN]

    # Each answer is its own item, whose terms come from the other students alone.
    questions = shown._replace(items=np.arange(len(log)))
    unfitted = [np.zeros(0)] * 5
    model = LogisticTracer(
        difficulty.skill_ease, from_others, difficulty.ease, log.timed, *unfitted
    )
    before = replace(log, answers=log.answers._replace(questions=questions)).traced(model).before
    model = replace(
        model, most_for_student=_most(before.students), most_for_skill=_most(before.skills[:, :-1])
    )

    features = model.features(before, questions)
    shared, own = _fit_weights(model, features, questions, log.correct)
    shared = shared[: features.questions.shape[1]]
    own[:, : len(shared)] -= shared
    model = replace(model, shared_weights=shared, skill_weights=own)
    seen = Seen(shown, features, model.expected(questions), model.logits(features, questions))

    outcome: Floats | Bools = log.correct
    if task.is_tutors_log:
        drawn = _drawn_by_lot(questions, task.random())
        outcome = sigmoid(model.logits(model.features(before, drawn), drawn))
    typical = Questions.typical(questions.skills)
    features = model.features(before.per_pair(questions), typical)
    _, typical_weights = _fit_weights(model, features, typical, outcome[questions.owners])
    return replace(model, item_terms=difficulty.item_terms, typical_weights=typical_weights), seen


def _drawn_by_lot(questions: Questions, random: np.random.Generator) -> Questions:
    """The questions with each skill's items shuffled, and with no break before any.

    On a tutor's log, typical weights are fitted to the chances on these and not to the answers. One
    that aims at 70% right gets that whatever a student knows, and its reviews follow forgetting.
    """
    skills = np.full(len(questions.items), -1)
    skills[questions.owners] = questions.skills
    shuffled = np.lexsort((random.random(len(skills)), skills))
    items = np.empty_like(questions.items)
    items[skills.argsort(kind="stable")] = questions.items[shuffled]
    pause, rest = (np.where(t > HOUR, MINUTE, t) for t in (questions.pause, questions.rest))
    return questions._replace(items=items, pause=pause, rest=rest)


def _partly_hidden(log: AnswerLog, random: np.random.Generator) -> Questions:
    """A hidden skill is hidden for all of a student's answers on it, with their items."""
    questions = log.questions
    no_skill = (random.random(len(log.slot_skills)) < _SKILLS_HIDDEN)[log.answers.slots]
    no_item = (random.random(len(log)) < _ITEMS_HIDDEN) | (questions.total(no_skill * 1.0) > 0)
    no_time = random.random(len(log)) < _TIMES_HIDDEN
    no_pause = no_time | (random.random(len(log)) < _PAUSES_HIDDEN)
    return questions._replace(
        items=np.where(no_item, UNKNOWN, questions.items),
        pause=np.where(no_pause, np.nan, questions.pause),
        skills=np.where(no_skill, UNKNOWN, questions.skills),
        rest=np.where(no_time[questions.owners], np.nan, questions.rest),
    )


def _most(sums: Floats) -> Floats:
    """With room above, so that evidence which training never saw still counts."""
    most: Floats = 2 * sums.max(axis=0, initial=0).astype(np.float64) + 2
    return most


def _fit_weights(
    model: LogisticTracer, features: Features, questions: Questions, outcome: Floats | Bools
) -> tuple[Floats, Floats]:
    """Weights for all skills, and for each skill: the same, times its factor for each group."""
    rows, skills = len(model.skill_ease), questions.skills
    described = columns(particular=questions.particular, timed=model.timed)
    signs = np.array([column.sign or 1 for column in described])
    usual, floors = np.array([(column.usual, column.floor) for column in described]).T
    usual[0] = model.ease
    penalties = _PENALTY * np.array([column.firmness for column in described])
    pooled = np.concatenate([features.questions, questions.mean(features.pairs)], axis=1)
    pooled *= signs
    ones = mean_by_skill(questions, np.ones((len(skills), 1)), rows)
    terms = [
        Term(pooled, penalties, usual, floors),
        Term(ones, _OWN_EASE_PENALTY, model.skill_ease),
    ]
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
