"""From held-out predictions to the figures of a report.

A model that some fold lacks is left out, so that the rows of a table are about the same students.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping

import numpy as np
import polars as pl

from learnstream.evaluation.baselines import SAME_FOR_EVERYONE
from learnstream.evaluation.held_out import SERVED, HeldOutAnswers, HeldOutPostTest
from learnstream.evaluation.posttest_scores import score_early, score_posttest
from learnstream.evaluation.report import (
    AnswerFindings,
    AnswerScores,
    CurvePoint,
    DoubtfulItem,
    GroupScores,
    ItemCountScores,
    PostTestFindings,
)
from learnstream.evaluation.scores import score_answers, score_policy
from learnstream.schemas.errors import InputError, option
from learnstream.training import metrics
from learnstream.training.frames import curves_frame, items_frame
from learnstream.training.metrics import Bootstrap

MOST_GROUPS = 100
NO_VALUE = "(no value)"

_CURVES_DRAWN = 12
_LONGEST_CURVE = 30
_FEWEST_ON_A_CURVE = 10


def answer_findings(held: HeldOutAnswers, bootstrap: Bootstrap) -> AnswerFindings:
    if not held.answers:
        return AnswerFindings()
    every_pair, everyone = len(held.pairs[held.settings.policy]), set(held.steps["student_id"])
    doubtful = items_frame(held.steps).filter("wrong_key").sort("discrimination", "item")
    return AnswerFindings(
        predictors={
            name: scores
            for name, chances in held.predicted.items()
            if len(chances) == len(held.answers)
            and (scores := _score_students(held, name, everyone, bootstrap))
        },
        policies={
            name: score_policy(pairs, bootstrap)
            for name, pairs in held.pairs.items()
            if pairs and len(pairs) == every_pair
        },
        curves=_curves(held.steps),
        doubtful_items=[DoubtfulItem(**row) for row in doubtful.iter_rows(named=True)],
    )


def in_groups(students: Iterable[str], attribute: Mapping[str, str]) -> dict[str, set[str]]:
    """The students who share each value of an attribute."""
    groups = defaultdict(set)
    for student in students:
        groups[attribute.get(student, NO_VALUE)].add(student)
    if groups.keys() == {NO_VALUE}:
        raise InputError(f"no student of the logs has a value in {option('attributes')}")
    if len(groups) > MOST_GROUPS:
        raise InputError(
            f"{option('by')} makes {len(groups):,} groups, and the most is {MOST_GROUPS}; "
            "choose a column with fewer values"
        )
    return dict(sorted(groups.items()))


def group_findings(
    students: set[str], held: HeldOutAnswers, tested: HeldOutPostTest, bootstrap: Bootstrap
) -> GroupScores:
    """The served figures of these students alone."""
    pairs = [one for one in held.pairs.get(held.settings.policy, ()) if one.student_id in students]
    served = tested.forecasts.get(SERVED, {})
    forecasts = {student: served[student] for student in served.keys() & students}
    return GroupScores(
        students=len(students),
        answers=_score_students(held, held.settings.predictor, students, bootstrap),
        stops=score_policy(pairs, bootstrap) if pairs else None,
        posttest=score_posttest(forecasts, tested.sheet, bootstrap) if forecasts else None,
    )


def _score_students(
    held: HeldOutAnswers, predictor: str, students: Container[str], bootstrap: Bootstrap
) -> AnswerScores | None:
    places = [place for place, one in enumerate(held.answers) if one.student_id in students]
    if not places:
        return None
    answers = [held.answers[place] for place in places]
    rows = {name: row for row, name in enumerate(sorted({one.student_id for one in answers}))}
    return score_answers(
        np.array(held.predicted[predictor])[places],
        np.array([answer.correct for answer in answers]),
        np.array([rows[answer.student_id] for answer in answers]),
        bootstrap,
    )


def _curves(steps: pl.DataFrame) -> dict[str, list[CurvePoint]]:
    points = curves_frame(steps).filter(
        pl.col("students") >= _FEWEST_ON_A_CURVE, pl.col("opportunity") <= _LONGEST_CURVE
    )
    curves = defaultdict(list)
    for point in points.iter_rows(named=True):
        curves[point["skill"]].append(CurvePoint(**point))
    largest = sorted(curves, key=lambda skill: -sum(point.students for point in curves[skill]))
    return {skill: curves[skill] for skill in largest[:_CURVES_DRAWN]}


def posttest_findings(held: HeldOutPostTest, bootstrap: Bootstrap) -> PostTestFindings:
    everyone = max(map(len, held.forecasts.values()), default=0)
    return PostTestFindings(
        posttest={
            name: score_posttest(
                forecasts, held.sheet, bootstrap, ranks=name not in SAME_FOR_EVERYONE
            )
            for name, forecasts in held.forecasts.items()
            if len(forecasts) == everyone
        },
        early=[
            score_early(share, forecasts, held.sheet, bootstrap)
            for share, forecasts in held.early.items()
        ],
        item_counts=_item_counts(held),
        loss_weights={
            name: {item: np.mean([fold[item] for fold in folds]) for item in folds[0]}
            for name, folds in held.loss_weights.items()
        },
    )


def _item_counts(held: HeldOutPostTest) -> list[ItemCountScores]:
    by_count: dict[int, dict[str, float | None]] = {}
    for (count, name), folds in held.by_item_count.items():
        of_model, of_mean = np.sum(folds, axis=0)
        by_count.setdefault(count, {})[name] = metrics.defined(metrics.ratio(of_model, of_mean))
    return [ItemCountScores(items=count, relative_error=by_count[count]) for count in by_count]
