"""What the skill models predict for students whom they were not fitted on."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from learnstream.models.arrays import Bools, Floats, Ints, logit
from learnstream.models.forecast import FORECAST_HORIZON
from learnstream.models.online.memory import HOUR
from learnstream.models.practice import Practice
from learnstream.models.skills.blend import Blend
from learnstream.models.skills.model import Questions, SkillModel
from learnstream.training.answer_log import AnswerLog

_FOLDS = 4
_ENOUGH_ANSWERS = 100_000
_ENOUGH_STUDENTS = 100
"""Once this many answers and students were held out, a further fold teaches little."""


class HeldOut(NamedTuple):
    """Arrays over the validation students' answers, and over those answers' pairs."""

    students: int
    correct: Bools
    baseline: Floats
    """For each answer, the training students' share right on its skills."""
    logits: dict[str, Floats]
    """By model, the prediction before each answer."""
    typical_logits: dict[str, Floats]
    """By model, `p_correct` of each pair after its answer."""
    skills: Ints
    pair_students: Ints
    slots: Ints
    practice: Practice
    rights_ahead: Floats
    answers_ahead: Floats
    """For each pair, how many of the skill's next five answers were given."""
    lasts: Ints
    """For each pair, the one at which the student's practice of that skill ended."""


def folds(log: AnswerLog, seed: int) -> list[Bools]:
    """For each fold, the answers that it holds out. A student is never on both sides."""
    if log.students < 2:
        return []
    count = min(_FOLDS, log.students)
    fold_of = np.random.default_rng(seed).permutation(log.students) % count
    held: list[Bools] = []
    for fold in range(count):
        held.append(fold_of[log.answers.students] == fold)
        if np.sum(held) >= _ENOUGH_ANSWERS and (fold_of <= fold).sum() >= _ENOUGH_STUDENTS:
            break
    return held


def hold_out(
    models: Mapping[str, SkillModel], training: AnswerLog, log: AnswerLog, *, reviews: bool = False
) -> HeldOut:
    """Serve the validation `log` with models that were fitted on `training`.

    `reviews` is that of `answers_ahead`.
    """
    questions, typical = log.questions, Questions.typical(log.questions.skills)
    logits, typical_logits = {}, {}
    before, after = log.traced(Blend(models, {}))
    after = after.per_pair(questions)
    for name in models:
        model = Blend(models, {name: 1.0})
        logits[name] = logit(model.predict(before, questions))
        typical_logits[name] = logit(model.predict(after, typical))
    return HeldOut(
        log.students,
        log.correct,
        _baseline(training, questions),
        logits,
        typical_logits,
        questions.skills,
        log.answers.students[questions.owners],
        log.answers.slots,
        log.practice,
        *answers_ahead(log, reviews=reviews),
    )


def joined(parts: Sequence[HeldOut]) -> HeldOut:
    """All folds as one."""

    def each(field: str) -> list[Any]:
        return [getattr(part, field) for part in parts]

    def by_model(field: str) -> dict[str, Floats]:
        return {
            name: np.concatenate([own[name] for own in each(field)]) for name in parts[0].logits
        }

    def kept_apart(field: str) -> Ints:
        return np.concatenate([own * len(parts) + fold for fold, own in enumerate(each(field))])

    firsts = np.cumsum([0, *map(len, each("lasts"))])
    return HeldOut(
        sum(each("students")),
        np.concatenate(each("correct")),
        np.concatenate(each("baseline")),
        by_model("logits"),
        by_model("typical_logits"),
        np.concatenate(each("skills")),
        kept_apart("pair_students"),
        kept_apart("slots"),
        Practice(*np.concatenate(each("practice"), axis=1)),
        np.concatenate(each("rights_ahead")),
        np.concatenate(each("answers_ahead")),
        np.concatenate(
            [lasts + first for lasts, first in zip(each("lasts"), firsts, strict=False)]
        ),
    )


def _baseline(training: AnswerLog, questions: Questions) -> Floats:
    overall = (training.correct.sum() + 1) / (len(training) + 2)
    skills, rows = training.questions.skills, training.skills.rows
    rights = np.bincount(skills, training.correct[training.questions.owners], rows)
    shares = (rights + 2 * overall) / (np.bincount(skills, minlength=rows) + 2)
    counts = questions.skill_counts()
    mean = questions.total(shares[questions.skills]) / np.maximum(counts, 1)
    return np.where(counts, mean, overall)


def answers_ahead(log: AnswerLog, *, reviews: bool) -> tuple[Floats, Floats, Ints]:
    """The last three fields of `HeldOut`.

    With `reviews`, what comes after a break is taken for one, which shows what was forgotten and
    not what was known. Practice then ends at each break.
    """
    order = log.answers.slots.argsort(kind="stable")
    begins = np.diff(log.answers.slots[order], prepend=-1) != 0
    runs = (begins | reviews & (log.questions.rest[order] > HOUR)).cumsum()
    places, ends = np.arange(len(order)), runs.searchsorted(runs, "right") - 1
    last = np.minimum(places + FORECAST_HORIZON, ends)
    rights_so_far = log.correct[log.questions.owners][order].cumsum()
    rights, answers = np.empty((2, len(order)))
    rights[order], answers[order] = rights_so_far[last] - rights_so_far, last - places
    return rights, answers, order[ends][order.argsort()]
