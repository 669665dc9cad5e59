"""Running a course's skill models over a batch, and the outlooks that they give a policy."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from learnstream.engine.batch import Batch
from learnstream.engine.course import Course
from learnstream.engine.state_table import StateTable
from learnstream.models.arrays import PUBLISHED_DECIMALS, Bools, Buffer, Floats, Ints, Rows, logit
from learnstream.models.forecast import Forecast
from learnstream.models.online import rows
from learnstream.models.online.counts import carry_chances
from learnstream.models.online.model import TUNING
from learnstream.models.online.parameters import SharedParameters
from learnstream.models.online.update import EvidenceBytes, follow, imagine
from learnstream.models.practice import Practice
from learnstream.models.skills.model import Knowledge, Questions, SkillModel
from learnstream.models.skills.trace import trace
from learnstream.models.vocabulary import UNKNOWN
from learnstream.tutoring.outlook import Outlook, Record

Reading = tuple[Any, ...]
"""A row of `rows.PAIR` from its `reading` on."""

_read_chances = rows.packing(rows.QUESTION, first="predicted").iter_unpack
_read_pairs = rows.packing(rows.PAIR, first="reading").iter_unpack
_record_of = itemgetter(rows.ATTEMPTS, rows.HISTORY, rows.FORECAST)
_SNAPSHOT_BYTES = rows.SNAPSHOT.itemsize


class ModelOutlook(Outlook):
    """The outlook of a trained skill model. Nothing is computed until it is asked for."""

    def __init__(
        self,
        model: SkillModel,
        calibration: Forecast | None,
        knowledge: Knowledge,
        skills: Ints,
        practice: Practice,
    ) -> None:
        self._model, self._calibration = model, calibration
        self._knowledge, self._skills, self.practice = knowledge, skills, practice
        self.is_calibrated = calibration is not None

    @cached_property
    def now(self) -> Floats:
        return self._model.predict(self._knowledge, self._questions)

    @cached_property
    def mastery(self) -> Floats | None:
        return self._model.mastery(self._knowledge)

    @cached_property
    def forecast(self) -> Floats:
        return self.forecast_from(self.now)

    def forecast_from(self, now: Floats) -> Floats:
        """The forecast if the chance on a typical item were this."""
        if self._calibration is None:
            return now
        return self._calibration.share_right(now, self.practice, self._skills)

    def after(self, correct: Bools) -> "ModelOutlook":
        knowledge = self._model.update(self._knowledge, self._questions, correct)
        practice = self.practice.after(correct)
        after = ModelOutlook(self._model, self._calibration, knowledge, self._skills, practice)
        after.before = self.now.item
        return after

    def take(self, chosen: Ints | Bools) -> "ModelOutlook":
        knowledge, practice = self._knowledge.take(chosen), self.practice.take(chosen)
        skills = self._skills[chosen]
        return ModelOutlook(self._model, self._calibration, knowledge, skills, practice)

    def numbers(self) -> Floats:
        return np.hstack(self._knowledge)

    @cached_property
    def _questions(self) -> Questions:
        return Questions.typical(self._skills)


class OnlineOutlook(Outlook):
    """The outlook of the online model, alone or on top of the `trained` models' outlook."""

    def __init__(
        self,
        tuning: Rows,
        trained: ModelOutlook | None,
        practice: Callable[[], Practice],
        snapshots: Buffer,
        readings: Floats,
    ) -> None:
        self._tuning, self._trained, self._practice = tuning, trained, practice
        self._snapshots, self._readings = snapshots, readings
        self.is_calibrated = trained.is_calibrated if trained else True

    @cached_property
    def practice(self) -> Practice:  # type: ignore[override]
        return self._practice()

    @property
    def now(self) -> Floats:
        return self._readings[:, rows.P_CORRECT]

    @property
    def mastery(self) -> Floats | None:
        return self._trained.mastery if self._trained else self._readings[:, rows.P_MASTERY]

    @property
    def forecast(self) -> Floats:
        return self._readings[:, rows.FORECAST]

    def guess(self, row: int) -> float:
        return self._readings.item(row, rows.GUESS)

    def after(self, correct: Bools) -> "OnlineOutlook":
        trained = self._trained and self._trained.after(correct)
        logits = np.zeros((2, len(correct)))
        if self._trained and trained:
            logits[:] = logit(self._trained.now), logit(trained.now)
        snapshots, readings = bytearray(self._snapshots), np.empty(self._readings.shape)
        imagine(snapshots, correct, logits, self._tuning, readings)
        if trained:
            readings[:, rows.FORECAST] = trained.forecast_from(readings[:, rows.P_CORRECT])
        practice = partial(self.practice.after, correct)
        after = OnlineOutlook(self._tuning, trained, practice, snapshots, readings)
        after.before = self.now.item
        return after

    def take(self, chosen: Ints | Bools) -> "OnlineOutlook":
        trained = self._trained and self._trained.take(chosen)
        practice = partial(self.practice.take, chosen)
        snapshots = np.frombuffer(self._snapshots, f"V{rows.SNAPSHOT.itemsize}")[chosen].tobytes()
        return OnlineOutlook(self._tuning, trained, practice, snapshots, self._readings[chosen])

    def numbers(self) -> Floats:
        own: Floats = structured_to_unstructured(
            np.frombuffer(self._snapshots, rows.SNAPSHOT)[["student", "skill"]]
        )
        return np.hstack([own, self._trained.numbers()]) if self._trained else own


class ModelRun(Outlook):
    """The models' numbers for a batch, and the outlook of each pair just after its question.

    What a policy asks row by row is answered without arrays, which for most answers are never made.
    """

    readings: list[Reading]
    """One for each pair."""
    evidence: EvidenceBytes | None = None

    def __init__(
        self,
        course: Course,
        table: StateTable,
        batch: Batch,
        shared: SharedParameters | None,
        terms_to_learn: Buffer = None,
    ) -> None:
        """Run the models. Given the batch's `term_rows` in it, `shared` learns from each answer."""
        self._course, self._batch, self.is_calibrated = course, batch, course.is_calibrated
        self._trained = self._run_trained_models(table) if course.reads_trained_models else None
        if online := course.online:
            shared = shared or online.prior
            terms = terms_to_learn or shared.term_rows(batch.items, batch.skills)
            learns = terms_to_learn is not None
            self._snapshots = snapshots = bytearray(len(batch.skills) * _SNAPSHOT_BYTES)
            self.evidence = follow(batch.buffers, online.tables(shared), terms, learns, snapshots)
        else:
            carry_chances(batch.buffers)
        if self._trained:
            self._read_trained_models(self._trained)
        self.readings = [*_read_pairs(batch.buffers[1])]

    def chances(self) -> Iterator[tuple[float, float]]:
        """For each question: its chance, and whether it is known."""
        return _read_chances(self._batch.buffers[0])

    def mastery_of_answers(self) -> Floats:
        """The published `p_mastery` of each pair but those of resumes."""
        pairs = self._batch.pairs
        mastery: Floats = pairs["reading"][pairs["resumes"] == 0, rows.P_MASTERY]
        return mastery

    def records(self) -> Iterable[Record]:
        return map(_record_of, self.readings)

    def guess(self, row: int) -> float:
        guess: float = self.readings[row][rows.GUESS]
        return guess

    def has_moved(self, row: int, by: float) -> bool:
        reading = self.readings[row]
        return bool(abs(reading[rows.P_CORRECT] - reading[rows.BEFORE]) >= by)

    def has_solved(self, row: int, items: int) -> bool:
        reading = self.readings[row]
        if (solved := reading[rows.SOLVED]) >= items:
            return True
        trained_on = self._course.bundle.variety.get(self._batch.skills[row], 0)
        return bool(solved >= max(reading[rows.MET], reading[rows.VARIETY], trained_on))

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
        readings = self._batch.pairs["reading"]
        return OnlineOutlook(
            online.tuning, self._trained, self._batch.practice, self._snapshots, readings
        )

    def _run_trained_models(self, table: StateTable) -> ModelOutlook:
        """Run them, and hand their logits to the online model, or else publish their chances."""
        course, answers = self._course, self._batch.answers(self._course.bundle.timed)
        asked = answers.questions
        before, after = trace(course.model, table.knowledge(), answers)
        chances = course.model.predict(before, asked)
        outlook = ModelOutlook(
            course.model, course.calibration, after.per_pair(asked), asked.skills, self.practice
        )
        questions, pairs = self._batch.questions, self._batch.pairs
        if course.online:
            questions["trained"], pairs["trained"] = logit(chances), logit(outlook.now)
        else:
            questions["predicted"], questions["known"] = _rounded(chances), 1 - questions["unseen"]
            readings = pairs["reading"]
            readings[:, rows.P_CORRECT] = _rounded(outlook.now)
            # Reviews then follow the prior.
            readings[:, rows.FADING_RATE] = TUNING["least_trained_fading"]
            readings[:, rows.SPAN] = np.nan
        return outlook

    def _read_trained_models(self, trained: ModelOutlook) -> None:
        """Fill in the forecast and the mastery, which trained models always give."""
        pairs = self._batch.pairs
        readings, mastery = pairs["reading"], trained.mastery
        now = readings[:, rows.P_CORRECT].copy()
        readings[:, rows.FORECAST] = _rounded(trained.forecast_from(now))
        readings[:, rows.P_MASTERY] = np.nan if mastery is None else _rounded(mastery)
        readings[pairs["skill"] != UNKNOWN, rows.KNOWN] = 1


def _rounded(chances: Floats) -> Floats:
    return chances.astype(np.float64, copy=False).round(PUBLISHED_DECIMALS)
