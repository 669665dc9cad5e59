"""Running sums of a student's answers, weighed by how hard each question was, as features.

A right answer earns *credit*, the chance that an average student would have missed the question;
a wrong one earns *blame*, the chance that they would have got it. Every sum fades at its own rate
with each later answer, so a state has a fixed size and still tells recent from long ago.
"""

import math
from dataclasses import dataclass

import numpy as np

from learnstream.models.arrays import Floats, Ints, sigmoid
from learnstream.models.compiled import arithmetic, in_place
from learnstream.models.skills.model import Knowledge, Questions, end_of_pairs
from learnstream.models.skills.trace import Answers, Columns, Trace

ONE, CREDIT, BLAME, RIGHT, WRONG, PLACE = range(6)
"""What an answer can add to a sum. `PLACE` is its number among the student's answers."""

STUDENT_SUMS = [(ONE, 1.0)] + [
    (added, kept) for kept in (1.0, 0.97, 0.85, 0.5) for added in (CREDIT, BLAME)
]
SKILL_SUMS = [(ONE, 1.0), (CREDIT, 0.95), (BLAME, 0.95), (RIGHT, 0.8), (WRONG, 0.8), (PLACE, 0.0)]
"""(what is added, the share of the sum that is kept) for each column of a state."""

ITEM_EASE, ITEM_FAMILIARITY, ITEM_UNSEEN, ITEM_SURENESS = range(4)
"""An item's terms. Familiarity runs from 0 to 1, and unseen is 0 or 1. Sureness, at most 1, scales
the logit: the less is known of an item's ease, the nearer to a half is the chance on it."""
TIME_KNOTS = np.log1p([0, 3, 8, 20, 60, 200, 1800, 24 * 3600, 30 * 24 * 3600])
KNOTS = len(TIME_KNOTS)

_STUDENT_ADDED, _STUDENT_KEPT = map(np.array, zip(*STUDENT_SUMS, strict=True))
_SKILL_ADDED, _SKILL_KEPT = map(np.array, zip(*SKILL_SUMS, strict=True))
_SMOOTHING = 0.5
_AVERAGE_ANSWERS = 2


@dataclass(frozen=True, eq=False)
class Difficulty:
    """How an average student does on each skill and item, in logits."""

    skill_ease: Floats
    item_terms: Floats
    ease: float

    def start(self, students: int, skills: Ints) -> Knowledge:
        return Knowledge(
            np.zeros((students, len(STUDENT_SUMS)), np.float32),
            np.zeros((len(skills), len(SKILL_SUMS))),
        )

    def expected(self, questions: Questions) -> Floats:
        """An average student's chance on each question."""
        expected = np.empty(len(questions.items))
        _expect(questions, self.skill_ease, self.item_terms, float(self.ease), expected)
        return expected


@in_place
def _expect(
    questions: Questions, skill_ease: Floats, item_terms: Floats, ease: float, expected: Floats
) -> None:
    last = 0
    for question, item in enumerate(questions.items):
        first, last = last, end_of_pairs(questions.owners, question, last)
        level = ease + item_terms[item, ITEM_EASE]
        for pair in range(first, last):
            level += skill_ease[questions.skills[pair]] / (last - first)
        expected[question] = sigmoid(level * item_terms[item, ITEM_SURENESS])


@in_place
def add_answers(
    running: Knowledge, answers: Answers, traced: Trace, at: Columns, expected: Floats
) -> None:
    """`Follower.follow` for the sums."""
    before, after = traced
    last = 0
    for answer, student in enumerate(answers.students):
        first, last = last, end_of_pairs(answers.questions.owners, answer, last)
        right, counted = 1.0 * answers.correct[answer], answers.counted[answer]
        credit, blame = right * (1 - expected[answer]), (1 - right) * expected[answer]
        amounts = 1.0, credit, blame, right, 1 - right, running.students[student, at.students] + 1.0
        for own, added in enumerate(_STUDENT_ADDED):
            column = at.students + own
            total = before.students[answer, column] = running.students[student, column]
            total = total * _STUDENT_KEPT[own] + amounts[added] if counted else total
            after.students[answer, column] = running.students[student, column] = total
        for pair in range(first, last):
            for own, added in enumerate(_SKILL_ADDED):
                slot, column = answers.slots[pair], at.skills + own
                total = before.skills[pair, column] = running.skills[slot, column]
                total = total * _SKILL_KEPT[own] + amounts[added] if counted else total
                after.skills[pair, column] = running.skills[slot, column] = total


@arithmetic
def shortfall(attempts: float, credit: float, blame: float) -> float:
    """How far a pair's share right has lately been below an average student's."""
    kept = _SKILL_KEPT[1]
    remembered: float = (1 - kept**attempts) / (1 - kept)
    return (blame - credit) / (remembered + _AVERAGE_ANSWERS)


@arithmetic
def log_sum(total: float, most: float) -> float:
    """A sum as a feature, which stops at `most`."""
    return math.log(1 + (total if total < most else most) / _SMOOTHING)


@arithmetic
def share_time(seconds: float, row: Floats) -> None:
    """Share a time between its two nearest knots, in the last columns of a row of zeros.

    An unknown time leaves them zero.
    """
    time = math.log1p(seconds)
    if time >= TIME_KNOTS[-1]:
        row[-1] = 1
    for knot in range(-KNOTS, -1):
        if TIME_KNOTS[knot] <= time < TIME_KNOTS[knot + 1]:
            onward = (time - TIME_KNOTS[knot]) / (TIME_KNOTS[knot + 1] - TIME_KNOTS[knot])
            row[knot], row[knot + 1] = 1 - onward, onward
