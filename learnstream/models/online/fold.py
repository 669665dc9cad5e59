"""The kernels that fold evidence into the shared parameters."""

import numpy as np

from learnstream.models.arrays import Ints
from learnstream.models.compiled import arithmetic, compiled, dot, formula
from learnstream.models.online import rows
from learnstream.models.online.gaussian import slope, spread
from learnstream.models.online.pull import mix_rate
from learnstream.models.online.rows import Row, Rows


@arithmetic
def item_part(told: Row, item: Row, weights: Row) -> float:
    """All of an answer's logit that a typical item of the skill has only on average."""
    own = slice(rows.NEW_ITEM, rows.LEFT_ASIDE + 1)
    return float(item.ease + item.prior + dot(told.features[own], weights.mean[own]))


@arithmetic
def _learn_skill(skill: Row, pull: float, gradient: float, information: float, tuning: Row) -> None:
    drift = tuning.skill_drift * (skill.variance < tuning.skill_variance)
    skill.ease += pull * skill.variance * gradient
    skill.variance += pull * (drift - skill.variance**2 * information)
    skill.answers += pull


@arithmetic
def _note_item(skill: Row, pull: float, item: Row, ease: float) -> None:
    skill.item_ease += pull * mix_rate(skill) * (ease - skill.item_ease)
    for place in range(rows.MOST_VARIETY):
        if skill.item_keys[place] == item.key or skill.item_keys[place] == 0:
            skill.item_keys[place] = item.key
            break


@arithmetic
def _move_weight(weights: Row, row: int, step: float, tuning: Row) -> None:
    weights.mean[row] = min(max(weights.mean[row] + step, tuning.floor[row]), tuning.ceiling[row])


@arithmetic
def _withdraw(
    told: Row, pairs: Rows, skill_rows: Ints, weights: Row, skills: Rows, tuning: Row
) -> None:
    """In a withdrawal, the features and the pairs' pulls are the totals to take back."""
    for row in range(rows.WIDTH):
        _move_weight(weights, row, -dot(told.features, weights.covariance[row]), tuning)
    for pair in range(len(pairs)):
        skill = skills[skill_rows[pair]]
        skill.ease -= skill.variance * pairs[pair].ease_pull
        skill.item_ease -= pairs[pair].mix_pull


@formula
def learn(
    told: Row, pairs: Rows, item: Row, skill_rows: Ints, weights: Row, skills: Rows, tuning: Row
) -> None:
    """Learn from one answer, predicted afresh so that old evidence is not learnt twice over."""
    weights.answers += 1
    if told.withdraws:
        _withdraw(told, pairs, skill_rows, weights, skills, tuning)
        return
    share, direction = 1 / max(told.skills, 1), np.empty(rows.WIDTH)
    logit = told.trained + item.ease + item.prior + dot(told.features, weights.mean)
    variance, item_ease = told.variance + item.variance, item_part(told, item, weights)
    for pair in range(len(pairs)):
        skill = skills[skill_rows[pair]]
        logit += share * skill.ease
        variance += share * share * skill.variance
    served = logit / spread(variance) ** tuning.alone
    for row in range(rows.WIDTH):
        direction[row] = dot(told.features, weights.covariance[row])
    variance += dot(told.features, direction)
    gradient, information = slope(served, item.guess, told.correct, spread(variance))

    for row in range(rows.WIDTH):
        _move_weight(weights, row, direction[row] * told.weights_pull * gradient, tuning)
        surer, covariance = (
            direction[row] * told.weights_pull * information,
            weights.covariance[row],
        )
        for column in range(rows.WIDTH):
            covariance[column] -= surer * direction[column]
        # Beliefs loosen again, so that they can follow drift, but never beyond the prior.
        if covariance[row] < tuning.variance[row]:
            covariance[row] += tuning.weight_drift * tuning.variance[row]
    for pair in range(len(pairs)):
        skill = skills[skill_rows[pair]]
        _note_item(skill, pairs[pair].mix_pull, item, item_ease)
        _learn_skill(skill, pairs[pair].ease_pull, share * gradient, share**2 * information, tuning)
    if told.item_pull:
        drift = tuning.item_drift * (item.variance < tuning.item_variance)
        item.ease += item.variance * gradient
        item.variance += drift - item.variance**2 * information
        item.answers += 1


@arithmetic
def take_back(undone: Rows, items: Rows) -> None:
    """Reverse pulls on items, which are named by their keys. Notes each item's row in `undone`."""
    for number in range(len(undone)):
        pull = undone[number]
        for row in range(1, len(items)):
            if items[row].key == pull.key:
                items[row].ease -= items[row].variance * pull.gradient
                pull.row = row
                break


@compiled
def fold(
    answers: Rows,
    pairs: Rows,
    undone: Rows,
    term_rows: Ints,
    weights: Rows,
    items: Rows,
    skills: Rows,
    tunings: Rows,
) -> None:
    """Learn from the answers in order, then take back `undone`.

    `term_rows` gives each answer's row of `items`, then each pair's row of `skills`.
    """
    skill_rows, last = term_rows[len(answers) :], 0
    for number in range(len(answers)):
        told, item = answers[number], items[term_rows[number]]
        first, last = last, last + int(told.skills)
        learn(told, pairs[first:last], item, skill_rows[first:last], weights[0], skills, tunings[0])
    take_back(undone, items)
