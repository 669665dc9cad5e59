"""The online model's chances: of one question, and of a typical item of a skill."""

import math
from typing import NamedTuple

import numpy as np

from learnstream.models.arrays import Floats, Ints, Row, Rows
from learnstream.models.compiled import arithmetic, dot, formula
from learnstream.models.online import features, memory, rows
from learnstream.models.online.features import QuestionContext, SkillContext

_SKILL_ABILITY, _PRACTICE = map(features.NAMES.index, ["skill_ability", "skill_practice"])
_LARGEST_LOGIT = 30.0
_DECIMALS = 1e6


class Shared(NamedTuple):
    """A course's `WEIGHTS` row and its tables of `ITEM` and `SKILL`, with the model's tuning."""

    weights: Row
    items: Rows
    skills: Rows
    tuning: Row


class Question(NamedTuple):
    """One question of a batch, with the rows that bear on it."""

    row: Row
    student: Row
    influence: Row
    item: Row
    pairs: Rows
    skill_rows: Rows
    """All of the batch's, to which the pairs point."""
    shared_rows: Ints
    """For each pair, its row of `Shared.skills`."""


class Estimate(NamedTuple):
    """A question's logit, and the parts of it that an update needs."""

    logit: float
    """As served: divided by `width`, unless a trained model has calibrated it."""
    width: float
    ease: float
    ease_variance: float
    """Of the item and its skills together."""
    ability: float
    ability_variance: float
    """Of the student, overall and on these skills together."""


@arithmetic
def spread(variance: float) -> float:
    """What an uncertain logit is divided by to give its mean chance (MacKay, 1992)."""
    return math.sqrt(1 + math.pi / 8 * variance)


@arithmetic
def chance(logit: float, guess: float) -> float:
    """The chance of a right answer, where a blind guess has the chance `guess`."""
    return guess + (1 - guess) / (1 + math.exp(-min(max(logit, -_LARGEST_LOGIT), _LARGEST_LOGIT)))


@arithmetic
def skill_of(question: Question, pair: int) -> Row:
    """The student's `STUDENT_SKILL` row for one of the question's pairs."""
    return question.skill_rows[question.pairs[pair].skill_row].online


@formula
def predict(question: Question, shared: Shared, x: Floats) -> Estimate:
    """Fill `x` with the question's features, and its row with `predicted` and `known`."""
    row, student, item, tuning = question.row, question.student, question.item, shared.tuning
    ease, ease_variance = item.ease + item.prior, item.variance
    ability_variance, unpractised, fresh = 1.0 * student.variance, 0.0, 1.0
    known = item.answers >= tuning.answers_to_be_known if row.key else row.skills > 0
    share, x[:] = 1 / max(row.skills, 1), 0
    for pair in range(row.skills):
        skill, shared_skill = skill_of(question, pair), shared.skills[question.shared_rows[pair]]
        ease += share * shared_skill.ease
        ease_variance += share * share * shared_skill.variance
        ability_variance += share * share * skill.variance
        known &= shared_skill.answers >= tuning.answers_to_be_known
        if skill.answers:
            rest = question.pairs[pair].rest
            features.add_skill_features(x, SkillContext(student, skill, rest, tuning), share)
            fresh -= share * (1 - memory.freshness(rest))
        else:
            unpractised += share
    context = QuestionContext(
        student,
        row.trained,
        x[_SKILL_ABILITY],
        unpractised,
        fresh,
        row.skills,
        row.unseen > 0,
        row.key > 0,
        item.ease,
        item.answers,
        row.repeat,
    )
    features.set_question_features(x, context)

    width = spread(tuning.own_spread * ability_variance + ease_variance)
    logit = (row.trained + dot(x, shared.weights.mean) + ease) / width**tuning.alone
    row.predicted, row.known = _published(chance(logit, item.guess)), known or not row.unseen
    ability = student.ability + x[_SKILL_ABILITY]
    return Estimate(logit, width, ease, ease_variance, ability, ability_variance)


@arithmetic
def read_skill(
    snapshot: Row, trained: float, rest: float, tuning: Row, x: Floats, reading: Floats
) -> None:
    """Fill in the reading of a `SNAPSHOT`: the student on a typical item, after that rest."""
    student, skill, weights = snapshot.student, snapshot.skill, snapshot.weights
    shared_skill, guess = snapshot.shared_skill, snapshot.shared_skill.guess
    _typical_features(snapshot, trained, rest, tuning, x)
    logit = trained + dot(x, weights) + shared_skill.ease + shared_skill.item_ease
    logit -= tuning.hidden_fading * memory.fading(rest, skill.span) * (skill.answers > 0)
    own = student.variance + skill.variance
    variance = tuning.own_spread * own + shared_skill.variance + tuning.item_variance
    width = spread(variance) ** tuning.alone

    # Recency effects fade within five answers, while those five answers teach.
    recency = 0.0
    for column in features.RECENCY_COLUMNS:
        recency += weights[column] * x[column]
    ahead = logit - tuning.passing * recency + weights[_PRACTICE] * _practice_to_come(skill, tuning)
    cautious = ahead - tuning.caution * math.sqrt(own + shared_skill.variance)

    reading[rows.P_CORRECT] = _published(chance(logit / width, guess))
    reading[rows.FORECAST] = _published(chance(cautious / width, guess))
    reading[rows.P_MASTERY] = _published(1 - skill.unmastered)
    reading[rows.KNOWN] = shared_skill.answers >= tuning.answers_to_be_known
    reading[rows.VARIETY] = shared_skill.listed
    for place in range(0 if shared_skill.listed else rows.MOST_VARIETY):
        reading[rows.VARIETY] += shared_skill.item_keys[place] > 0
    reading[rows.SPAN], reading[rows.GUESS] = skill.span, guess


@arithmetic
def _typical_features(snapshot: Row, trained: float, rest: float, tuning: Row, x: Floats) -> None:
    student, skill, x[:] = snapshot.student, snapshot.skill, 0
    if skill.answers:
        features.add_skill_features(x, SkillContext(student, skill, rest, tuning), 1.0)
    ability, unpractised = x[_SKILL_ABILITY], 1.0 * (skill.answers == 0)
    context = QuestionContext(
        student,
        trained,
        ability,
        unpractised,
        memory.freshness(rest),
        1,
        False,
        False,
        0.0,
        0.0,
        0.0,
    )
    features.set_question_features(x, context)
    # The skill's `item_ease` stands for these.
    for column in features.ITEM_COLUMNS:
        x[column] = 0


@arithmetic
def _practice_to_come(skill: Row, tuning: Row) -> float:
    """How much `skill_practice` will have grown by the last of the next five answers."""
    now = features.saturated(skill.answers, tuning.half_practice)
    return features.saturated(skill.answers + 4, tuning.half_practice) - now


@arithmetic
def _published(value: float) -> float:
    return float(np.rint(value * _DECIMALS) / _DECIMALS)
