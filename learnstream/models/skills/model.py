"""The interface that every skill model shares, so that any policy works with any of them.

Everything is batched. A *question* is one item put to one student; a *pair* is one of its skills.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from learnstream.models.arrays import Bools, Floats, Ints
from learnstream.models.compiled import arithmetic
from learnstream.models.vocabulary import UNKNOWN


class Questions(NamedTuple):
    """Items and skills are vocabulary rows. Times are seconds, and NaN where unknown."""

    items: Ints
    pause: Floats
    """For each question, the time since the student's previous answer."""
    owners: Ints
    """For each pair, its question; ascending. A question may have no pair."""
    skills: Ints
    rest: Floats
    """For each pair, the time since the student's previous answer on that skill."""
    particular: bool = True
    """False for `typical` questions, which differ from real ones whose item or time is unknown."""

    @classmethod
    def typical(cls, skills: Ints) -> Self:
        """One question on each skill, with no particular item and no particular time."""
        no_time = np.full(len(skills), np.nan)
        items, owners = np.full(len(skills), UNKNOWN), np.arange(len(skills))
        return cls(items, no_time, owners, skills, no_time, particular=False)

    def total(self, per_pair: Floats) -> Floats:
        """For each question, the sum over its pairs."""
        return np.bincount(self.owners, per_pair, len(self.items)).astype(np.float64, copy=False)

    def mean(self, per_pair: Floats) -> Floats:
        """For each question, the mean over its pairs, or 0 if it has none. Pairs may be rows."""
        if not self.particular:
            return per_pair
        counts = self.skill_counts()
        if len(counts) == len(per_pair) and counts.all():
            return per_pair
        means = np.zeros((len(counts), *per_pair.shape[1:]), per_pair.dtype)
        rows = counts.nonzero()[0]
        sums = np.add.reduceat(per_pair, self.owners.searchsorted(rows))
        means[rows] = (sums.T / counts[rows]).T
        return means

    def skill_counts(self) -> Ints:
        return np.bincount(self.owners, minlength=len(self.items))


@arithmetic
def end_of_pairs(owners: Ints, question: int, first: int) -> int:
    """Where the question's pairs end, given where they begin."""
    while first < len(owners) and owners[first] == question:
        first += 1
    return first


class Knowledge(NamedTuple):
    """What a model remembers: a float32 row for each question, a float64 row for each pair."""

    students: Floats
    skills: Floats

    def per_pair(self, questions: Questions) -> "Knowledge":
        """The same knowledge, laid out for `Questions.typical(questions.skills)`."""
        return Knowledge(self.students[questions.owners], self.skills)

    def take(self, rows: Ints | Bools) -> "Knowledge":
        """Some rows of knowledge that has one pair for each question."""
        return Knowledge(self.students[rows], self.skills[rows])


@dataclass(frozen=True, eq=False)
class SkillModel(ABC):
    """Pure functions over `Knowledge`. None of them changes its arguments."""

    reads_items: ClassVar[bool] = False
    """Whether it has fitted the ease of the bundle's items, so that little is left to learn."""

    @abstractmethod
    def start(self, students: int, skills: Ints) -> Knowledge:
        """Rows for that many new students, and for these skills before any answer."""

    @abstractmethod
    def predict(self, knowledge: Knowledge, questions: Questions) -> Floats:
        """The chance of a right answer to each question."""

    @abstractmethod
    def update(self, knowledge: Knowledge, questions: Questions, correct: Bools) -> Knowledge:
        """The knowledge after each question was answered."""

    def mastery(self, knowledge: Knowledge) -> Floats | None:
        """P(mastered) of each pair, where the model has such a notion."""
        return None

    def contains(self, other: "SkillModel") -> bool:
        """Whether this model's knowledge begins with all of the other's, which need not be kept."""
        return False
