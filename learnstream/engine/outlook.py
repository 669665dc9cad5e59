"""The outlooks of the trained models and of the online one: what a policy asks of them."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from learnstream.models.arrays import Bools, Floats, Ints, logit
from learnstream.models.forecast import Forecast
from learnstream.models.online import rows
from learnstream.models.online.online import imagine
from learnstream.models.online.rows import Buffer, Rows
from learnstream.models.practice import Practice
from learnstream.models.skills.model import Knowledge, Questions, SkillModel
from learnstream.tutoring.outlook import Outlook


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
        standings: Buffer,
        readings: Floats,
    ) -> None:
        self._tuning, self._trained, self._practice = tuning, trained, practice
        self._standings, self._readings = standings, readings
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
        standings, readings = bytearray(self._standings), np.empty(self._readings.shape)
        imagine(standings, correct, logits, self._tuning, readings)
        if trained:
            readings[:, rows.FORECAST] = trained.forecast_from(readings[:, rows.P_CORRECT])
        practice = partial(self.practice.after, correct)
        after = OnlineOutlook(self._tuning, trained, practice, standings, readings)
        after.before = self.now.item
        return after

    def take(self, chosen: Ints | Bools) -> "OnlineOutlook":
        trained = self._trained and self._trained.take(chosen)
        practice = partial(self.practice.take, chosen)
        standings = np.frombuffer(self._standings, f"V{rows.STANDING.itemsize}")[chosen].tobytes()
        return OnlineOutlook(self._tuning, trained, practice, standings, self._readings[chosen])

    def numbers(self) -> Floats:
        own: Floats = structured_to_unstructured(
            np.frombuffer(self._standings, rows.STANDING)[["student", "slot"]]
        )
        return np.hstack([own, self._trained.numbers()]) if self._trained else own
