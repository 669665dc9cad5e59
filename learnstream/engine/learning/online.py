"""The online model's formulas, and the kernel that runs it along students' answers.

A question's logit is the sum of a trained model's logit (if there is one), the item's ease, its
skills' mean ease, and shared weights times features of the student's own answers.
"""

import math

import numpy as np

from learnstream.engine.arrays import Floats, Ints
from learnstream.engine.compiled import compiled
from learnstream.engine.learning import rows
from learnstream.engine.learning.gaussian import chance, slope, spread
from learnstream.engine.learning.pull import pull_on_item, pull_on_skill, pull_on_weights
from learnstream.engine.learning.rows import Row, Rows
from learnstream.engine.skills.bkt import unmastered_after

DAY = 24 * 3600.0

_MINUTE, _HOUR = 60.0, 3600.0
_LONGEST_FADING = 4.0
_SPACING_GAIN = 1.5
_DECIMALS = 1e6
_ANSWERS_TO_BE_KNOWN = 5


@compiled
def fading(rest: float, lasts: float) -> float:
    """How far a skill has faded after `rest` seconds: a power law that begins after an hour."""
    return min(math.log1p((rest - _HOUR) / lasts), _LONGEST_FADING) if rest > _HOUR else 0.0


def rest_until(faded: float, lasts: float) -> float:
    """The inverse of `fading`."""
    return _HOUR + lasts * math.expm1(min(faded, _LONGEST_FADING))


@compiled
def _saturated(count: float, half: float) -> float:
    """A count on a scale from -1 to 1, so that no amount of practice outweighs all else."""
    return (count - half) / (count + half)


@compiled
def _strength(slot: Row) -> float:
    return float(slot.rights / (slot.rights + slot.wrongs + 1))


@compiled
def _describe_student(x: Floats, student: Row, trained: float) -> None:
    x[:] = 0
    x[rows.CONSTANT], x[rows.TRAINED] = 1, trained
    x[rows.ABILITY], x[rows.ANSWERS] = student.ability, _saturated(student.answers, 50)
    x[rows.LAST_FEW], x[rows.LATELY] = student.last_few, student.lately


@compiled
def _describe_skill(x: Floats, student: Row, slot: Row, rest: float, share: float) -> None:
    if slot.place == 0:
        x[rows.UNPRACTISED] += share
        return
    x[rows.SKILL_ABILITY] += share * slot.ability
    x[rows.SKILL_LAST_FEW] += share * slot.last_few
    x[rows.JUST_ANSWERED] += share * slot.last / math.sqrt(1 + abs(student.answers - slot.place))
    x[rows.RIGHTS] += share * _saturated(slot.rights, 5)
    x[rows.WRONGS] += share * _saturated(slot.wrongs, 3)
    if rest > _MINUTE:
        faded = fading(rest, slot.lasts)
        x[rows.FADING_SOON] -= share * math.log(min(rest, _HOUR) / _MINUTE) / 4
        x[rows.FADING] -= share * faded
        x[rows.FADING_STRENGTH] -= share * faded * _strength(slot)


@compiled
def _fading_rate(slot: Row, weights: Row) -> float:
    return float(weights.mean[rows.FADING] + weights.mean[rows.FADING_STRENGTH] * _strength(slot))


@compiled
def weighed(x: Floats, weights: Row) -> float:
    """The weights' part of a logit."""
    total = 0.0
    for column in range(rows.WIDTH):
        total += x[column] * weights.mean[column]
    return total


@compiled
def _published(value: float) -> float:
    return float(np.rint(value * _DECIMALS) / _DECIMALS)


@compiled
def _read(
    reading: Floats,
    x: Floats,
    student: Row,
    slot: Row,
    skill: Row,
    trained: float,
    rest: float,
    weights: Row,
    tuning: Row,
) -> None:
    """Fill one row of `READING`: where the student stands on a typical item of the skill."""
    _describe_student(x, student, trained)
    _describe_skill(x, student, slot, rest, 1.0)
    logit = trained + weighed(x, weights) + skill.ease + skill.item_ease
    logit -= tuning.hidden_fading * fading(rest, slot.lasts) * (slot.place > 0)
    own = student.variance + slot.variance
    width = spread(tuning.own_spread * own + skill.variance + tuning.item_variance) ** tuning.alone
    # The glow of the last answer or two will not last five more.
    passing = weights.mean[rows.LAST_FEW] * x[rows.LAST_FEW]
    passing += weights.mean[rows.JUST_ANSWERED] * x[rows.JUST_ANSWERED]
    cautious = logit - tuning.passing * passing - tuning.caution * math.sqrt(own + skill.variance)
    reading[rows.P_CORRECT] = _published(chance(logit / width, skill.guess))
    reading[rows.FORECAST] = _published(chance(cautious / width, skill.guess))
    reading[rows.P_MASTERY] = _published(1 - slot.unmastered)
    reading[rows.KNOWN] = skill.answers >= _ANSWERS_TO_BE_KNOWN
    reading[rows.VARIETY] = skill.listed
    for place in range(0 if skill.listed else rows.MOST_VARIETY):
        reading[rows.VARIETY] += skill.item_keys[place] > 0
    reading[rows.FADING_RATE] = (_fading_rate(slot, weights) + tuning.hidden_fading) / width
    reading[rows.LASTS] = slot.lasts


@compiled
def _rested(slot: Row, rest: float, correct: float, weights: Row, tuning: Row) -> None:
    """What has faded stays partly lost. A right answer after a rest makes the skill last longer."""
    if slot.place and rest > _HOUR:
        lost = fading(rest, slot.lasts) * _fading_rate(slot, weights)
        slot.ability -= tuning.kept_fading * lost
        slot.variance += max(tuning.slot_variance - slot.variance, 0) * min(lost, 1)
        slot.lasts = slot.lasts + _SPACING_GAIN * rest if correct else max(slot.lasts / 2, DAY)


@compiled
def follow(
    questions: Rows,
    pairs: Rows,
    term_rows: Ints,
    students: Rows,
    slots: Rows,
    pulls: Rows,
    shared_weights: Rows,
    items: Rows,
    skills: Rows,
    tunings: Rows,
    predicted: Floats,
    readings: Floats,
    students_after: Rows,
    slots_after: Rows,
    evidence: Rows,
    pair_evidence: Rows,
    undone: Rows,
) -> tuple[int, int, int]:
    """Predict each question, take in its answer if it is counted, then read its skills.

    `term_rows` gives each question's row of `items`, then each pair's row of `skills`. Students,
    slots and pulls change in place; without pulls there is no evidence. The arrays from `predicted`
    on are filled, and the result is how many rows the last three got.
    """
    weights, tuning = shared_weights[0], tunings[0]
    skill_rows, x = term_rows[len(questions) :], np.empty(rows.WIDTH)
    last = answers = answer_pairs = undone_count = 0
    for number in range(len(questions)):
        question, item = questions[number], items[term_rows[number]]
        student = students[int(question.student)]
        first, last = last, last + int(question.skills)
        share = 1 / max(question.skills, 1)

        _describe_student(x, student, question.trained)
        x[rows.TRAINED_UNSEEN] = question.trained * question.unseen
        x[rows.NEW_ITEM] = question.unseen * (item.answers == 0) * (question.key > 0)
        x[rows.NO_SKILL] = first == last
        x[rows.WAS_RIGHT], x[rows.WAS_WRONG] = question.repeat > 0, question.repeat < 0
        ease, unsure, own = item.ease + item.prior, item.variance, float(student.variance)
        known = item.answers >= _ANSWERS_TO_BE_KNOWN if question.key else first < last
        for pair in range(first, last):
            slot, skill = slots[int(pairs[pair].slot)], skills[skill_rows[pair]]
            known &= skill.answers >= _ANSWERS_TO_BE_KNOWN
            _describe_skill(x, student, slot, pairs[pair].rest, share)
            ease += share * skill.ease
            unsure += share * share * skill.variance
            own += share * share * slot.variance
        logit = question.trained + weighed(x, weights) + ease
        width = spread(tuning.own_spread * own + unsure)
        served = logit / width**tuning.alone
        predicted[number, 0] = _published(chance(served, item.guess))
        predicted[number, 1] = known or not question.unseen

        if question.counted:
            correct = question.correct
            gradient, information = slope(served, item.guess, correct, width)
            # An average student's chance: surprises measured from it rise with every right answer.
            level = question.trained + weights.mean[rows.CONSTANT] + ease
            usual = chance(level / width**tuning.alone, item.guess)
            if len(pulls):
                told = evidence[answers]
                told.correct, told.skills, told.trained = correct, last - first, question.trained
                told.variance = tuning.own_spread * own
                for column in range(rows.WIDTH):
                    told.features[column] = x[column]
                pull = pulls[int(question.student)]
                pull_on_weights(told, pull, gradient, weights, tuning)
                for pair in range(first, last):
                    slot, skill = slots[int(pairs[pair].slot)], skills[skill_rows[pair]]
                    of_pair, item_ease = pair_evidence[answer_pairs], item.ease + item.prior
                    pull_on_skill(of_pair, pull, slot, skill, share * gradient, item_ease, tuning)
                    answer_pairs += 1
                key, room = int(question.key), undone[undone_count:]
                undone_count += pull_on_item(told, pull, key, gradient, usual, room)
                answers += 1

            surprise = correct - usual
            level += student.ability + x[rows.SKILL_ABILITY]
            width = spread(own + unsure)
            gradient, information = slope(level / width**tuning.alone, item.guess, correct, width)
            student.ability += student.variance * gradient
            student.variance += tuning.student_drift - student.variance**2 * information
            student.last_few += tuning.last_few * (surprise - student.last_few)
            student.lately += tuning.lately * (surprise - student.lately)
            student.answers += 1
            for pair in range(first, last):
                slot = slots[int(pairs[pair].slot)]
                _rested(slot, pairs[pair].rest, correct, weights, tuning)
                slot.ability += share * slot.variance * gradient
                slot.variance += tuning.slot_drift - (share * slot.variance) ** 2 * information
                slot.last_few += tuning.skill_last_few * (surprise - slot.last_few)
                slot.last, slot.place = surprise, student.answers
                slot.rights += correct
                slot.wrongs += 1 - correct
                slot.unmastered = unmastered_after(
                    slot.unmastered, correct > 0, tuning.learn, tuning.guess, tuning.slip, 0.0
                )

        for pair in range(first, last):
            row, skill = int(pairs[pair].slot), skills[skill_rows[pair]]
            rest = 0.0 if question.counted else pairs[pair].rest
            trained = pairs[pair].trained
            _read(readings[pair], x, student, slots[row], skill, trained, rest, weights, tuning)
            students_after[pair], slots_after[pair] = students[int(question.student)], slots[row]
    return answers, answer_pairs, undone_count
