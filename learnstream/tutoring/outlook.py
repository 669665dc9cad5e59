"""What a policy may ask about a student and a skill, without knowing the model behind it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import numpy as np

from learnstream.models.arrays import Bools, Floats, Ints
from learnstream.models.practice import Practice
from learnstream.tutoring.recent import Recent

Record = tuple[Recent, float]
"""A row's run of answers, and its forecast."""


class Outlook(ABC):
    """One row for each student-skill pair."""

    practice: Practice
    """The answers of the present run."""
    is_calibrated: bool
    """Whether `forecast` was fitted or learnt, rather than being `now`."""
    before: Callable[[int], float | None] | None = None
    """For a row: `now` as it was after the skill's previous answer, where that is known."""

    @property
    @abstractmethod
    def now(self) -> Floats:
        """The chance of answering a typical item right."""

    @property
    @abstractmethod
    def mastery(self) -> Floats | None:
        """BKT's P(mastered), where the bundle has BKT."""

    @property
    @abstractmethod
    def forecast(self) -> Floats:
        """The share right over the next five answers."""

    @abstractmethod
    def after(self, correct: Bools) -> "Outlook":
        """The outlook after one more answer to a typical item."""

    @abstractmethod
    def take(self, chosen: Ints | Bools) -> "Outlook":
        """The outlook of some of the rows."""

    @abstractmethod
    def numbers(self) -> Floats:
        """All that the model remembers of each row: equal rows have equal futures."""

    def branches(self) -> "Outlook":
        """Twice the rows: all of them after a right answer, then all after a wrong one."""
        rows = np.arange(len(self.now))
        return self.take(np.concatenate([rows, rows])).after(np.repeat([True, False], len(rows)))

    def records(self) -> Iterable[Record]:
        """Each row as plain numbers, for a policy that goes row by row."""
        attempts, history = self.practice
        runs = map(Recent, attempts.tolist(), history.tolist())
        return zip(runs, self.forecast.tolist(), strict=True)

    def guess(self, row: int) -> float:
        """The chance of a blind guess at a typical item, where the course says so; else 0."""
        return 0.0

    def has_moved(self, row: int, by: float) -> bool:
        """Whether the latest answer is known to have changed `now` by that much."""
        before = self.before(row) if self.before else None
        return before is not None and abs(self.now.item(row) - before) >= by

    def has_solved(self, row: int, items: int) -> bool:
        """Whether that many different items were lately right, or as many as can be asked.

        The items of imagined answers all differ.
        """
        return True
