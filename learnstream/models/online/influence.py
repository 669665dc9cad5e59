"""Limits on one student's influence on the shared parameters, kept in their own state.

- On the weights and on each skill, their answers together move a belief by at most a share of its
  standard deviation, and on an item they count once.
- A belief that has learnt from about a class is *settled*. It is still so uncertain that such a
  share would show in classmates' chances, so it has a tighter limit until it is surer.
- These allowances are renewed when the rest of the course has given several times as many answers.
"""

import math
from typing import Any

import numpy as np

from learnstream.models.arrays import Row
from learnstream.models.compiled import arithmetic, dot
from learnstream.models.online import rows
from learnstream.models.online.features import WIDTH
from learnstream.models.online.predict import Shared


@arithmetic
def renew_allowance(influence: Row, course_answers: float, tuning: Row) -> None:
    """Count one more answer against the student's allowance, after renewing it if that is due."""
    others = course_answers - influence.renewed_at - influence.answers
    is_due = others >= min(tuning.others_for_renewal * influence.answers, tuning.flood)
    if influence.answers == 0 or (influence.answers >= tuning.answers_before_renewal and is_due):
        influence.answers, influence.renewed_at = 0, course_answers
        influence.weights[:] = 0
        influence.seen[:] = 0
    influence.answers += 1


@arithmetic
def share_for_weights(influence: Row, evidence: Row, gradient: float, shared: Shared) -> float:
    """The share of an answer that the weights may learn from. It is charged to the student."""
    covariance, tuning = shared.weights.covariance, shared.tuning
    so_far = together = step = 0.0
    for row in range(WIDTH):
        of_step = dot(evidence.features, covariance[row]) * gradient
        so_far += influence.weights[row] * dot(influence.weights, covariance[row])
        together += influence.weights[row] * of_step
        step += evidence.features[row] * gradient * of_step
    most = _tapered(influence.answers, tuning.full_on_weights)
    reach = tuning.weights_reach
    if influence.renewed_at >= tuning.settled_weights:
        # Deviations shrink as the root of the answers, so this is about the same move at any size.
        reach *= min(math.sqrt(influence.renewed_at / tuning.sure_weights), 1.0)
    share: float = _as_sent(min(_share_within(reach, so_far, together, step), most))
    for row in range(WIDTH):
        influence.weights[row] += share * gradient * evidence.features[row]
    return share


@arithmetic
def shares_for_skill(
    skill: Row, shared_skill: Row, gradient: float, item_ease: float, tuning: Row
) -> tuple[float, float]:
    """The same for a skill's ease, and for the ease of its typical item (its *mix*)."""
    skill.influences += 1
    most = _tapered(skill.influences, tuning.full_on_a_skill)
    logits = tuning.skill_reach * math.sqrt(shared_skill.variance)
    if shared_skill.answers >= tuning.settled_skill:
        logits = min(logits, tuning.settled_skill_move)

    reach, total, step = logits / shared_skill.variance, skill.ease_influence, gradient
    ease_share = _as_sent(min(_share_within(reach, total**2, total * step, step**2), most))
    skill.ease_influence += ease_share * step

    reach, total = logits / 2, skill.mix_influence
    step = mix_rate(shared_skill) * (item_ease - shared_skill.item_ease)
    mix_share = _as_sent(min(_share_within(reach, total**2, total * step, step**2), most))
    skill.mix_influence += mix_share * step
    return ease_share, mix_share


@arithmetic
def renew_skill(skill: Row, influence: Row) -> None:
    """A skill's allowance is renewed with the student's, when it is next answered."""
    if skill.renewed_at != influence.renewed_at:
        skill.ease_influence = skill.mix_influence = skill.influences = 0
        skill.renewed_at = influence.renewed_at


@arithmetic
def share_for_item(influence: Row, item: Row, key: int, tuning: Row) -> float:
    """The same for an item. Only a student's first answer to it counts, and none in a flood."""
    byte, bit = key % rows.SEEN_BITS // 8, 1 << key % 8
    if not key or influence.seen[byte] & bit or influence.answers > tuning.flood:
        return 0.0
    influence.seen[byte] |= bit
    if item.answers < tuning.settled_item:
        return 1.0
    return float(min(tuning.settled_item_move / item.variance, 1.0))


@arithmetic
def mix_rate(shared_skill: Row) -> float:
    """How much of one answer's item goes into the ease of the skill's typical item."""
    return float(1 / min(10 + shared_skill.answers / 2, 1000))


@arithmetic
def _tapered(answers: float, in_full: float) -> float:
    """The most that an answer counts for. Any number of them add up to twice `in_full`."""
    return min((in_full / answers) ** 2, 1.0)


@arithmetic
def _share_within(reach: float, so_far: float, together: float, step: float) -> float:
    """The largest multiple of a step that leaves a total within `reach`, or no further out.

    The last three are inner products: of the total with itself, with the step, and of the step.
    """
    room = max(reach**2 - so_far, 0.0)
    return (math.sqrt(together**2 + step * room) - together) / step if step > 0 else 1.0


@arithmetic
def _as_sent(share: float) -> Any:
    """Evidence holds float32, and a student is charged exactly what the learner is given."""
    return np.float32(share)
