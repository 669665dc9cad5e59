"""What is believed of each column of `LogisticTracer.features` before any data."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from learnstream.models.skills.evidence import (
    BLAME,
    CREDIT,
    RIGHT,
    SKILL_SUMS,
    STUDENT_SUMS,
    TIME_KNOTS,
    WRONG,
)


class Group(IntEnum):
    """A kind of column. Each skill has a factor for the joint effect of each kind."""

    STUDENT = 0
    STUDENT_LATELY = 1
    SKILL = 2
    ITEM = 3
    TIME = 4
    PRACTICE = 5


class Column(NamedTuple):
    """The prior of one column's weight. One with a `sign` cannot take the other sign."""

    group: Group
    usual: float = 0.0
    sign: int = 0
    firmness: float = 1.0
    """Times the usual penalty for leaving `usual`."""

    @property
    def floor(self) -> float:
        return 0.0 if self.sign else -np.inf


_SIGNS = {CREDIT: 1, RIGHT: 1, BLAME: -1, WRONG: -1}
_USUAL_EVIDENCE = 0.15
_LATELY = 0.9
_A_BREAK = np.log1p(3600)
_FIRM, _LOOSE = 5.0, 0.1


def columns(*, particular: bool, timed: bool) -> list[Column]:
    """The question's columns, then the pair's."""
    plain, item, time = Column(Group.PRACTICE), Column(Group.ITEM), Column(Group.TIME)
    of_student = [
        _of_sum(Group.STUDENT if kept > _LATELY else Group.STUDENT_LATELY, added)
        for added, kept in STUDENT_SUMS
    ]
    of_questions = [plain, *of_student]
    of_pairs = [plain, *(_of_sum(Group.SKILL, added) for added, _ in SKILL_SUMS[:-1])]
    if particular:
        # A long pause comes before only the first answer of a sitting. What that one answer shows
        # is mostly warming up, which must not be taken for what all of the sitting's skills lost.
        # That loss belongs to their long rests, which are few and have large effects.
        pauses, rests = (
            [time._replace(firmness=long) if knot > _A_BREAK else time for knot in TIME_KNOTS]
            * timed
            for long in (_FIRM, _LOOSE)
        )
        of_questions += [Column(Group.ITEM, 1.0, 1), item, item, plain, plain, *pauses]
        of_pairs += [plain, *(column._replace(usual=0.0) for column in of_pairs[-2:]), *rests]
    return of_questions + of_pairs


def _of_sum(group: Group, added: int) -> Column:
    return Column(group, _USUAL_EVIDENCE, _SIGNS[added]) if added in _SIGNS else Column(group)
