"""Running a course's skill models over a batch, and the outlooks that they give a policy."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from learnstream.engine.batch import Batch
from learnstream.engine.course import Course
from learnstream.engine.state_table import StateTable
from learnstream.models.arrays import (
    PUBLISHED_DECIMALS,
    Bools,
    Buffer,
    Floats,
    Ints,
    Rows,
    ints,
    logit,
    sigmoid,
)
from learnstream.models.forecast import Forecast
from learnstream.models.online import rows
from learnstream.models.online.counts import carry_chances
from learnstream.models.online.parameters import SharedParameters
from learnstream.models.online.update import EvidenceBytes, follow, imagine
from learnstream.models.practice import Practice
from learnstream.models.skills.model import Knowledge, Questions, SkillModel
from learnstream.models.skills.trace import trace
from learnstream.models.vocabulary import UNKNOWN
from learnstream.tutoring.outlook import Outlook, Record
from learnstream.tutoring.recent import Recent

Reading = tuple[Any, ...]
"""A row of `rows.PAIR` from its `reading` on."""

_read_chances = rows.packing(rows.QUESTION, first="predicted").iter_unpack
_read_pairs = rows.packing(rows.PAIR, first="reading").iter_unpack
_SNAPSHOT_BYTES = rows.SNAPSHOT.itemsize
_TO_MEET_EVERY_ITEM, _ON_ONE_ITEM = 10, 25
"""Items that so many attempts have not met are locked, or not among those that the tutor asks.
A single item may be a drill that is learnt by heart, so the others get longer to turn up."""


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
        self._all_practice = practice
        """What the forecast reads, as it did in training, even where `practice` is set to a run."""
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
        return self._calibration.share_right(now, self._all_practice, self._skills)

    def after(self, correct: Bools) -> "ModelOutlook":
        knowledge = self._model.update(self._knowledge, self._questions, correct)
        practice = self._all_practice.after(correct)
        after = ModelOutlook(self._model, self._calibration, knowledge, self._skills, practice)
        after.before = self.now.item
        if self.practice is not self._all_practice:
            after.practice = self.practice.after(correct)
        return after

    def take(self, chosen: Ints | Bools) -> "ModelOutlook":
        knowledge, practice = self._knowledge.take(chosen), self._all_practice.take(chosen)
        skills = self._skills[chosen]
        taken = ModelOutlook(self._model, self._calibration, knowledge, skills, practice)
        if self.practice is not self._all_practice:
            taken.practice = self.practice.take(chosen)
        return taken

    def numbers(self) -> Floats:
        return np.hstack(self._knowledge)

    @cached_property
    def _questions(self) -> Questions:
        return Questions.typical(self._skills)


class OnlineOutlook(Outlook):
    """The outlook of the online model, beside or on top of any `trained` models' outlook."""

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
        beneath = None if self._tuning["alone"].item() else trained
        if self._trained and beneath:
            logits[:] = logit(self._trained.now), logit(beneath.now)
        snapshots, readings = bytearray(self._snapshots), np.empty(self._readings.shape)
        imagine(snapshots, correct, logits, self._tuning, readings)
        if beneath:
            readings[:, rows.FORECAST] = beneath.forecast_from(readings[:, rows.P_CORRECT])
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


class ModelRun:
    """The models' numbers for a batch."""

    _readings: list[Reading] | None = None
    evidence: EvidenceBytes | None = None
    _starters: Floats | None = None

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

    @property
    def readings(self) -> list[Reading]:
        """One for each pair."""
        if self._readings is None:
            self._readings = [*_read_pairs(self._batch.buffers[1])]
        return self._readings

    def chances(self) -> Iterator[tuple[float, float]]:
        """For each question: its chance, and whether it is known."""
        return _read_chances(self._batch.buffers[0])

    def logits(self) -> tuple[Floats, Floats]:
        """For each question: the leading model's logit, and what those beside it would add."""
        questions = self._batch.questions
        if self._starters is None:
            return logit(questions["predicted"]), np.zeros(len(questions))
        return self._starters, (self._trained_logits - self._starters) * (1 - questions["unseen"])

    def mastery_of_answers(self) -> Floats:
        """The published `p_mastery` of each pair but those of resumes."""
        pairs = self._batch.pairs
        mastery: Floats = pairs["reading"][pairs["resumes"] == 0, rows.P_MASTERY]
        return mastery

    def variety(self, pair: int) -> float:
        """How many different items the pair's skill is known to have."""
        trained_on = self._course.bundle.variety.get(self._batch.skills[pair], 0)
        return float(max(self.readings[pair][rows.VARIETY], trained_on))

    def outlook(self) -> Outlook:
        """Of each pair, just after its question."""
        if not (online := self._course.online):
            assert self._trained is not None
            return self._trained
        readings = self._batch.pairs["reading"]
        return OnlineOutlook(
            online.tuning, self._trained, self._batch.practice, self._snapshots, readings
        )

    def _run_trained_models(self, table: StateTable) -> ModelOutlook:
        """Run them, and hand their logits to a layer on top, or else publish their chances."""
        course, answers = self._course, self._batch.answers(self._course.bundle.timed)
        asked = answers.questions
        before, after = trace(course.model, table.knowledge(), answers)
        chances = course.model.predict(before, asked)
        practice = self._batch.practice()
        outlook = ModelOutlook(
            course.model, course.calibration, after.per_pair(asked), asked.skills, practice
        )
        questions, pairs = self._batch.questions, self._batch.pairs
        if course.starter_leads:
            self._trained_logits = logit(chances)
        elif course.online:
            questions["trained"], pairs["trained"] = logit(chances), logit(outlook.now)
        else:
            questions["predicted"], questions["known"] = _rounded(chances), 1 - questions["unseen"]
            pairs["reading"][:, rows.P_CORRECT] = _rounded(outlook.now)
        return outlook

    def _read_trained_models(self, trained: ModelOutlook) -> None:
        """Fill in the mastery, and the forecast or else their share of the starter's chances."""
        pairs = self._batch.pairs
        readings, mastery = pairs["reading"], trained.mastery
        if self._course.starter_leads:
            questions = self._batch.questions
            share = (1 - self._course.bundle.starter_share) * (1 - questions["unseen"])
            self._starters = logit(questions["predicted"])
            mixed = share * self._trained_logits + (1 - share) * self._starters
            questions["predicted"] = _rounded(sigmoid(mixed))
        else:
            now = readings[:, rows.P_CORRECT].copy()
            readings[:, rows.FORECAST] = _rounded(trained.forecast_from(now))
        readings[:, rows.P_MASTERY] = np.nan if mastery is None else _rounded(mastery)
        readings[pairs["skill"] != UNKNOWN, rows.KNOWN] = 1


class RunOutlook(Outlook):
    """What a policy sees of consecutive pairs of a batch: each counts only its present run.

    What it asks row by row is answered without arrays, which for most answers are never made.
    """

    def __init__(self, models: ModelRun, starts: list[int], first: int = 0) -> None:
        """`starts` has the `run_from` of each pair from the `first`."""
        self._models, self._starts, self._first = models, starts, first
        self._readings = models.readings[first : first + len(starts)]
        self.is_calibrated = models.is_calibrated

    def records(self) -> Iterator[Record]:
        for reading, start in zip(self._readings, self._starts, strict=True):
            recent = Recent(reading[rows.ATTEMPTS], reading[rows.HISTORY])
            yield recent.since(start) if start else recent, reading[rows.FORECAST]

    def guess(self, row: int) -> float:
        guess: float = self._readings[row][rows.GUESS]
        return guess

    def has_moved(self, row: int, by: float) -> bool:
        reading = self._readings[row]
        return bool(abs(reading[rows.P_CORRECT] - reading[rows.BEFORE]) >= by)

    def has_solved(self, row: int, items: int) -> bool:
        reading = self._readings[row]
        if (solved := reading[rows.SOLVED]) >= items:
            return True
        enough = _TO_MEET_EVERY_ITEM if reading[rows.MET] > 1 else _ON_ONE_ITEM
        has_met_all = reading[rows.ATTEMPTS] >= enough
        others = 0 if has_met_all else self._models.variety(self._first + row)
        return bool(solved >= max(reading[rows.MET], others))

    @cached_property
    def practice(self) -> Practice:  # type: ignore[override]
        runs = [recent for recent, _ in self.records()]
        return Practice(ints(run.attempts for run in runs), ints(run.history for run in runs))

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
        outlook = self._models.outlook()
        if any(self._starts) or len(self._starts) < len(self._models.readings):
            outlook = outlook.take(self._first + np.arange(len(self._starts)))
            outlook.practice = self.practice
        return outlook


def _rounded(chances: Floats) -> Floats:
    return chances.astype(np.float64, copy=False).round(PUBLISHED_DECIMALS)
