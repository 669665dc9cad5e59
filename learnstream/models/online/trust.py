"""Which answers the shared parameters learn from: not those of test accounts.

A *blind* account is right at a fixed rate, whatever it is asked. A *doubt* is a cumulative sum
(Page, 1954) of how much better such a rate fits some answers than the model did, in log odds.
A student has doubts about their own answers. A few answers prove nothing, so a course has doubts
too, about its newcomers' first answers taken together.

An answer is admitted while the two add up to little. Only earlier answers decide that, so what is
admitted is not selected for being right or wrong, and nothing needs to be taken back.
"""

import math

from learnstream.models.arrays import Row
from learnstream.models.compiled import arithmetic
from learnstream.models.online.rows import BLIND_RATES

_KINDS = len(BLIND_RATES)


@arithmetic
def weigh_student(doubts: Row, chance: float, answer: Row, tuning: Row) -> None:
    """Note the student's doubts on the answer's evidence, and then add the answer to them."""
    answer.doubt = _largest(doubts)
    if answer.is_newcomer:
        right = total = 0.0
        for kind in range(_KINDS):
            odds = math.exp(doubts[kind])
            right, total = right + odds * BLIND_RATES[kind], total + odds
        answer.blind_chance = right / total
    else:
        answer.blind_chance = 0
    for kind in range(_KINDS):
        doubt = doubts[kind] + _log_ratio(BLIND_RATES[kind], chance, answer.correct)
        doubts[kind] = min(max(doubt, tuning.least_doubt), tuning.most_doubt)


@arithmetic
def admit(doubts: Row, chance: float, answer: Row, tuning: Row) -> bool:
    """Whether to learn from the answer. A newcomer's is then added to the course's `doubts`.

    The last of those is that each newcomer is blind at a rate of their own.
    """
    is_admitted = answer.doubt + _largest(doubts) < tuning.doubt_to_distrust
    for kind in range(_KINDS + 1 if answer.is_newcomer else 0):
        rate = BLIND_RATES[kind] if kind < _KINDS else answer.blind_chance
        doubt = doubts[kind] + _log_ratio(rate, chance, answer.correct)
        doubts[kind] = min(max(doubt, 0.0), tuning.most_doubt)
    return bool(is_admitted)


@arithmetic
def _log_ratio(rate: float, chance: float, correct: float) -> float:
    ratio = rate / chance if correct else (1 - rate) / (1 - chance)
    return math.log(ratio) if ratio > 0 else -math.inf


@arithmetic
def _largest(doubts: Row) -> float:
    largest = -math.inf
    for kind in range(len(doubts)):
        largest = max(largest, doubts[kind])
    return largest
