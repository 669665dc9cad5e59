"""How far one student may move the shared parameters, worked out from their own state alone.

- On the weights and on each skill, their answers together move a belief by at most a share of its
  standard deviation, and on an item they count once.
- These allowances are renewed when the rest of the course has given several times as many answers.
- A student whose answers are all alike, go against the items' eases, or flood the course is
  distrusted. They stop counting, and what they did is taken back as far as their state recalls it.
"""

import math

from learnstream.models.compiled import arithmetic, dot
from learnstream.models.online import rows
from learnstream.models.online.gaussian import chance
from learnstream.models.online.rows import Row, Rows

_DOUBT_TO_DISTRUST, _MOST_DOUBT = 5.0, 12.0
_MOST_WRONG_IN_A_ROW, _MOST_RIGHT_IN_A_ROW = 20, 60
_FLOOD = 2000
_FULL_ON_WEIGHTS, _FULL_ON_A_SKILL = 150, 20
_ANSWERS_BEFORE_RENEWAL, _OTHERS_FOR_RENEWAL = 128, 4


@arithmetic
def _is_trusted(pull: Row) -> bool:
    is_varied = -_MOST_WRONG_IN_A_ROW < pull.run < _MOST_RIGHT_IN_A_ROW
    return bool(is_varied and pull.doubt < _DOUBT_TO_DISTRUST and pull.answers <= _FLOOD)


@arithmetic
def _tapered(answers: float, in_full: int) -> float:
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
def mix_rate(skill: Row) -> float:
    """How much of one answer's item goes into the ease of the skill's typical item."""
    return float(1 / min(10 + skill.answers / 2, 1000))


@arithmetic
def pull_on_weights(told: Row, pull: Row, gradient: float, weights: Row, tuning: Row) -> None:
    """Set the share of this answer that the weights may learn from. It is the first of the three.

    For a distrusted student, the evidence becomes a withdrawal of all that they did before.
    """
    others = weights.answers - pull.renewed_at - pull.answers
    is_due = others >= min(_OTHERS_FOR_RENEWAL * pull.answers, _FLOOD)
    if pull.answers == 0 or (pull.answers >= _ANSWERS_BEFORE_RENEWAL and is_due):
        pull.answers, pull.renewed_at = 0, weights.answers
        pull.weights[:] = 0
        pull.seen[:] = 0
    pull.answers += 1
    told.withdraws, told.weights_pull = not _is_trusted(pull), 0
    if told.withdraws:
        for row in range(rows.WIDTH):
            told.features[row], pull.weights[row] = pull.weights[row], 0
        return
    so_far = together = step = 0.0
    for row in range(rows.WIDTH):
        of_step = dot(told.features, weights.covariance[row]) * gradient
        so_far += pull.weights[row] * dot(pull.weights, weights.covariance[row])
        together += pull.weights[row] * of_step
        step += told.features[row] * gradient * of_step
    most = _tapered(pull.answers, _FULL_ON_WEIGHTS)
    told.weights_pull = min(_share_within(tuning.weights_reach, so_far, together, step), most)
    for row in range(rows.WIDTH):
        pull.weights[row] += told.weights_pull * gradient * told.features[row]


@arithmetic
def pull_on_skill(
    told: Row, pull: Row, slot: Row, skill: Row, gradient: float, item_ease: float, tuning: Row
) -> None:
    """Set the shares of this answer that the skill's ease and its mix of items may learn from."""
    if slot.renewed_at != pull.renewed_at:
        slot.ease_pull = slot.mix_pull = slot.pulls = 0
        slot.renewed_at = pull.renewed_at
    if not _is_trusted(pull):
        told.ease_pull, told.mix_pull = slot.ease_pull, slot.mix_pull
        slot.ease_pull = slot.mix_pull = 0
        return
    slot.pulls += 1
    most, deviation = _tapered(slot.pulls, _FULL_ON_A_SKILL), math.sqrt(skill.variance)
    reach, total, step = tuning.skill_reach / deviation, slot.ease_pull, gradient
    told.ease_pull = min(_share_within(reach, total**2, total * step, step**2), most)
    slot.ease_pull += told.ease_pull * step
    reach, total = tuning.skill_reach * deviation / 2, slot.mix_pull
    step = mix_rate(skill) * (item_ease - skill.item_ease)
    told.mix_pull = min(_share_within(reach, total**2, total * step, step**2), most)
    slot.mix_pull += told.mix_pull * step


@arithmetic
def pull_on_item(
    told: Row, pull: Row, key: int, gradient: float, served: float, item: Row, undone: Rows
) -> int:
    """Set whether the item may learn from this answer. Gives how many pulls went into `undone`."""
    byte, bit = key % rows.SEEN_BITS // 8, 1 << key % 8
    told.item_pull = key > 0 and not told.withdraws and not pull.seen[byte] & bit
    if told.item_pull:
        pull.seen[byte] |= bit
        least = 0
        for place in range(rows.UNDOABLE):
            if abs(pull.gradients[place]) < abs(pull.gradients[least]):
                least = place
        if abs(gradient) > abs(pull.gradients[least]):
            pull.gradients[least], pull.keys[least] = gradient, key

    # Page's cumulative sum, of how much better the answers fit if the items' eases are ignored.
    heeding, ignoring = chance(served, item.guess), chance(served - item.ease, item.guess)
    odds = ignoring / heeding if told.correct else (1 - ignoring) / (1 - heeding)
    pull.doubt = min(max(pull.doubt + math.log(odds), 0), _MOST_DOUBT)
    pull.run = max(pull.run, 0) + 1 if told.correct else min(pull.run, 0) - 1
    count = 0
    for place in range(rows.UNDOABLE if told.withdraws else 0):
        if pull.gradients[place]:
            undone[count].key, undone[count].gradient = pull.keys[place], pull.gradients[place]
            undone[count].row = pull.gradients[place] = 0
            count += 1
    return count
