"""Running sums of a student's answers, weighed by how hard each question was, as features.

A right answer earns *credit*, the chance that an average student would have missed the question;
a wrong one earns *blame*, the chance that they would have got it. Every sum fades at its own rate
with each later answer, so a state has a fixed size and still tells recent from long ago.
"""

from dataclasses import dataclass

import numpy as np

from learnstream.engine.arrays import Bools, Floats, Ints, sigmoid
from learnstream.engine.skills.model import Knowledge, Questions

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

_STUDENT_ADDED, _STUDENT_KEPT = map(np.array, zip(*STUDENT_SUMS, strict=True))
_SKILL_ADDED, _SKILL_KEPT = map(np.array, zip(*SKILL_SUMS, strict=True))
_KNOT_NUMBERS = np.arange(len(TIME_KNOTS), dtype=np.float64)
_SMOOTHING = 0.5
_AVERAGE_ANSWERS = 2
# Indexed by the outcome: the increments at an expected chance of 0, and their change up to 1.
_ADDED = np.array([[1.0, 0, 0, 0, 1, 0], [1, 1, 0, 1, 0, 0]])
_ADDED_PER_CHANCE = np.array([[0.0, 0, 1, 0, 0, 0], [0, -1, 0, 0, 0, 0]])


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
        skill_ease = questions.mean(self.skill_ease[questions.skills])
        terms = self.item_terms[questions.items]
        return sigmoid((self.ease + skill_ease + terms[:, ITEM_EASE]) * terms[:, ITEM_SURENESS])


def added(
    knowledge: Knowledge, questions: Questions, correct: Bools, expected: Floats
) -> Knowledge:
    """The sums after each answer."""
    outcome = correct.astype(np.intp)
    amounts = _ADDED[outcome] + _ADDED_PER_CHANCE[outcome] * expected[:, None]
    students = knowledge.students * _STUDENT_KEPT + amounts[:, _STUDENT_ADDED]
    amounts[:, PLACE] = students[:, 0]
    skills = knowledge.skills * _SKILL_KEPT + amounts[questions.owners[:, None], _SKILL_ADDED]
    return Knowledge(students.astype(np.float32), skills)


def shortfall(skills: Floats) -> Floats:
    """For each pair, how far its share right has lately been below an average student's."""
    attempts, credit, blame = skills[:, 0], skills[:, 1], skills[:, 2]
    kept = _SKILL_KEPT[1]
    remembered = (1 - kept**attempts) * (1 / (1 - kept))
    below: Floats = (blame - credit) / (remembered + _AVERAGE_ANSWERS)
    return below


def log_sums(sums: Floats) -> Floats:
    logs: Floats = np.log1p(sums * (1 / _SMOOTHING))
    return logs


def time_shares(seconds: Floats) -> Floats:
    """Each time shared between its two nearest knots; all zero where it is unknown."""
    place = np.interp(np.log1p(seconds), TIME_KNOTS, _KNOT_NUMBERS)
    shares: Floats = np.fmax(1 - abs(place[:, None] - _KNOT_NUMBERS), 0)
    return shares
