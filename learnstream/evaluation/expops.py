"""ExpOps: the expected number of questions that a policy gives (Rollinson and Brunskill, 2015).

The paper walks the tree of answers and prunes unlikely paths, which comes out low on slow skills.
Here cohorts of students answer as the model expects, and equal states are merged. That has no
bias, and the spread between cohorts measures its error.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from learnstream.engine.course import Course
from learnstream.engine.state import StudentState
from learnstream.engine.view import View
from learnstream.models.arrays import Floats, Ints, ints
from learnstream.models.bundle import BEST, Bundle
from learnstream.schemas.outputs import Reason
from learnstream.schemas.settings import PolicySettings
from learnstream.tutoring.outlook import Outlook
from learnstream.tutoring.policies.mastery import Mastery
from learnstream.tutoring.policies.policy import Policy
from learnstream.tutoring.policies.registry import make_policy
from learnstream.tutoring.policies.similarity import PredictiveSimilarity

MOST_QUESTIONS = 100

_COHORTS = 12
_COHORT_SIZES = (256, 1024, 4096, 16384, 65536)
_WANTED_ERROR = 0.02
_ENOUGH_WORK = 5_000_000
"""Numbers of state stepped, after which a cohort grows no more: about half a second."""
_WORK_OF_A_ROW = 8


class Expected(NamedTuple):
    """What a policy does on one skill, to students who behave as the model says."""

    expops: float
    standard_error: float
    reasons: dict[Reason, float]
    """The share of students first stopped for each reason."""
    never_stopped: float
    """The share still practising after `MOST_QUESTIONS`."""


class Run(NamedTuple):
    """A student who gives the same answer every time."""

    chances: list[float]
    """`p_correct` before the first answer and after each."""
    stopped_after: int | None
    reason: Reason | None


class Prescription:
    """The practice that one predictor and one policy prescribe for a new student.

    >>> streak = Prescription(Bundle(), policy=PolicySettings(policy="streak"))
    >>> streak.run("slope", correct=True).stopped_after
    3
    """

    def __init__(
        self, bundle: Bundle, predictor: str = BEST, policy: PolicySettings | None = None
    ) -> None:
        rule = make_policy(policy or PolicySettings())
        self._course = Course(_only_needed(bundle, predictor, rule), predictor, rule)

    def expected(self, skill: str | None, seed: int = 0) -> Expected:
        """Cohorts grow until the error is small or the work large. None is an unfitted skill."""
        random = np.random.default_rng(seed)
        start, policy = self._start(skill, _COHORTS), self._course.policy
        width = _WORK_OF_A_ROW + start.numbers().shape[1]
        for size in _COHORT_SIZES:
            found, rows = _follow_cohorts(start, policy, size, random)
            work = rows * width * 2 ** (policy.settings.lookahead - 1)
            if found.standard_error <= _WANTED_ERROR or work >= _ENOUGH_WORK:
                break
        return found

    def run(self, skill: str | None, *, correct: bool, at_least: int = 0) -> Run:
        """Up to the stop, or on past it to `at_least` answers."""
        outlook = self._start(skill, 1)
        run = Run([], None, None)
        for given in range(MOST_QUESTIONS + 1):
            run.chances.append(float(outlook.now[0]))
            if run.reason is None and (reason := _first_stops(self._course.policy, outlook)[0]):
                run = Run(run.chances, given, reason)
            if run.reason and given >= at_least:
                break
            outlook = outlook.after(np.array([correct]))
        return run

    def _start(self, skill: str | None, rows: int) -> Outlook:
        new = View(self._course, (self._course.bundle.course, ""), StudentState(), None, None)
        return new.outlook(skill or "").take(np.zeros(rows, np.intp))


def _first_stops(policy: Policy, outlook: Outlook) -> list[Reason | None]:
    """For each row, the stop that a student who had none would get."""
    rows = zip(policy.reasons(outlook), outlook.practice.ends_in_streak(1).tolist(), strict=True)
    return [found and policy.settle((None, 0), found, correct)[0] for found, correct in rows]


def _only_needed(bundle: Bundle, predictor: str, policy: Policy) -> Bundle:
    """Serving updates every model of a bundle; one that is never read here would only cost time."""
    if predictor not in bundle.skill_models:
        return bundle
    names = {predictor, "bkt"} if policy.needs_mastery else {predictor}
    models = {name: model for name, model in bundle.skill_models.items() if name in names}
    return replace(bundle, skill_models=models, posttest=None)


def _follow_cohorts(
    outlook: Outlook, policy: Policy, size: int, random: np.random.Generator
) -> tuple[Expected, int]:
    """Also gives the rows stepped. A row holds the students of one cohort who are in one state."""
    cohorts, students = np.arange(_COHORTS), np.full(_COHORTS, size)
    questions, stepped = np.zeros(_COHORTS), 0
    stopped: Counter[Reason] = Counter()
    for given in range(MOST_QUESTIONS + 1):
        reasons = _first_stops(policy, outlook)
        for reason, count in zip(reasons, students.tolist(), strict=True):
            if reason:
                stopped[reason] += count
        going = ints(row for row, reason in enumerate(reasons) if reason is None)
        if given == MOST_QUESTIONS or not len(going):
            break
        going = going[np.lexsort((outlook.now[going], cohorts[going]))]
        students = students[going]
        # These read only the model, so how a student came to a state does not matter to them.
        if isinstance(policy, Mastery | PredictiveSimilarity):
            firsts = _unlike_the_previous(cohorts[going, None], outlook.numbers()[going])
            going, students = going[firsts], np.add.reduceat(students, firsts)
        stepped += len(going)
        questions += np.bincount(cohorts[going], students, _COHORTS)
        right = _share_out(students * outlook.now[going], cohorts[going], random)
        students = np.concatenate([right, students - right])
        taken = students > 0
        rows, correct = np.tile(going, 2)[taken], np.repeat([True, False], len(going))[taken]
        outlook, cohorts = outlook.take(rows).after(correct), cohorts[rows]
        students = students[taken]
    means, everyone = questions / size, size * _COHORTS
    expected = Expected(
        expops=float(means.mean()),
        standard_error=float(means.std(ddof=1) / np.sqrt(_COHORTS)),
        reasons={reason: count / everyone for reason, count in stopped.most_common()},
        never_stopped=(everyone - stopped.total()) / everyone,
    )
    return expected, stepped


def _unlike_the_previous(*columns: Floats | Ints) -> Ints:
    rows = np.hstack(columns)
    places: Ints = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))
    return places


def _share_out(expected: Floats, cohorts: Ints, random: np.random.Generator) -> Ints:
    """Round to whole students without bias, so that neighbouring rows' errors cancel.

    This is systematic sampling. Each cohort has its own offset, which keeps cohorts independent.
    """
    edges = np.concatenate([[0.0], expected.cumsum()])
    offsets = random.random(_COHORTS)[cohorts]
    shares: Floats = np.floor(edges[1:] + offsets) - np.floor(edges[:-1] + offsets)
    return shares.astype(np.intp)
