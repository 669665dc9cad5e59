"""Running a course's skill models over a batch of questions."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from learnstream.engine.batch import Batch
from learnstream.engine.course import Course
from learnstream.engine.outlook import ModelOutlook, OnlineOutlook
from learnstream.engine.state_table import Roster
from learnstream.models.arrays import PUBLISHED_DECIMALS, Bools, Floats, Ints, logit
from learnstream.models.online import books, rows
from learnstream.models.online.beliefs import Beliefs
from learnstream.models.online.layer import FADING_OF_A_MASTERED_SKILL
from learnstream.models.online.online import Told, follow
from learnstream.models.online.rows import Buffer
from learnstream.models.practice import Practice
from learnstream.models.skills.trace import trace
from learnstream.models.vocabulary import UNKNOWN
from learnstream.tutoring.outlook import Outlook, Record

Reading = tuple[Any, ...]
"""A row of `books.PAIR` from its `reading` on."""

_read_chances = books.packing(books.QUESTION, first="predicted").iter_unpack
_read_pairs = books.packing(books.PAIR, first="reading").iter_unpack
_record_of = itemgetter(books.ATTEMPTS, books.HISTORY, rows.FORECAST)
_STANDING_BYTES = rows.STANDING.itemsize


class ModelRun(Outlook):
    """The models' numbers for a batch, and the outlook of each pair just after its question.

    What a policy asks row by row is answered without arrays, which for most answers are never made.
    """

    readings: list[Reading]
    """One for each pair."""
    evidence: Told | None = None

    def __init__(
        self,
        course: Course,
        roster: Roster,
        batch: Batch,
        beliefs: Beliefs | None,
        terms_to_learn: Buffer = None,
    ) -> None:
        """Given their `term_rows` for the batch to learn in, `beliefs` change with each answer."""
        self._course, self._batch, self.is_calibrated = course, batch, course.is_calibrated
        self._trained = self._run_trained_models(roster) if course.reads_trained_models else None
        if online := course.online:
            beliefs = beliefs or online.prior
            self._standings = bytearray(len(batch.slots) * _STANDING_BYTES)
            self.evidence = follow(
                batch.questions,
                batch.pairs,
                terms_to_learn or beliefs.term_rows(batch.items, batch.skills),
                roster.askers,
                roster.slots,
                beliefs.weights,
                beliefs.items.table,
                beliefs.skills.table,
                online.tuning,
                terms_to_learn is not None,
                self._standings,
            )
        else:
            books.keep_chances(batch.questions, batch.pairs, roster.slots)
        if self._trained:
            self._read_trained_models(self._trained)
        self.readings = [*_read_pairs(batch.pairs)]

    def chances(self) -> Iterator[tuple[float, float]]:
        """For each question: its chance, and whether it is known."""
        return _read_chances(self._batch.questions)

    def mastery_of_answers(self) -> Floats:
        """The published `p_mastery` of each pair but those of resumes."""
        pairs = self._pairs
        mastery: Floats = pairs["reading"][pairs["resumes"] == 0, rows.P_MASTERY]
        return mastery

    def records(self) -> Iterable[Record]:
        return map(_record_of, self.readings)

    def guess(self, row: int) -> float:
        guess: float = self.readings[row][rows.GUESS]
        return guess

    def has_moved(self, row: int, by: float) -> bool:
        reading = self.readings[row]
        return bool(abs(reading[rows.P_CORRECT] - reading[books.BEFORE]) >= by)

    def has_solved(self, row: int, items: int) -> bool:
        reading = self.readings[row]
        if (solved := reading[books.SOLVED]) >= items:
            return True
        trained_on = self._course.bundle.variety.get(self._batch.skills[row], 0)
        return bool(solved >= max(reading[books.MET], reading[rows.VARIETY], trained_on))

    @cached_property
    def practice(self) -> Practice:  # type: ignore[override]
        return self._batch.practice()

    @property
    def now(self) -> Floats:
        return self._outlook.now

    @property
    def mastery(self) -> Floats | None:
        return self._outlook.mastery

    @property
    def forecast(self) -> Floats:
        return self._outlook.forecast

    def after(self, correct: Bools) -> Outlook:
        return self._outlook.after(correct)

    def take(self, chosen: Ints | Bools) -> Outlook:
        return self._outlook.take(chosen)

    def numbers(self) -> Floats:
        return self._outlook.numbers()

    @cached_property
    def _outlook(self) -> Outlook:
        if not (online := self._course.online):
            assert self._trained is not None
            return self._trained
        readings = self._pairs["reading"]
        return OnlineOutlook(
            online.tuning, self._trained, self._batch.practice, self._standings, readings
        )

    @property
    def _pairs(self) -> rows.Rows:
        return np.frombuffer(self._batch.pairs, books.PAIR)

    def _run_trained_models(self, roster: Roster) -> ModelOutlook:
        """Gives the online model their logits. With none, their own chances are published."""
        course, answers = self._course, self._batch.answers(self._course.bundle.timed)
        asked = answers.questions
        before, after = trace(course.model, roster.knowledge(), answers)
        chances = course.model.predict(before, asked)
        outlook = course.outlook(after.per_pair(asked), asked.skills, self.practice)
        questions, pairs = np.frombuffer(self._batch.questions, books.QUESTION), self._pairs
        if course.online:
            questions["trained"], pairs["trained"] = logit(chances), logit(outlook.now)
        else:
            questions["predicted"], questions["known"] = _rounded(chances), 1 - questions["unseen"]
            readings = pairs["reading"]
            readings[:, rows.P_CORRECT] = _rounded(outlook.now)
            # Reviews then follow the prior.
            readings[:, rows.FADING_RATE] = FADING_OF_A_MASTERED_SKILL
            readings[:, rows.LASTS] = np.nan
        return outlook

    def _read_trained_models(self, trained: ModelOutlook) -> None:
        """Fill in the columns of the readings that are always theirs."""
        pairs = self._pairs
        readings, mastery = pairs["reading"], trained.mastery
        now = readings[:, rows.P_CORRECT].copy()
        readings[:, rows.FORECAST] = _rounded(trained.forecast_from(now))
        readings[:, rows.P_MASTERY] = np.nan if mastery is None else _rounded(mastery)
        readings[pairs["skill"] != UNKNOWN, rows.KNOWN] = 1


def _rounded(chances: Floats) -> Floats:
    return chances.astype(np.float64, copy=False).round(PUBLISHED_DECIMALS)
