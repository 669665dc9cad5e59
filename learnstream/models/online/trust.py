"""Which answers the shared parameters learn from: not those of test accounts.

A *doubt* is the odds that some answers came from a kind of test account, and not from the model:
a running likelihood ratio, kept within bounds so that it can change its mind (Page, 1954). Each
student has doubts about their own answers. A few answers prove nothing, so the course has doubts
too, about its latest answers taken together.

Only earlier answers decide whether one is admitted. So what is admitted is not selected for being
right or wrong, and nothing needs to be taken back.
"""

import math

from learnstream.models.arrays import Row
from learnstream.models.compiled import arithmetic

RATES = (0.0, 0.25, 0.5, 1.0)
"""A test account is right at one of these rates, whatever it is asked. Each has its doubt."""
_MIXED, _HEEDLESS = len(RATES), len(RATES) + 1
COURSE_DOUBTS = len(RATES) + 2
"""A course also has doubts that several kinds are mixed, and that items make no difference."""


@arithmetic
def weigh_student(
    influence: Row, student: Row, ease: float, chance: float, answer: Row, tuning: Row
) -> None:
    """Put the student's doubts in the answer's evidence, and then add the answer to them.

    `ease` is its item's, and `chance` the model's.
    """
    for kind, rate in enumerate(RATES):
        doubt = answer.doubts[kind] = influence.doubts[kind] if student.answers else 1.0
        doubt *= _ratio(rate, chance, answer.correct)
        influence.doubts[kind] = min(max(doubt, tuning.least_doubt), tuning.most_doubt)

    # Of a right and a wrong answer in a row, a real student's right one is more often to the easier
    # item, however weak the student is. A test account's is as often to the harder.
    answer.heedless = 1.0 if student.answers else tuning.heedless_newcomer
    if student.answers and (student.streak > 0) != (answer.correct > 0):
        easier_by = (ease - influence.last_ease) * (1 if answer.correct else -1)
        answer.heedless = (1 + math.exp(-easier_by * tuning.heed)) / 2
    influence.last_ease = ease


@arithmetic
def heeds_items(course: Row, tuning: Row) -> bool:
    """Whether the course's latest answers were clearly better on the easier items."""
    return bool(course[_HEEDLESS] * tuning.doubt_to_distrust < 1)


@arithmetic
def is_admitted(course: Row, answer: Row, heeds: bool, tuning: Row) -> bool:
    """Whether to learn from an answer, given the course's doubts and its student's.

    A weak class is right as seldom as guessers are, but is cleared of that if it `heeds` the items.
    """
    for kind, rate in enumerate(RATES):
        pooled = max(course[kind], course[_MIXED])
        if heeds:
            pooled = 0.0 if 0 < rate < 1 else course[kind]
        if answer.doubts[kind] * max(pooled / tuning.usual_doubt, 1) >= tuning.doubt_to_distrust:
            return False
    return True


@arithmetic
def weigh_course(course: Row, chance: float, answer: Row, tuning: Row) -> None:
    """Add an answer to the course's doubts, unless its student is distrusted anyway.

    Otherwise the guessers who finish a lesson last would cast doubt on the next class.
    """
    right = total = 0.0
    for kind, rate in enumerate(RATES):
        if answer.doubts[kind] >= tuning.doubt_to_distrust:
            return
        right, total = right + rate * answer.doubts[kind], total + answer.doubts[kind]
    for kind in range(_MIXED + 1):
        rate = right / total if kind == _MIXED else RATES[kind]
        doubt = course[kind] * _ratio(rate, chance, answer.correct)
        course[kind] = min(max(doubt, 1.0), tuning.most_doubt)
    doubt = course[_HEEDLESS] * answer.heedless
    course[_HEEDLESS] = min(max(doubt, tuning.least_heedless), tuning.doubt_to_distrust)


@arithmetic
def _ratio(rate: float, chance: float, correct: float) -> float:
    return rate / chance if correct else (1 - rate) / (1 - chance)
