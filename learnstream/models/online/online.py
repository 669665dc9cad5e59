"""The online model, as kernels that run it along students' answers.

A question's logit is the sum of a trained model's logit (if there is one), the item's ease, its
skills' mean ease, and shared weights times features of the student's own answers.
"""

import math

import numpy as np

from learnstream.models.arrays import Bools, Floats
from learnstream.models.compiled import arithmetic, compiled, dot
from learnstream.models.online import books, rows
from learnstream.models.online.fold import item_part, learn, take_back
from learnstream.models.online.gaussian import chance, slope, spread
from learnstream.models.online.pull import pull_on_item, pull_on_skill, pull_on_weights
from learnstream.models.online.rows import Buffer, Row, Rows
from learnstream.models.online.student import (
    describe_skill,
    describe_student,
    end_rest,
    fading,
    fading_rate,
    move_slot,
    move_student,
    practice_to_come,
)

Told = tuple[Rows, Rows, Rows]
"""As bytes: the `ANSWER_EVIDENCE`, the `PAIR_EVIDENCE` and what is `UNDONE`."""

_DECIMALS = 1e6
_LARGEST_SQUARE = 9.0
_ANSWERS_TO_BE_KNOWN = 5


@arithmetic
def _published(value: float) -> float:
    return float(np.rint(value * _DECIMALS) / _DECIMALS)


@arithmetic
def _read(reading: Floats, x: Floats, of: Row, trained: float, rest: float, tuning: Row) -> None:
    """Fill one row of `READING` from one of `STANDING`: the student on a typical item."""
    student, slot, skill, weights = of.student, of.slot, of.skill, of.weights
    describe_student(x, student, trained)
    describe_skill(x, student, slot, rest, 1.0, tuning)
    # How long a skill is usually left aside is part of `item_ease`.
    x[rows.LEFT_ASIDE] = 0
    logit = trained + dot(x, weights) + skill.ease + skill.item_ease
    logit -= tuning.hidden_fading * fading(rest, slot.lasts) * (slot.answers > 0)
    own = student.variance + slot.variance
    width = spread(tuning.own_spread * own + skill.variance + tuning.item_variance) ** tuning.alone
    # The glow of the last answer or two will not last five more, but those five will teach.
    passing = weights[rows.STREAK] * x[rows.STREAK]
    for column in rows.LAST_FEW, rows.JUST_ANSWERED, rows.SKILL_STREAK:
        passing += weights[column] * x[column]
    ahead = logit - tuning.passing * passing + practice_to_come(slot, weights, tuning)
    cautious = ahead - tuning.caution * math.sqrt(own + skill.variance)
    reading[rows.P_CORRECT] = _published(chance(logit / width, skill.guess))
    reading[rows.FORECAST] = _published(chance(cautious / width, skill.guess))
    reading[rows.P_MASTERY] = _published(1 - slot.unmastered)
    reading[rows.KNOWN] = skill.answers >= _ANSWERS_TO_BE_KNOWN
    reading[rows.VARIETY] = skill.listed
    for place in range(0 if skill.listed else rows.MOST_VARIETY):
        reading[rows.VARIETY] += skill.item_keys[place] > 0
    reading[rows.FADING_RATE] = (fading_rate(slot, weights) + tuning.hidden_fading) / width
    reading[rows.LASTS], reading[rows.GUESS] = slot.lasts, skill.guess


@arithmetic
def _against_usual(
    level: float, ability: float, variance: float, guess: float, correct: float, tuning: Row
) -> tuple[float, float, float]:
    """An answer's surprise, and its gradient and information for the student's own abilities.

    `level` is an average student's logit, and `ability` this one's above it.
    """
    width = spread(variance)
    gradient, information = slope((level + ability) / width**tuning.alone, guess, correct, width)
    return correct - chance(level / width**tuning.alone, guess), gradient, information


@compiled
def follow(
    asked: Buffer,
    paired: Buffer,
    terms: Buffer,
    of_askers: Buffer,
    of_slots: Buffer,
    shared_weights: Rows,
    items: Rows,
    skills: Rows,
    tunings: Rows,
    learns: bool,
    stood: Buffer,
) -> Told | None:
    """Predict each question, take in its answer if it is counted, then read its skills.

    `terms` gives each question's row of `items`, then each pair's row of `skills`. The rows of
    `books` change in place. If it `learns`, so do the shared ones, after each answer, and the only
    evidence given is of pulls taken back. `stood` is filled with each pair's `STANDING`.
    """
    questions, pairs = np.frombuffer(asked, books.QUESTION), np.frombuffer(paired, books.PAIR)
    askers, slots = np.frombuffer(of_askers, books.ASKER), np.frombuffer(of_slots, books.SLOT)
    standings = np.frombuffer(stood, rows.STANDING)
    term_rows = np.frombuffer(terms, np.int64)
    weights, tuning = shared_weights[0], tunings[0]
    skill_rows, x = term_rows[len(questions) :], np.empty(rows.WIDTH)
    evidence = np.empty(len(questions), rows.ANSWER_EVIDENCE)
    pair_evidence = np.empty(len(pairs), rows.PAIR_EVIDENCE)
    pulling = min(len(questions), len(askers))
    undone = np.empty(len(questions) + pulling * rows.UNDOABLE, rows.UNDONE)
    last = answers = answer_pairs = undone_count = 0
    for number in range(len(questions)):
        question, item = questions[number], items[term_rows[number]]
        student, pull = askers[question.asker].online, askers[question.asker].pull
        first, last = last, last + question.skills
        share = 1 / max(question.skills, 1)

        describe_student(x, student, question.trained)
        x[rows.TRAINED_UNSEEN] = question.trained * question.unseen
        if question.key:
            x[rows.NEW_ITEM] = question.unseen / (1 + item.answers)
        x[rows.NO_SKILL], x[rows.SEVERAL_SKILLS] = first == last, 1 - share
        x[rows.WAS_RIGHT], x[rows.WAS_WRONG] = question.repeat > 0, question.repeat < 0
        ease, unsure, own = item.ease + item.prior, item.variance, float(student.variance)
        known = item.answers >= _ANSWERS_TO_BE_KNOWN if question.key else first < last
        for pair in range(first, last):
            slot, skill = slots[pairs[pair].slot].online, skills[skill_rows[pair]]
            describe_skill(x, student, slot, pairs[pair].rest, share, tuning)
            known &= skill.answers >= _ANSWERS_TO_BE_KNOWN
            ease += share * skill.ease
            unsure += share * share * skill.variance
            own += share * share * slot.variance
        ability = student.ability + x[rows.SKILL_ABILITY]
        x[rows.ITEM_EASE], x[rows.EASE_SQUARED] = item.ease, min(item.ease**2, _LARGEST_SQUARE)
        x[rows.EASE_BY_ABILITY] = item.ease * math.tanh(ability)
        width = spread(tuning.own_spread * own + unsure)
        served = (question.trained + dot(x, weights.mean) + ease) / width**tuning.alone
        question.predicted = _published(chance(served, item.guess))
        question.known = known or not question.unseen

        if question.counted:
            correct, told = float(question.correct), evidence[answers]
            told.correct, told.skills, told.trained = correct, last - first, question.trained
            told.variance = tuning.own_spread * own
            for column in range(rows.WIDTH):
                told.features[column] = x[column]
            gradient, _ = slope(served, item.guess, correct, width)
            pull_on_weights(told, pull, gradient, weights, tuning)
            told_pairs = pair_evidence[answer_pairs : answer_pairs + last - first]
            item_ease = item_part(told, item, weights)
            for pair in range(first, last):
                slot, skill = slots[pairs[pair].slot].online, skills[skill_rows[pair]]
                of_pair = told_pairs[pair - first]
                pull_on_skill(of_pair, pull, slot, skill, share * gradient, item_ease, tuning)
            room = undone[undone_count:]
            taken = pull_on_item(told, pull, question.key, gradient, served, item, room)
            undone_count += taken

            level = question.trained + weights.mean[rows.CONSTANT] + ease
            surprise, gradient, information = _against_usual(
                level, ability, own + unsure, item.guess, correct, tuning
            )
            move_student(student, surprise, gradient, information, tuning)
            for pair in range(first, last):
                slot = slots[pairs[pair].slot].online
                end_rest(slot, pairs[pair].rest, correct, tuning)
                move_slot(slot, student, surprise, share * gradient, share**2 * information, tuning)

            if learns:
                learn(told, told_pairs, item, skill_rows[first:last], weights, skills, tuning)
                take_back(room[:taken], items)
            else:
                answers, answer_pairs = answers + 1, answer_pairs + last - first

        for pair in range(first, last):
            standing = standings[pair]
            standing.student, standing.slot = student, slots[pairs[pair].slot].online
            standing.skill = skills[skill_rows[pair]]
            for column in range(rows.WIDTH):
                standing.weights[column] = weights.mean[column]
            rest = 0.0 if question.counted else pairs[pair].rest
            _read(pairs[pair].reading, x, standing, pairs[pair].trained, rest, tuning)
    books.keep_chances(asked, paired, of_slots)
    if not answers and not undone_count:
        return None
    return (
        evidence[:answers].view(np.uint8),
        pair_evidence[:answer_pairs].view(np.uint8),
        undone[:undone_count].view(np.uint8),
    )


@compiled
def imagine(
    stood: Buffer, correct: Bools, trained: Floats, tunings: Rows, readings: Floats
) -> None:
    """Move each standing on by an answer to a typical item, and read it again.

    `trained` has a trained model's logits before the answer, and after it.
    """
    standings, tuning, x = np.frombuffer(stood, rows.STANDING), tunings[0], np.empty(rows.WIDTH)
    for row in range(len(standings)):
        of = standings[row]
        student, slot, skill = of.student, of.slot, of.skill
        level = trained[0, row] + of.weights[rows.CONSTANT] + skill.ease + skill.item_ease
        variance = student.variance + slot.variance + skill.variance + tuning.item_variance
        surprise, gradient, information = _against_usual(
            level, student.ability + slot.ability, variance, skill.guess, 1.0 * correct[row], tuning
        )
        move_student(student, surprise, gradient, information, tuning)
        move_slot(slot, student, surprise, gradient, information, tuning)
        _read(readings[row], x, of, trained[1, row], 0.0, tuning)
