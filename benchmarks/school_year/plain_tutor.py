"""The tutor to beat, which has no model of the child."""

from collections import Counter
from random import Random

from benchmarks.school_year.school import QUESTIONS_A_SITTING, Child

_STREAK = 5
_MOST_A_DAY = 10


class PlainTutor:
    """Asks due reviews, and then skills in order until five in a row are right.

    After ten questions on a skill in a day it moves to another open one. A good review doubles the
    rest, and a failed one is due again the next day.
    """

    def __init__(self, child: Child) -> None:
        self._child, self._random = child, Random(child.name)
        self._streak: Counter[str] = Counter()
        self._rest: dict[str, int] = {}
        self._due: dict[str, int] = {}

    def sitting(self, day: int) -> None:
        child, due = self._child, self._due
        today: Counter[str] = Counter()
        for _ in range(QUESTIONS_A_SITTING):
            reviews = sorted((skill for skill in due if due[skill] <= day), key=due.__getitem__)
            choices = reviews or [
                skill
                for skill, needs in child.course.requires.items()
                if skill not in due and all(one in due for one in needs)
            ]
            if not choices:
                return
            skill = min(choices, key=lambda one: today[one] // _MOST_A_DAY)
            today[skill] += 1
            correct = child.answer(self._random.choice(child.course.items_of[skill]))
            self._streak[skill] = self._streak[skill] + 1 if correct else 0
            if reviews or self._streak[skill] == _STREAK:
                self._rest[skill] = 2 * self._rest[skill] if reviews and correct else 1
                due[skill] = day + self._rest[skill]
