"""From held-out predictions to the figures of a report.

A model that some fold lacks is left out, so that the rows of a table are about the same students.
"""

import numpy as np

from learnstream.evaluation.answer_scores import score_answers
from learnstream.evaluation.baselines import SAME_FOR_EVERYONE
from learnstream.evaluation.held_out import HeldOutAnswers, HeldOutPostTest
from learnstream.evaluation.policy_scores import score_policy
from learnstream.evaluation.posttest_scores import score_early, score_posttest
from learnstream.evaluation.report import AnswerFindings, ItemCountScores, PostTestFindings
from learnstream.training import metrics
from learnstream.training.metrics import Bootstrap


def answer_findings(held: HeldOutAnswers, bootstrap: Bootstrap) -> AnswerFindings:
    if not held.answers:
        return AnswerFindings()
    right = np.array([answer.correct for answer in held.answers])
    rows = {name: row for row, name in enumerate(sorted({one.student_id for one in held.answers}))}
    students = np.array([rows[answer.student_id] for answer in held.answers])
    every_pair = len(held.pairs[held.policy.policy])
    return AnswerFindings(
        predictors={
            name: score_answers(np.array(chances), right, students, bootstrap)
            for name, chances in held.predicted.items()
            if len(chances) == len(right)
        },
        policies={
            name: score_policy(pairs, bootstrap)
            for name, pairs in held.pairs.items()
            if pairs and len(pairs) == every_pair
        },
    )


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
