"""The performance factors model by regularised logistic regression."""

import numpy as np

from learnstream.models.skills.pfm import PFM
from learnstream.training.answer_log import sums_before
from learnstream.training.regression import Term, by_skill, one_hot, regress
from learnstream.training.skills.task import Task

# A skill's weights are for (1, attempts, rights). The last is gain - loss, and never negative.
_FLOOR = np.array([-np.inf, -np.inf, 0.0])
_WITHOUT_DATA = np.array([0.0, -0.1, 0.3])
_PENALTY = np.array([2.0, 100.0, 100.0])
_STUDENT_PENALTY = 10.0


def fit_pfm(task: Task) -> PFM:
    """Fit one set of weights for all skills, then let each skill move away from it."""
    log, rows = task.log, task.log.skills.rows
    questions, slots = log.questions, log.answers.slots
    ones = np.ones(len(slots))
    earlier = [sums_before(amounts, slots) for amounts in (ones, log.correct[questions.owners])]
    counts = np.stack([ones, *earlier], axis=1)

    intercept = Term(np.ones((len(log), 1)), 0.5)
    # The penalty grows with a student's answers: their term is not kept, so the counts must
    # still carry most of what is known about them.
    answers = np.bincount(log.answers.students)
    students = Term(one_hot(log.answers.students, log.students), _STUDENT_PENALTY + answers)
    totals = np.stack([questions.total(column) for column in counts.T], axis=1)
    shared = Term(totals, _PENALTY, _WITHOUT_DATA, _FLOOR)
    (ease,), pooled, _ = regress([intercept, shared, students], log.correct)

    own = Term(by_skill(questions, counts, rows), *np.tile([_PENALTY, pooled, _FLOOR], rows))
    (ease,), weights, _ = regress([intercept._replace(centre=ease), own, students], log.correct)
    skill_ease, loss, edge = weights.reshape(rows, -1).T
    return PFM(float(ease), skill_ease, loss + edge, loss)
