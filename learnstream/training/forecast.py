"""Calibrating the forecast of the next five answers, where a stop depends on it.

A tutor that obeys `mastered` stops asking, so the answers that a log has after a good run come
mostly from students who then slipped. Leaving out the missing ones would read that silence as
failure. Each therefore counts at the chance that the models gave after the student's last answer,
which stopping does not bias.
"""

from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from learnstream.engine.outlook import ModelOutlook
from learnstream.models.arrays import Bools, Floats, Ints
from learnstream.models.forecast import FORECAST_HORIZON, Forecast, forecast_features
from learnstream.models.skills.model import Knowledge, Questions, SkillModel
from learnstream.schemas.settings import PolicySettings
from learnstream.training.answer_log import sums_before
from learnstream.training.regression import Term, one_hot, regress
from learnstream.training.validation import HeldOut
from learnstream.tutoring.policies.calibrated import Calibrated

# For the columns of `forecast_features`. The floors keep a wrong answer from raising a forecast.
_WITHOUT_DATA = np.array([1.0, 1, 0, 0, 0, 0, 0])
_FLOORS = np.array([0, 0, -np.inf, -np.inf, 0, 0, 0])
_PENALTY = 5.0
_SKILL_PENALTY = 10.0
_MARGINS = (0.0, 0.1, 0.2, 0.3)
# One-sided 95%, of the estimate's own variance and the smaller group's, which is four times that.
_STANDARD_ERRORS = 1.645 * (1 + 4) ** 0.5
_ELSEWHERE = 0.1
"""The importance of a pair at which no first `mastered` could be declared."""


@dataclass(frozen=True, eq=False)
class _Recorded(SkillModel):
    """Lets a policy read chances that were worked out earlier."""

    def start(self, students: int, skills: Ints) -> Knowledge:
        return Knowledge(np.zeros((students, 0)), np.zeros((len(skills), 1)))

    def predict(self, knowledge: Knowledge, questions: Questions) -> Floats:
        return knowledge.skills[:, 0]

    def update(self, knowledge: Knowledge, questions: Questions, correct: Bools) -> Knowledge:
        return knowledge


def fit_forecast(chance: Floats, best: Floats, held: HeldOut, skill_rows: int) -> Forecast:
    """The forecast of a predictor whose `p_correct` is `chance`; `best` is that of the blend.

    Answers that never came are first expected at the blend's chance after the student's last one.
    More practice would have taught more, so the fit is repeated with its own forecast there.
    """
    rough = _fit(chance, best[held.lasts], held, skill_rows)
    expected = np.maximum(rough.share_right(chance, held.practice, held.skills), best)[held.lasts]
    return with_margin(_fit(chance, expected, held, skill_rows), chance, expected, held)


def _fit(chance: Floats, expected: Floats, held: HeldOut, skill_rows: int) -> Forecast:
    """Fit on all pairs, then again on those that have not been declared mastered yet.

    A forecast that is right on average is too high where it first crosses a threshold, because
    students who are still below it are weaker than others with the same record.
    """
    features = forecast_features(chance, held.practice)
    # The chance's weight late in practice and its weight at the start, so that each has a floor.
    features[:, 0] -= features[:, 1]
    terms = [
        Term(features, _PENALTY, _WITHOUT_DATA, _FLOORS),
        Term(np.ones((len(chance), 1)), _PENALTY),
        Term(one_hot(held.skills, skill_rows), _SKILL_PENALTY),
    ]
    shares = _rights_ahead(expected, held) / FORECAST_HORIZON

    def fit(importance: Floats | float) -> Forecast:
        weights, (intercept,), offsets = regress(terms, shares, importance=importance)
        weights[1] -= weights[0]
        return Forecast(weights, intercept + offsets)

    undecided = sums_before(_mastered(fit(1.0), chance, held), held.slots) == 0
    return fit(np.where(undecided & held.practice.ends_in_streak(1), 1.0, _ELSEWHERE))


def with_margin(fitted: Forecast, chance: Floats, expected: Floats, held: HeldOut) -> Forecast:
    """The forecast, lowered by the smallest margin with which `mastered` holds for new students.

    If no margin is enough, the one that comes nearest is taken. It applies only as far as the log
    has the answers after `mastered`: silence is no reason to doubt a stop.
    """
    followed = held.answers_ahead[_first_mastered(fitted, chance, held)]
    tried = []
    for margin in _MARGINS:
        first = _first_mastered(Forecast(fitted.weights, fitted.offsets - margin), chance, held)
        tried.append((_lowest_share_right(first, expected, held), margin))
        if tried[-1][0] >= PolicySettings().mastered_forecast:
            break
    _, margin = max(tried, key=itemgetter(0))
    seen = followed.sum() / max(FORECAST_HORIZON * len(followed), 1)
    return Forecast(fitted.weights, fitted.offsets - margin * seen)


def uncalibrated(skill_rows: int) -> Forecast:
    """The forecast without validation students: `p_correct`."""
    return Forecast(np.eye(len(_WITHOUT_DATA))[0], np.zeros(skill_rows))


def _first_mastered(forecast: Forecast, chance: Floats, held: HeldOut) -> Bools:
    """The pairs at which the default policy first declares a student's skill mastered."""
    mastered = _mastered(forecast, chance, held)
    first: Bools = mastered & (sums_before(mastered, held.slots) == 0)
    return first


def _rights_ahead(expected: Floats, held: HeldOut) -> Floats:
    """Of the next five answers, with those that were never asked for at their expected value."""
    rights: Floats = held.rights_ahead + (FORECAST_HORIZON - held.answers_ahead) * expected
    return rights


def _lowest_share_right(first: Bools, expected: Floats, held: HeldOut) -> float:
    """Of the next five answers: a 95% lower bound for a group of a quarter as many."""
    if not first.any():
        return 1.0
    students = held.pair_students[first]
    asked = np.bincount(students) * FORECAST_HORIZON
    rights = np.bincount(students, _rights_ahead(expected, held)[first])
    share = rights.sum() / asked.sum()
    # An expected answer has no luck in it, and a new group's answers will.
    luck = (FORECAST_HORIZON - held.answers_ahead[first]) @ (expected * (1 - expected))[first]
    error = np.sqrt(((rights - share * asked) ** 2).sum() + luck) / asked.sum()
    return float(share - _STANDARD_ERRORS * error)


def _mastered(forecast: Forecast, chance: Floats, held: HeldOut) -> Bools:
    knowledge = Knowledge(np.zeros((len(chance), 0)), chance[:, None])
    outlook = ModelOutlook(_Recorded(), forecast, knowledge, held.skills, held.practice)
    reasons = Calibrated(PolicySettings()).reasons(outlook)
    return np.array([reason == "mastered" for reason in reasons], bool)
