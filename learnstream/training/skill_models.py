"""The skill models: fitted on folds, weighed and calibrated, then fitted on everyone."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import count

import numpy as np

from learnstream.engine.engine import Engine
from learnstream.models.arrays import Bools, Floats, logit, sigmoid
from learnstream.models.bundle import BEST, Bundle, starter_models
from learnstream.models.skills.model import SkillModel
from learnstream.models.vocabulary import UNKNOWN
from learnstream.schemas.training import TrainSettings
from learnstream.training.answer_log import AnswerLog
from learnstream.training.blend import Weighting, equal_weights, fit_blend
from learnstream.training.forecast import fit_forecast, uncalibrated
from learnstream.training.metrics import AreaUnderCurve, defined
from learnstream.training.regression import log_loss
from learnstream.training.report import (
    BASELINE,
    FEWEST_ANSWERS,
    FEWEST_STUDENTS,
    Score,
    SkillReport,
    Validation,
)
from learnstream.training.serving import Practised, practised, serve_log
from learnstream.training.skills.registry import fitter
from learnstream.training.skills.task import Task
from learnstream.training.starter import StarterRun, fit_starter_share
from learnstream.training.stops import compare_stops
from learnstream.training.validation import HeldOut, folds, hold_out, joined
from learnstream.tutoring.contents import CourseItem

_MOST_VARIETY = 5


def fit_skill_models(
    log: AnswerLog,
    names: list[str],
    settings: TrainSettings,
    progress: Callable[[float], None],
    items: Mapping[str, CourseItem] | None,
    starter_leads: bool = False,
) -> tuple[Bundle, SkillReport]:
    """A bundle of the named models, and how they did on validation students.

    On a tutor's log the starter leads in any case.
    """
    splits = folds(log, settings.seed)
    shares_done = (fits / (len(names) * (len(splits) + 1)) for fits in count(1))
    starter = StarterRun.along(log, items)
    is_tutors = bool(splits) and starter.stops_were_obeyed(log)
    starter_leads |= is_tutors
    fold_models, parts, layers = [], [], []
    for fold, held in enumerate(splits, 1):
        training, validation = log.where(~held), log.where(held)
        task = Task(training, settings, validation, fold, is_tutors_log=is_tutors)
        fold_models.append(_fit(task, names, progress, shares_done))
        parts.append(hold_out(fold_models[-1], training, validation, reviews=is_tutors))
        layers.append(StarterRun.along(training, items).layer if starter_leads else None)
    task = Task(log, settings, folds=fold_models, is_tutors_log=is_tutors)
    models = _fit(task, names, progress, shares_done)

    bundle = Bundle(
        course=log.events[0].course,
        skills=log.skills,
        items=log.items,
        timed=log.timed,
        skill_models=models if log.skills.names else starter_models() | models,
        blend_weights=equal_weights(names).weights,
        forecasts=dict.fromkeys([BEST, *names], uncalibrated(log.skills.rows)),
        variety=_variety(log),
        layer=starter.layer if starter_leads else None,
        starter_share=1.0 * starter_leads,
    )
    checked = None
    if parts:
        joint = joined(parts)
        bundle, scores = _calibrate(bundle, joint)
        served = [
            _serve(replace(bundle, skill_models=own, layer=layer), log.where(held), items)
            for held, own, layer in zip(splits, fold_models, layers, strict=True)
        ]
        if starter_leads:
            chances = np.concatenate([fold.predicted for fold in served])
            trained = Weighting(dict(bundle.blend_weights), bundle.blend_intercept).logits(
                joint.logits
            )
            share = fit_starter_share(chances, trained, joint.correct)
            bundle = replace(bundle, starter_share=share)
            scores[BEST] = _score(share * logit(chances) + (1 - share) * trained, joint.correct)
        pairs = [pair for fold in served for pair in fold.pairs]
        stops = compare_stops(pairs, practised(starter.served).pairs) if pairs else None
        checked = Validation(joint.students, len(joint.correct), scores, stops, is_tutors)
    sizes = log.students, len(log), len(log.skills.names), len(log.items.names)
    return bundle, SkillReport(*sizes, names, checked, _sparse_skills(log))


def _serve(bundle: Bundle, log: AnswerLog, items: Mapping[str, CourseItem] | None) -> Practised:
    """Learning adds little to a fitted bundle, and without it students go side by side."""
    return practised(serve_log(Engine([bundle], learn=False), log.events, items))


def _fit(
    task: Task, names: list[str], progress: Callable[[float], None], shares_done: Iterator[float]
) -> dict[str, SkillModel]:
    models = {}
    for name in names:
        models[name] = task.once(fitter(name))
        progress(next(shares_done))
    return models


def _calibrate(bundle: Bundle, held: HeldOut) -> tuple[Bundle, dict[str, Score]]:
    blend = fit_blend(held.logits, held.correct)
    predictors = {BEST: blend} | {name: Weighting({name: 1.0}) for name in held.logits}
    scores = {
        name: _score(how.logits(held.logits), held.correct) for name, how in predictors.items()
    }
    scores[BASELINE] = _score(logit(held.baseline), held.correct)

    forecasts = bundle.forecasts
    if len(held.slots):
        chances = {
            name: sigmoid(how.logits(held.typical_logits)) for name, how in predictors.items()
        }
        forecasts = {
            name: fit_forecast(chances[name], chances[BEST], held, bundle.skills.rows)
            for name in chances
        }
    bundle = replace(
        bundle, blend_weights=blend.weights, blend_intercept=blend.intercept, forecasts=forecasts
    )
    return bundle, scores


def _variety(log: AnswerLog) -> dict[str, int]:
    """How many different items each skill has, up to a few."""
    items = log.questions.items[log.questions.owners]
    met = np.unique((log.questions.skills * log.items.rows + items)[items != UNKNOWN])
    counts = np.bincount(met // log.items.rows, minlength=log.skills.rows)[1:].tolist()
    return {
        name: min(count, _MOST_VARIETY)
        for name, count in zip(log.skills.names, counts, strict=True)
        if count
    }


def _score(logits: Floats, correct: Bools) -> Score:
    auc = defined(AreaUnderCurve(logits, correct)(np.ones(len(correct))))
    brier = (sigmoid(logits) - correct) ** 2
    return Score(auc, float(log_loss(logits, correct).mean()), float(brier.mean()))


def _sparse_skills(log: AnswerLog) -> list[str]:
    answers = np.bincount(log.questions.skills, minlength=log.skills.rows)
    students = np.bincount(log.slot_skills, minlength=log.skills.rows)
    sparse = (answers < FEWEST_ANSWERS) | (students < FEWEST_STUDENTS)
    return [name for name in log.skills.names if sparse[log.skills.row(name)]]
