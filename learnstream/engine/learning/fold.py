"""The kernel that folds evidence into the shared parameters."""

import numpy as np

from learnstream.engine.arrays import Floats, Ints
from learnstream.engine.compiled import compiled
from learnstream.engine.learning import rows
from learnstream.engine.learning.gaussian import slope, spread
from learnstream.engine.learning.pull import mix_rate
from learnstream.engine.learning.rows import Row, Rows


@compiled
def _learn_ease(term: Row, gradient: float, information: float, drift: float) -> None:
    term.ease += term.variance * gradient
    term.variance += drift - term.variance**2 * information


@compiled
def _learn_weights(
    weights: Row, direction: Floats, gradient: float, information: float, tuning: Row
) -> None:
    for row in range(rows.WIDTH):
        moved = weights.mean[row] + direction[row] * gradient
        weights.mean[row] = min(max(moved, tuning.floor[row]), tuning.ceiling[row])
        for column in range(rows.WIDTH):
            weights.covariance[row, column] -= direction[row] * direction[column] * information
        # Beliefs loosen again, so that they can follow drift, but never beyond the prior.
        if weights.covariance[row, row] < tuning.variance[row]:
            weights.covariance[row, row] += tuning.weight_drift * tuning.variance[row]


@compiled
def _note_item(skill: Row, key: float) -> None:
    for place in range(rows.MOST_VARIETY):
        if skill.item_keys[place] == key or skill.item_keys[place] == 0:
            skill.item_keys[place] = key
            return


@compiled
def fold(
    answers: Rows,
    pairs: Rows,
    undone: Rows,
    term_rows: Ints,
    shared_weights: Rows,
    items: Rows,
    skills: Rows,
    tunings: Rows,
) -> Ints:
    """Learn from the answers in order, then take back `undone`; gives the rows of those items.

    `term_rows` gives each answer's row of `items`, then each pair's row of `skills`. Row 0 stands
    for names that have no row, and learns nothing. Each answer is predicted afresh, so evidence
    that was gathered under older parameters is not learnt twice over.
    """
    weights, tuning = shared_weights[0], tunings[0]
    skill_rows, direction, last = term_rows[len(answers) :], np.empty(rows.WIDTH), 0
    for number in range(len(answers)):
        told, item = answers[number], items[term_rows[number]]
        first, last = last, last + int(told.skills)
        share = 1 / max(told.skills, 1)
        logit, variance = told.trained + item.ease + item.prior, told.variance + item.variance
        for pair in range(first, last):
            logit += share * skills[skill_rows[pair]].ease
            variance += share * share * skills[skill_rows[pair]].variance
        served_width = spread(variance) ** tuning.alone
        for row in range(rows.WIDTH):
            along = 0.0
            for column in range(rows.WIDTH):
                along += weights.covariance[row, column] * told.features[column]
            direction[row] = along
            logit += weights.mean[row] * told.features[row]
            variance += along * told.features[row]
        gradient, information = slope(
            logit / served_width, item.guess, told.correct, spread(variance)
        )

        weights.answers += 1
        pull = told.weights_pull
        _learn_weights(weights, direction, pull * gradient, pull * information, tuning)
        for pair in range(first, last):
            if skill_rows[pair]:
                skill, pull = skills[skill_rows[pair]], pairs[pair].ease_pull
                drift = pull * tuning.skill_drift * (skill.variance < tuning.skill_variance)
                _learn_ease(skill, pull * share * gradient, pull * share**2 * information, drift)
                apart = item.ease + item.prior - skill.item_ease
                skill.item_ease += pairs[pair].mix_pull * mix_rate(skill) * apart
                skill.answers += pull
                _note_item(skill, item.key)
        if told.item_pull and term_rows[number]:
            drift = tuning.item_drift * (item.variance < tuning.item_variance)
            _learn_ease(item, gradient, information, drift)
            item.answers += 1

    undone_rows = np.zeros(len(undone), np.intp)
    for number in range(len(undone)):
        for row in range(1, len(items)):
            if items[row].key == undone[number].key:
                items[row].ease -= items[row].variance * undone[number].gradient
                undone_rows[number] = row
                break
    return undone_rows
