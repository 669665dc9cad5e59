"""How an answer changes the online model, and the kernels that run it along a batch.

Every belief is a Gaussian, updated by assumed-density filtering (Opper, 1998):

    mean     += variance * gradient
    variance += drift - variance² * information

A student's abilities have a filter of their own, which takes the shared eases as given and ignores
the shared weights. A feature therefore means the same whatever those weights have become.
"""

from typing import NamedTuple

import numpy as np

from learnstream.models.arrays import Bools, Buffer, Floats, Ints, Row, Rows
from learnstream.models.compiled import arithmetic, compiled, dot, formula
from learnstream.models.online import features, influence, memory, rows, trust
from learnstream.models.online.counts import carry_chance
from learnstream.models.online.features import WIDTH
from learnstream.models.online.predict import (
    Estimate,
    Question,
    Shared,
    chance,
    predict,
    read_skill,
    skill_of,
    spread,
)
from learnstream.models.skills.bkt import unmastered_after

Tables = tuple[Rows, Rows, Rows, Rows]
"""`Shared` as a kernel is given it: the weights and the tuning are tables of one row."""
EvidenceBytes = tuple[Rows, Rows]
"""A batch's `ANSWER_EVIDENCE` and `PAIR_EVIDENCE`."""

_CONSTANT = features.NAMES.index("constant")


@arithmetic
def _slope(logit: float, guess: float, correct: float, width: float) -> tuple[float, float]:
    """The gradient and the information of an answer, for a logit that was divided by `width`."""
    known, right = chance(logit, 0.0), chance(logit, guess)
    scale = known / right / width
    return (correct - right) * scale, right * (1 - right) * scale**2


# The student's own terms.


class _Signal(NamedTuple):
    """What an answer says about the student's abilities."""

    surprise: float
    gradient: float
    information: float


@arithmetic
def _signal(
    level: float, ability: float, variance: float, guess: float, correct: float, tuning: Row
) -> _Signal:
    """`level` is an average student's logit, and `ability` this one's above it."""
    width = spread(variance)
    gradient, information = _slope((level + ability) / width**tuning.alone, guess, correct, width)
    return _Signal(correct - chance(level / width**tuning.alone, guess), gradient, information)


@arithmetic
def _update_student(student: Row, signal: _Signal, tuning: Row) -> None:
    surprise, gradient, information = signal
    student.ability += student.variance * gradient
    student.variance += tuning.student_drift - student.variance**2 * information
    student.last_few += tuning.last_few * (surprise - student.last_few)
    student.lately += tuning.lately * (surprise - student.lately)
    student.streak = (student.streak + 1) * (surprise > 0)
    student.answers += 1


@arithmetic
def _update_skill(skill: Row, student: Row, signal: _Signal, share: float, tuning: Row) -> None:
    """For one of the answer's skills, which has that share of it, after `_update_student`."""
    surprise = signal.surprise
    gradient, information = share * signal.gradient, share**2 * signal.information
    skill.ability += skill.variance * gradient
    skill.variance += tuning.student_skill_drift - skill.variance**2 * information
    skill.last_few += tuning.skill_last_few * (surprise - skill.last_few)
    skill.last, skill.place = surprise, student.answers
    skill.credit = tuning.kept_credit * skill.credit + max(surprise, 0)
    skill.blame = tuning.kept_credit * skill.blame + max(-surprise, 0)
    skill.lost *= tuning.kept_fading if surprise > 0 else 1.0
    skill.streak = (skill.streak + 1) * (surprise > 0)
    skill.answers += 1
    skill.unmastered = unmastered_after(
        skill.unmastered, surprise > 0, tuning.learn, tuning.guess, tuning.slip, 0.0
    )


@arithmetic
def _end_rest(skill: Row, rest: float, tuning: Row) -> None:
    """What has faded must be regained, and the student's ability is less certain for it."""
    faded = memory.fading(rest, skill.span)
    skill.lost = min(skill.lost + faded, memory.MOST_FADING)
    skill.variance += max(tuning.student_skill_variance - skill.variance, 0) * min(faded / 2, 1)


@arithmetic
def _update_abilities(question: Question, estimate: Estimate, shared: Shared) -> None:
    row, tuning = question.row, shared.tuning
    correct = row.share if row.tested else float(row.correct)
    level = row.trained + shared.weights.mean[_CONSTANT] + estimate.ease + row.shift
    variance = estimate.ability_variance + estimate.ease_variance
    signal = _signal(level, estimate.ability, variance, question.item.guess, correct, tuning)
    _update_student(question.student, signal, tuning)
    for pair in range(row.skills):
        skill, rest = skill_of(question, pair), question.pairs[pair].rest
        _end_rest(skill, rest, tuning)
        memory.update_memory(skill, rest, correct)
        unmastered = skill.unmastered
        _update_skill(skill, question.student, signal, 1 / row.skills, tuning)
        if row.tested:  # A mastery rests on the skill's own answers.
            skill.unmastered = unmastered


# The shared parameters.


class _Evidence(NamedTuple):
    """One answer's row of `ANSWER_EVIDENCE`, and its rows of `PAIR_EVIDENCE`."""

    answer: Row
    pairs: Rows


@arithmetic
def _give_evidence(
    question: Question, estimate: Estimate, x: Floats, shared: Shared, out: _Evidence
) -> None:
    """Fill in the answer's evidence, within the student's allowance."""
    row, allowance, tuning, answer = question.row, question.influence, shared.tuning, out.answer
    answer.correct, answer.skills, answer.trained = row.correct, row.skills, row.trained
    answer.variance = tuning.own_spread * estimate.ability_variance
    influence.renew_allowance(allowance, shared.weights.answers, tuning)
    for pair in range(row.skills):
        influence.renew_skill(skill_of(question, pair), allowance)
    item = question.item
    ease, predicted = item.ease + item.prior, chance(estimate.logit, item.guess)
    trust.weigh_student(allowance, question.student, ease, predicted, answer, tuning)

    for column in range(WIDTH):
        answer.features[column] = x[column]
    gradient, _ = _slope(estimate.logit, question.item.guess, float(row.correct), estimate.width)
    answer.weights_share = influence.share_for_weights(allowance, answer, gradient, shared)
    answer.item_share = influence.share_for_item(allowance, item, row.key, tuning)
    item_ease = _item_part(answer, question.item, shared.weights)
    for pair in range(row.skills):
        skill, shared_skill = skill_of(question, pair), shared.skills[question.shared_rows[pair]]
        out.pairs[pair].ease_share, out.pairs[pair].mix_share = influence.shares_for_skill(
            skill, shared_skill, 1 / row.skills * gradient, item_ease, tuning
        )


@arithmetic
def _item_part(answer: Row, item: Row, weights: Row) -> float:
    """All of an answer's logit that a typical item of the skill has only on average."""
    own = slice(features.ITEM_COLUMNS[0], features.ITEM_COLUMNS[-1] + 1)
    return float(item.ease + item.prior + dot(answer.features[own], weights.mean[own]))


@formula
def _learn(
    evidence: _Evidence, item: Row, shared_rows: Ints, shared: Shared, direction: Floats
) -> None:
    """Learn from one answer, predicted afresh so that old evidence is not learnt twice over."""
    (answer, pairs), weights, tuning = evidence, shared.weights, shared.tuning
    weights.answers += 1
    share, item_ease = 1 / max(answer.skills, 1), _item_part(answer, item, weights)
    logit = answer.trained + item.ease + item.prior + dot(answer.features, weights.mean)
    variance = answer.variance + item.variance
    for row in shared_rows:
        logit += share * shared.skills[row].ease
        variance += share * share * shared.skills[row].variance
    logit /= spread(variance) ** tuning.alone
    doubts = weights.doubts
    is_admitted = trust.is_admitted(doubts, answer, trust.heeds_items(doubts, tuning), tuning)
    if not is_admitted and trust.is_admitted(doubts, answer, True, tuning):
        _sketch_item(item, answer, logit, tuning)
    trust.weigh_course(doubts, chance(logit, item.guess), answer, tuning)
    if not is_admitted:
        return
    for row in range(WIDTH):
        direction[row] = dot(answer.features, weights.covariance[row])
    width = spread(variance + dot(answer.features, direction))
    gradient, information = _slope(logit, item.guess, answer.correct, width)

    _learn_weights(shared, direction, answer.weights_share, gradient, information)
    for pair, row in enumerate(shared_rows):
        skill, ease_share = shared.skills[row], pairs[pair].ease_share
        _learn_mix(skill, pairs[pair].mix_share, item.key, item_ease)
        _learn_skill(skill, ease_share, share * gradient, share**2 * information, tuning)
    if answer.item_share:
        _learn_item(item, answer.item_share, gradient, information, tuning)
        if not answer.skills and item.listed <= 1:
            item.listed = rows.BARE


@formula
def _learn_weights(
    shared: Shared, direction: Floats, share: float, gradient: float, information: float
) -> None:
    """`direction` is the weights' covariance times the features."""
    weights, tuning = shared.weights, shared.tuning
    for row in range(WIDTH):
        mean = weights.mean[row] + direction[row] * share * gradient
        weights.mean[row] = min(max(mean, tuning.floor[row]), tuning.ceiling[row])
        surer, covariance = direction[row] * share * information, weights.covariance[row]
        for column in range(WIDTH):
            covariance[column] -= surer * direction[column]
        # Beliefs loosen again, so that they can follow drift, but never beyond the prior.
        if covariance[row] < tuning.variance[row]:
            covariance[row] += tuning.weight_drift * tuning.variance[row]


@arithmetic
def _learn_skill(
    skill: Row, share: float, gradient: float, information: float, tuning: Row
) -> None:
    drift = tuning.skill_drift * (skill.variance < tuning.skill_variance)
    skill.ease += share * skill.variance * gradient
    skill.variance += share * (drift - skill.variance**2 * information)
    skill.answers += share


@formula
def _learn_item(item: Row, share: float, gradient: float, information: float, tuning: Row) -> None:
    drift = tuning.item_drift * (item.variance < tuning.item_variance)
    item.ease += share * item.variance * gradient
    item.variance += share * (drift - item.variance**2 * information)
    item.answers += 1


@arithmetic
def _sketch_item(item: Row, answer: Row, logit: float, tuning: Row) -> None:
    """Let a new item's ease follow a doubted answer, and become no surer.

    Without rough eases, a real class could never show that it heeds them.
    """
    if answer.item_share and item.answers < tuning.answers_to_be_sure:
        item.ease += tuning.sketch_rate * _slope(logit, item.guess, answer.correct, 1.0)[0]
        item.answers = max(item.answers, 1)


@arithmetic
def _learn_mix(skill: Row, share: float, key: float, item_ease: float) -> None:
    """Move the ease of the skill's typical item toward this one's, and note the item."""
    skill.item_ease += share * influence.mix_rate(skill) * (item_ease - skill.item_ease)
    for place in range(rows.MOST_VARIETY):
        if skill.item_keys[place] == key or skill.item_keys[place] == 0:
            skill.item_keys[place] = key
            break


# The kernels. What is a `formula` here is compiled without fused multiply-add, and making it
# `arithmetic` would change the last digits of stored numbers.
#
# Their `term_rows` give each question's row of the items, then each pair's row of the skills.


class _Output(NamedTuple):
    """What `follow` writes: evidence, a snapshot of each pair, and one question's features."""

    answers: Rows
    pairs: Rows
    snapshots: Rows
    x: Floats


@formula
def _follow_questions(
    batch: rows.BatchRows, shared: Shared, term_rows: Ints, learns: bool, out: _Output
) -> tuple[int, int]:
    """The steps for each question. Gives how many answers and pairs are evidence."""
    skill_terms, last = term_rows[len(batch.questions) :], 0
    answers = pairs = 0
    for number in range(len(batch.questions)):
        row, item = batch.questions[number], shared.items[term_rows[number]]
        student, first, last = batch.students[row.student_row], last, last + row.skills
        own, terms = batch.pairs[first:last], skill_terms[first:last]
        question = Question(row, student.online, student.influence, item, own, batch.skills, terms)

        estimate = predict(question, shared, out.x)
        if row.counted:
            evidence = _Evidence(out.answers[answers], out.pairs[pairs : pairs + row.skills])
            _give_evidence(question, estimate, out.x, shared, evidence)
            _update_abilities(question, estimate, shared)
            if learns:
                _learn(evidence, item, terms, shared, out.x)
            else:
                answers, pairs = answers + 1, pairs + row.skills
        elif row.tested:
            _update_abilities(question, estimate, shared)
        _read_skills(question, shared, out.x, out.snapshots[first:])
    return answers, pairs


@arithmetic
def _read_skills(question: Question, shared: Shared, x: Floats, snapshots: Rows) -> None:
    """Take a snapshot of each of the question's pairs, and fill in the pair's reading."""
    for number in range(question.row.skills):
        pair, snapshot = question.pairs[number], snapshots[number]
        snapshot.student, snapshot.skill = question.student, skill_of(question, number)
        snapshot.shared_skill = shared.skills[question.shared_rows[number]]
        for column in range(WIDTH):
            snapshot.weights[column] = shared.weights.mean[column]
        rest = 0.0 if question.row.counted else pair.rest
        read_skill(snapshot, pair.trained, rest, shared.tuning, x, pair.reading)
        carry_chance(question.row, pair, question.skill_rows[pair.skill_row])


@compiled
def follow(
    buffers: rows.BatchBuffers, tables: Tables, term_rows: Buffer, learns: bool, snapshots: Buffer
) -> EvidenceBytes | None:
    """Predict each question, take in its answer if it is counted, then read its skills.

    Students' rows change in place, and `snapshots` gets a `SNAPSHOT` of each pair. If it `learns`,
    the shared tables change too, after each answer, and no evidence is left.
    """
    batch, (weights, items, skills, tuning) = rows.open_batch(buffers), tables
    answers = np.empty(len(batch.questions), rows.ANSWER_EVIDENCE)
    pairs = np.empty(len(batch.pairs), rows.PAIR_EVIDENCE)
    answers_kept, pairs_kept = _follow_questions(
        batch,
        Shared(weights[0], items, skills, tuning[0]),
        np.frombuffer(term_rows, np.int64),
        learns,
        _Output(answers, pairs, np.frombuffer(snapshots, rows.SNAPSHOT), np.empty(WIDTH)),
    )
    if not answers_kept:
        return None
    return answers[:answers_kept].view(np.uint8), pairs[:pairs_kept].view(np.uint8)


@compiled
def learn(answers: Rows, pairs: Rows, tables: Tables, term_rows: Ints) -> None:
    """Learn from evidence that `follow` gave, in order."""
    weights, items, skills, tuning = tables
    shared, direction = Shared(weights[0], items, skills, tuning[0]), np.empty(WIDTH)
    shared_rows, last = term_rows[len(answers) :], 0
    for number in range(len(answers)):
        first, last = last, last + int(answers[number].skills)
        evidence, item = _Evidence(answers[number], pairs[first:last]), term_rows[number]
        _learn(evidence, items[item], shared_rows[first:last], shared, direction)


@compiled
def imagine(
    snapshots: Buffer, correct: Bools, trained: Floats, tunings: Rows, readings: Floats
) -> None:
    """Move each snapshot on by an answer to a typical item, and read it again.

    `trained` has a trained model's logits before the answer, and after it.
    """
    taken, tuning, x = np.frombuffer(snapshots, rows.SNAPSHOT), tunings[0], np.empty(WIDTH)
    for row in range(len(taken)):
        snapshot = taken[row]
        student, skill, shared = snapshot.student, snapshot.skill, snapshot.shared_skill
        level = trained[0, row] + snapshot.weights[_CONSTANT] + shared.ease + shared.item_ease
        variance = student.variance + skill.variance + shared.variance + tuning.item_variance
        ability = student.ability + skill.ability
        signal = _signal(level, ability, variance, shared.guess, 1.0 * correct[row], tuning)
        _update_student(student, signal, tuning)
        _update_skill(skill, student, signal, 1.0, tuning)
        read_skill(snapshot, trained[1, row], 0.0, tuning, x, readings[row])
