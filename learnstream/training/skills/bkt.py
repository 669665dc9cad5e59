"""BKT by expectation maximisation from several starts."""

from collections import Counter
from itertools import pairwise

import numpy as np

from learnstream.models.arrays import Bools, Floats, Ints
from learnstream.models.online.model import STARTER_PARAMETERS
from learnstream.models.skills.bkt import AS_THE_SKILL, BKT
from learnstream.models.vocabulary import UNKNOWN
from learnstream.schemas.training import BKT_PARAMETERS, BKTSettings
from learnstream.training.answer_log import AnswerLog
from learnstream.training.skills.bkt_em import Rules, climb
from learnstream.training.skills.bkt_expectation import FORGET, GUESS, SLIP, TINY, Runs, expect
from learnstream.training.skills.bkt_wrong_runs import can_be_kept, highest_ratios
from learnstream.training.skills.task import Task

_UNDER_HALF = 0.499
_NEVER_CERTAIN = 1e-4
_SOME_FORGETTING = 0.02
_HIGHEST_START = np.array([0.95, 0.5, 0.8, 0.4, 0.1])
_TRIAL_ROUNDS = 3
_FINALISTS = 3
_MOST_ROUNDS = 100
_PER_ITEM_STEPS = 40
_EMISSIONS = [GUESS, SLIP]


def fit_bkt(task: Task) -> BKT:
    """Each skill's parameters, and each item's if the settings ask for them."""
    fitted, rules = fit_runs(*runs_by_skill(task.log), task.settings, task.random())
    if task.settings.bkt_per_item and task.log.items.names:
        return _with_items(task.log, fitted, rules)
    return BKT(*fitted.T.copy())


def fit_runs(
    runs: Runs, spans: Ints, settings: BKTSettings, random: np.random.Generator
) -> tuple[Floats, Rules]:
    """Fit all skills as one, then each skill under rules that shrink it toward those values."""
    rules = rules_of(settings)
    everything = np.array([[0, len(runs.repeats)]])
    (pooled,), _ = climb(runs, everything, rules.centre[None], rules, _MOST_ROUNDS)
    rules = rules._replace(centre=pooled)

    shape = (len(spans), settings.bkt_starts, len(BKT_PARAMETERS))
    starts = random.uniform(0.05, 1, shape) * _HIGHEST_START
    starts[:, 0] = pooled
    finalists = _ranked(runs, spans, starts, rules, _TRIAL_ROUNDS)[:, :_FINALISTS]
    fitted = _ranked(runs, spans, finalists, rules, _MOST_ROUNDS)[:, 0]
    fitted[spans[:, 0] == spans[:, 1]] = pooled
    return fitted, rules


def rules_of(settings: BKTSettings) -> Rules:
    """The settings' bounds, with shrinkage toward the starter bundle's values."""
    lowest, highest = np.zeros(5), np.ones(5)
    if settings.bkt_constrained:
        lowest[:FORGET], highest[:] = _NEVER_CERTAIN, 1 - _NEVER_CERTAIN
        highest[_EMISSIONS] = _UNDER_HALF
    if not settings.bkt_forgetting:
        highest[FORGET] = 0.0
    for name, bounds in settings.bkt_bounds().items():
        lowest[BKT_PARAMETERS.index(name)], highest[BKT_PARAMETERS.index(name)] = bounds
    common = STARTER_PARAMETERS | {"forget": _SOME_FORGETTING}
    centre = np.clip([common[name] for name in BKT_PARAMETERS], lowest, highest)
    constrained = settings.bkt_constrained
    doubting = constrained and can_be_kept(lowest)
    return Rules(lowest, highest, centre, settings.bkt_shrinkage, constrained, doubting)


def runs_by_skill(log: AnswerLog) -> tuple[Runs, Ints]:
    """`distinct_runs` of a log."""
    right = log.correct[log.questions.owners]
    return distinct_runs(log.answers.slots, log.slot_skills, right, log.skills.rows)


def distinct_runs(slots: Ints, slot_skills: Ints, right: Bools, rows: int) -> tuple[Runs, Ints]:
    """The different runs of answers that slots had, and each skill row's span of them."""
    order, edges = _by_slot(slots)
    answers = right[order].tobytes()
    given = (answers[first:last] for first, last in pairwise(edges.tolist()))
    counted = sorted(Counter(zip(slot_skills.tolist(), given, strict=True)).items())
    runs = Runs(
        np.frombuffer(bytearray().join(run for (_, run), _ in counted), bool),
        np.cumsum([0, *(len(run) for (_, run), _ in counted)]),
        np.array([repeats for _, repeats in counted], float),
    )
    bounds = np.searchsorted([skill for (skill, _), _ in counted], np.arange(rows + 1))
    return runs, np.stack([bounds[:-1], bounds[1:]], axis=1)


def _by_slot(slots: Ints) -> tuple[Ints, Ints]:
    """An order of the pairs that puts each run together, and the runs' edges in it."""
    return slots.argsort(kind="stable"), np.concatenate([[0], np.bincount(slots).cumsum()])


def _ranked(runs: Runs, spans: Ints, starts: Floats, rules: Rules, rounds: int) -> Floats:
    """Where each skill's starts lead, best first."""
    each = spans.repeat(starts.shape[1], axis=0)
    fitted, scores = climb(runs, each, starts.reshape(len(each), -1), rules, rounds)
    ranks = (-scores).reshape(starts.shape[:2]).argsort(axis=1, kind="stable")
    return np.take_along_axis(fitted.reshape(starts.shape), ranks[:, :, None], axis=1)


def _with_items(log: AnswerLog, fitted: Floats, rules: Rules) -> BKT:
    """Go on with a guess and slip for each item (Pardos and Heffernan, 2011).

    An item's values shrink toward those of its skills, which become those of a typical item.
    """
    order, edges = _by_slot(log.answers.slots)
    questions, owners = log.questions, log.questions.owners[order]
    right, items, skills = log.correct[owners], questions.items[owners], questions.skills[order]
    runs = Runs(right, edges, np.ones(len(log.slot_skills)))
    each_run = np.arange(len(log.slot_skills))[:, None] + (0, 1)
    answers = np.bincount(items, minlength=log.items.rows)[:, None]
    own = fitted[skills][:, _EMISSIONS]
    for _ in range(_PER_ITEM_STEPS):
        _, happened, did_not, mastered = expect(runs, each_run, fitted[log.slot_skills], own)
        by_skill = (_sums(log.slot_skills, counts, len(fitted)) for counts in (happened, did_not))
        fitted = rules.maximise(next(by_skill), next(by_skill), fitted)

        happened, did_not = np.zeros((2, len(items), len(BKT_PARAMETERS)))
        happened[:, GUESS], did_not[:, GUESS] = (1 - mastered) * right, (1 - mastered) * ~right
        happened[:, SLIP], did_not[:, SLIP] = mastered * ~right, mastered * right
        usual, happened, did_not = (
            _sums(items, values, len(answers)) for values in (fitted[skills], happened, did_not)
        )
        usual = usual / np.maximum(answers, 1)
        of_items = rules._replace(centre=usual, doubting=False)
        by_item = of_items.maximise(happened, did_not, usual)[:, _EMISSIONS]
        if rules.doubting:
            ratios = np.ones(len(by_item))
            np.minimum.at(ratios, items, highest_ratios(fitted)[skills])
            highest_slip = np.maximum(ratios * (1 - by_item[:, 0]), rules.lowest[SLIP])
            by_item[:, 1] = np.minimum(by_item[:, 1], highest_slip)
            highest_guess = np.maximum(1 - by_item[:, 1] / (ratios + TINY), rules.lowest[GUESS])
            by_item[:, 0] = np.minimum(by_item[:, 0], highest_guess)
        by_item[UNKNOWN] = by_item[answers[:, 0] == 0] = AS_THE_SKILL
        own = np.where(items[:, None] == UNKNOWN, fitted[skills][:, _EMISSIONS], by_item[items])
    prior, learn, guess, slip, forget = fitted.T.copy()
    return BKT(prior, learn, guess, slip, forget, by_item)


def _sums(rows: Ints, values: Floats, size: int) -> Floats:
    return np.stack([np.bincount(rows, column, size) for column in values.T], axis=1)
