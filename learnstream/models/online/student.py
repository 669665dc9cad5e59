"""A student's own terms in the online model: how answers move them, and the features they give.

Abilities follow a Kalman filter of their own, which takes the shared eases as given and ignores the
shared weights. A feature therefore means the same whatever those weights have become.
"""

import math

from learnstream.models.arrays import Floats
from learnstream.models.compiled import arithmetic
from learnstream.models.online import rows
from learnstream.models.online.rows import Row
from learnstream.models.skills.bkt import unmastered_after

DAY = 24 * 3600.0

_MINUTE, _HOUR = 60.0, 3600.0
_MOST_FADING = 4.0
_SPACING_GAIN = 1.5


@arithmetic
def fading(rest: float, lasts: float) -> float:
    """How far a skill has faded after `rest` seconds: a power law that begins after an hour."""
    return min(math.log1p((rest - _HOUR) / lasts), _MOST_FADING) if rest > _HOUR else 0.0


def rest_until(faded: float, lasts: float) -> float:
    """The inverse of `fading`."""
    return _HOUR + lasts * math.expm1(faded)


@arithmetic
def fading_rate(slot: Row, weights: Floats) -> float:
    """The logits that the skill loses for each unit of `fading`."""
    return float(weights[rows.FADING] + weights[rows.FADING_STRENGTH] * _strength(slot))


@arithmetic
def _strength(slot: Row) -> float:
    return float(slot.credit / (slot.credit + slot.blame + 0.5))


@arithmetic
def _saturated(count: float, half: float) -> float:
    """A count on a scale from -1 to 1, so that no amount of practice outweighs all else."""
    return (count - half) / (count + half)


@arithmetic
def practice_to_come(slot: Row, weights: Floats, tuning: Row) -> float:
    """The logits that a skill gains from being practised, by the last of the next five answers."""
    now = _saturated(slot.answers, tuning.half_practice)
    return float(
        weights[rows.PRACTICE] * (_saturated(slot.answers + 4, tuning.half_practice) - now)
    )


@arithmetic
def describe_student(x: Floats, student: Row, trained: float) -> None:
    """Start a row of features with those that no skill or item bears on."""
    x[:] = 0
    x[rows.CONSTANT], x[rows.TRAINED] = 1, trained
    x[rows.ABILITY], x[rows.ANSWERS] = student.ability, _saturated(student.answers, 50)
    x[rows.STREAK] = student.streak / (student.streak + 5)
    x[rows.LAST_FEW], x[rows.LATELY] = student.last_few, student.lately


@arithmetic
def describe_skill(
    x: Floats, student: Row, slot: Row, rest: float, share: float, tuning: Row
) -> None:
    """Add one skill's `share` of the features, `rest` seconds after it was last practised."""
    if slot.answers == 0:
        x[rows.UNPRACTISED] += share
        return
    x[rows.SKILL_ABILITY] += share * slot.ability
    x[rows.SKILL_LAST_FEW] += share * slot.last_few
    since = abs(student.answers - slot.place)
    x[rows.JUST_ANSWERED] += share * slot.last / math.sqrt(1 + since)
    x[rows.LEFT_ASIDE] += share * since / (since + tuning.half_aside)
    x[rows.SKILL_STREAK] += share * slot.streak / (slot.streak + 3)
    x[rows.CREDIT] += share * _saturated(slot.credit, tuning.half_credit)
    x[rows.BLAME] += share * _saturated(slot.blame, tuning.half_credit)
    x[rows.PRACTICE] += share * _saturated(slot.answers, tuning.half_practice)
    x[rows.NOT_REGAINED] -= share * slot.lost
    if rest > _MINUTE:
        faded = fading(rest, slot.lasts)
        x[rows.FADING_SOON] -= share * math.log(min(rest, _HOUR) / _MINUTE) / 4
        x[rows.FADING] -= share * faded
        x[rows.FADING_STRENGTH] -= share * faded * _strength(slot)


@arithmetic
def move_student(
    student: Row, surprise: float, gradient: float, information: float, tuning: Row
) -> None:
    """Take in an answer. `surprise` is its outcome less an average student's chance."""
    student.ability += student.variance * gradient
    student.variance += tuning.student_drift - student.variance**2 * information
    student.last_few += tuning.last_few * (surprise - student.last_few)
    student.lately += tuning.lately * (surprise - student.lately)
    student.streak = (student.streak + 1) * (surprise > 0)
    student.answers += 1


@arithmetic
def move_slot(
    slot: Row, student: Row, surprise: float, gradient: float, information: float, tuning: Row
) -> None:
    """The same for one of the answer's skills, after `move_student`."""
    slot.ability += slot.variance * gradient
    slot.variance += tuning.slot_drift - slot.variance**2 * information
    slot.last_few += tuning.skill_last_few * (surprise - slot.last_few)
    slot.last, slot.place = surprise, student.answers
    slot.credit = tuning.kept_credit * slot.credit + max(surprise, 0)
    slot.blame = tuning.kept_credit * slot.blame + max(-surprise, 0)
    slot.lost *= tuning.kept_fading
    slot.streak = (slot.streak + 1) * (surprise > 0)
    slot.answers += 1
    slot.unmastered = unmastered_after(
        slot.unmastered, surprise > 0, tuning.learn, tuning.guess, tuning.slip, 0.0
    )


@arithmetic
def end_rest(slot: Row, rest: float, correct: float, tuning: Row) -> None:
    """What has faded must be regained. A right answer after a rest makes the skill last longer."""
    if slot.answers and rest > _HOUR:
        faded = fading(rest, slot.lasts)
        slot.lost = min(slot.lost + faded, _MOST_FADING)
        slot.variance += max(tuning.slot_variance - slot.variance, 0) * min(faded / 2, 1)
        slot.lasts = slot.lasts + _SPACING_GAIN * rest if correct else max(slot.lasts / 2, DAY)
