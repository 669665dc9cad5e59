"""How far one student may move the shared parameters, worked out from their own state alone.

- On the weights and on each skill, their answers together move a belief by at most a share of its
  standard deviation.
- On an item they count once, and they can name only so many items, until the rest of the course
  has given several times as many answers as they have.
- A student whose answers say nothing about items, being all alike or going against their eases,
  stops counting on items, and their largest pulls are taken back.
"""

import math

from learnstream.engine.compiled import formula
from learnstream.engine.learning import rows
from learnstream.engine.learning.gaussian import chance, weighed
from learnstream.engine.learning.rows import Row, Rows

_DOUBT_TO_DISTRUST, _MOST_DOUBT = 5.0, 12.0
_MOST_WRONG_IN_A_ROW, _MOST_RIGHT_IN_A_ROW = 25, 80
_REACH_WHEN_DISTRUSTED = 0.3
_ANSWERS_BEFORE_RENEWAL, _OTHERS_FOR_RENEWAL = 128, 4


@formula
def _is_trusted(pull: Row) -> bool:
    is_varied = -_MOST_WRONG_IN_A_ROW < pull.run < _MOST_RIGHT_IN_A_ROW
    return bool(is_varied and pull.doubt < _DOUBT_TO_DISTRUST)


@formula
def _share_within(reach: float, so_far: float, together: float, step: float) -> float:
    """The largest share of a step that leaves a total within `reach`, or no further out than it is.

    The last three are inner products: of the total with itself, with the step, and of the step.
    """
    room = max(reach**2 - so_far, 0.0)
    return min((math.sqrt(together**2 + step * room) - together) / step, 1.0) if step > 0 else 1.0


@formula
def mix_rate(skill: Row) -> float:
    """How much of one answer's item goes into the ease of the skill's typical item."""
    return float(1 / min(10 + skill.answers / 2, 1000))


@formula
def pull_on_weights(told: Row, pull: Row, gradient: float, weights: Row, tuning: Row) -> None:
    """Set the share of this answer that the weights may learn from."""
    others = weights.answers - pull.renewed_at - pull.answers
    due = pull.answers >= _ANSWERS_BEFORE_RENEWAL and others >= _OTHERS_FOR_RENEWAL * pull.answers
    if due or pull.answers == 0:
        pull.answers, pull.renewed_at = 0, weights.answers
        pull.weights[:] = 0
        pull.seen[:] = 0
    pull.answers += 1
    so_far = together = step = 0.0
    for row in range(rows.WIDTH):
        of_total = weighed(pull.weights, weights.covariance[row])
        of_step = weighed(told.features, weights.covariance[row])
        so_far += pull.weights[row] * of_total
        together += pull.weights[row] * of_step * gradient
        step += told.features[row] * of_step * gradient**2
    reach = tuning.weights_reach * (1 if _is_trusted(pull) else _REACH_WHEN_DISTRUSTED)
    told.weights_pull = _share_within(reach, so_far, together, step)
    for row in range(rows.WIDTH):
        pull.weights[row] += told.weights_pull * gradient * told.features[row]


@formula
def pull_on_skill(
    told: Row, pull: Row, slot: Row, skill: Row, gradient: float, item_ease: float, tuning: Row
) -> None:
    """Set the shares of this answer that the skill's ease and its mix of items may learn from."""
    reach = tuning.skill_reach * (1 if _is_trusted(pull) else _REACH_WHEN_DISTRUSTED)
    if slot.renewed_at != pull.renewed_at:
        slot.ease_pull = slot.mix_pull = 0
        slot.renewed_at = pull.renewed_at
    total, deviation = slot.ease_pull, math.sqrt(skill.variance)
    told.ease_pull = _share_within(reach / deviation, total**2, total * gradient, gradient**2)
    slot.ease_pull += told.ease_pull * gradient
    total, shift = slot.mix_pull, mix_rate(skill) * (item_ease - skill.item_ease)
    told.mix_pull = _share_within(reach * deviation / 2, total**2, total * shift, shift**2)
    slot.mix_pull += told.mix_pull * shift


@formula
def pull_on_item(
    told: Row, pull: Row, key: int, gradient: float, served: float, item: Row, undone: Rows
) -> int:
    """Set whether the item may learn from this answer. Gives how many pulls went into `undone`."""
    byte, bit = key % rows.SEEN_BITS // 8, 1 << key % 8
    told.item_pull = key > 0 and _is_trusted(pull) and not pull.seen[byte] & bit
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
    if not _is_trusted(pull):
        for place in range(rows.UNDOABLE):
            if pull.gradients[place]:
                undone[count].key, undone[count].gradient = pull.keys[place], pull.gradients[place]
                undone[count].row = pull.gradients[place] = 0
                count += 1
    return count
