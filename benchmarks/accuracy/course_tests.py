"""`cloze` as a course with one test: with no training, trained, and a logistic regression."""

from collections.abc import Collection, Sequence
from math import log, log1p
from statistics import fmean
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.accuracy.data import events, files
from benchmarks.accuracy.results import Result
from learnstream.engine.engine import Engine
from learnstream.engine.forecasts import Examinee
from learnstream.engine.history import Arrival
from learnstream.formats.sheets.posttest import read_posttest, read_results
from learnstream.journal.checking import in_time_order, results_met
from learnstream.schemas.event_structs import EventStruct, ResultStruct
from learnstream.schemas.reading import ReadSettings, SheetSettings
from learnstream.training import pipeline
from learnstream.tutoring.contents import COMMON, CourseTest, ScoredQuestion
from learnstream.tutoring.editing import Flags

AUC, R2, COVERAGE = "Pooled item AUC", "R² of the items sat", "80% interval held"
UNTRAINED, TRAINED, REGRESSION = "no training", "trained", "logistic regression"
FOLDED = "{}, five folds of train"
_FOLDS = 5


class _Forecast(NamedTuple):
    chances: Sequence[float]
    shares: Sequence[float]
    interval: tuple[float, float] | None


def course_test() -> Result:
    """Each row's scores. Every forecast is for the moment at which its student's test began."""
    items = read_posttest(files("cloze", "train").posttest).items
    test = CourseTest("later", tuple(ScoredQuestion(one, (one,)) for one in items))
    train, held = (_log(part, test) for part in ("train", "test"))
    scored, both = {one.student_id for one in held}, [*train, *held]
    rows = {
        UNTRAINED: _served(Engine(), test, both, scored, learns_results=True),
        f"{UNTRAINED} and no results": _served(Engine(), test, both, scored),
    }
    students = sorted({one.student_id for one in train})
    folds = [set(students[fold::_FOLDS]) for fold in range(_FOLDS)]
    for name, forecasts in {TRAINED: _trained, REGRESSION: _regression}.items():
        rows[name] = forecasts(test, both, scored)
        rows[FOLDED.format(name)] = [one for fold in folds for one in forecasts(test, train, fold)]
    return {name: _scores(own) for name, own in rows.items()}


def _log(part: str, test: CourseTest) -> list[EventStruct]:
    sheet = files("cloze", part).posttest
    results, _ = read_results(sheet, SheetSettings(), ReadSettings(), test, lambda _: {})
    return [*events("cloze", part), *results]


def _served(
    engine: Engine,
    test: CourseTest,
    log: Sequence[EventStruct],
    scored: Collection[str],
    learns_results: bool = False,
) -> list[_Forecast]:
    contents, found = Flags({COMMON: {"tests": (test,)}}).contents, []
    content = contents.of(COMMON)
    for met in results_met(engine, contents, in_time_order(contents, [*map(Arrival, log)])):
        if met.result.student_id in scored and (sat := content.sat(met.result)):
            taught = met.taught if learns_results else met.view.course.taught(None, test.test)
            paper = Examinee.of(met.view, content).paper(sat[0], met.view.at)
            _, interval, chances = taught.forecast(paper)
            found.append(_Forecast(chances.tolist(), sat[1], interval))
    return found


def _trained(test: CourseTest, log: list[EventStruct], held: Collection[str]) -> list[_Forecast]:
    bundle = pipeline.train([x for x in log if x.student_id not in held], tests=[test]).bundle
    return _served(Engine([bundle]), test, [x for x in log if x.student_id in held], held)


def _regression(test: CourseTest, log: list[EventStruct], held: Collection[str]) -> list[_Forecast]:
    results = [one for one in log if one.type == "result"]
    own: dict[str, list[EventStruct]] = {one.student_id: [] for one in results}
    for event in log:
        if event.type != "result":
            own[event.student_id].append(event)
    rows = {one.student_id: _features(test, own[one.student_id], one) for one in results}
    training = [one for one in results if one.student_id not in held]
    model = LogisticRegression(max_iter=1000).fit(
        [row for one in training for row in rows[one.student_id]],
        [mark for one in training for mark in one.marks.values()],
    )
    return [
        _Forecast(model.predict_proba(rows[one.student_id])[:, 1], [*one.marks.values()], None)
        for one in results
        if one.student_id in held
    ]


def _features(test: CourseTest, play: list[EventStruct], result: ResultStruct) -> list[list[float]]:
    """The item, overall accuracy, rights and wrongs on the item's skill, and the delay."""
    answers = [one for one in play if one.type == "response"]
    assert result.timestamp and play[-1].timestamp
    delay = log(60 + (result.timestamp - play[-1].timestamp).total_seconds())
    accuracy, rows = fmean(one.correct for one in answers), []
    for item in result.marks:
        own = [one.correct for one in answers if item in one.skills]
        counts = log1p(own.count(True)), log1p(own.count(False))
        rows.append([*(float(one.item == item) for one in test.items), accuracy, *counts, delay])
    return rows


def _scores(found: Sequence[_Forecast]) -> dict[str, float | None]:
    chances, shares = (np.concatenate([one[column] for one in found]) for column in (0, 1))
    expected, scores = np.transpose([(sum(one.chances), sum(one.shares)) for one in found])
    held = [x.interval[0] <= sum(x.shares) <= x.interval[1] for x in found if x.interval]
    return {
        AUC: float(roc_auc_score(shares > 0.5, chances)),
        R2: float(1 - np.mean((scores - expected) ** 2) / scores.var()),
        COVERAGE: fmean(held) if held else None,
    }
