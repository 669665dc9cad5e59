"""Fitting a post-test model from play and test results."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from learnstream.models.arrays import Floats, Ints
from learnstream.models.bundle import Bundle
from learnstream.models.posttest.model import PostTestModel
from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import PlayStruct
from learnstream.schemas.posttest import PostTestSheet
from learnstream.schemas.posttest_settings import DEFAULT_MODEL, VARIANTS, PostTestSettings
from learnstream.training.posttest.calibration import (
    HeldOut,
    fit_margins,
    held_out_alone,
    held_out_correction,
)
from learnstream.training.posttest.groundwork import lay_groundwork
from learnstream.training.posttest.plays import Matched, mastery_along, match_plays
from learnstream.training.posttest.prefixes import WITH_PROFILE
from learnstream.training.posttest.profile_effects import profile_effects
from learnstream.training.posttest.report import PostTestReport
from learnstream.training.posttest.targets import Targets, make_targets
from learnstream.training.posttest.vocabulary import read_play

FEWEST_RESULTS = 10

_FOLDS = 5
_DEFAULTS = PostTestSettings()
_FIXED_BKT = Bundle()


def tested_plays(
    events: Iterable[PlayStruct], sheet: PostTestSheet, settings: PostTestSettings
) -> tuple[Matched, Targets]:
    """The plays and marks that would be fitted; an `InputError` if they cannot be."""
    matched = match_plays(events, sheet)
    if len(matched.plays) < FEWEST_RESULTS:
        raise InputError(f"{matched.counts}; the post-test model needs {FEWEST_RESULTS}")
    default = settings.posttest_model == DEFAULT_MODEL
    loss = "multi-task" if default else VARIANTS[settings.posttest_model][0]
    if not (sheet.items or default or loss == "single-task"):
        raise InputError(
            f"{settings.posttest_model} predicts each item, but the post-test has only totals; "
            "use the default or a single-task model"
        )
    return matched, make_targets(sheet, [sheet.results[name] for name in matched.plays], loss)


def fit_posttest(
    events: Iterable[PlayStruct],
    sheet: PostTestSheet,
    settings: PostTestSettings = _DEFAULTS,
    seed: int = 0,
    progress: Callable[[float], None] = lambda _done: None,
    *,
    item_skills: Mapping[str, Sequence[str]] | None = None,
    skills: Bundle = _FIXED_BKT,
    networks: bool = True,
) -> tuple[PostTestModel, PostTestReport]:
    """Fit to one course's events, in applying order. `progress` is told the share that is done.

    `item_skills` may name the test's items. `skills` has the skill models that will be served
    beside this one. Only `networks` need torch.
    """
    matched, targets = tested_plays(events, sheet, settings)
    mastery = mastery_along(matched.plays, skills)
    plays = [read_play(own, mastery[name]) for name, own in matched.plays.items()]
    default = settings.posttest_model == DEFAULT_MODEL
    random = np.random.default_rng(seed)
    folds = _folds(targets.scores, random)
    work = lay_groundwork(plays, targets, folds, item_skills or {}, with_paths=default)

    network, shape, loss_weights, logits = None, None, {}, work.offsets
    if networks or not default:
        from learnstream.training.posttest.batches import Examples
        from learnstream.training.posttest.ensemble import train_ensemble
        from learnstream.training.posttest.network import export_network

        examples = Examples(work.prefixes, targets, work.token_rows, work.context, work.offsets)
        shape, members, validation, outputs = train_ensemble(
            examples, settings, folds, random, seed, progress
        )
        if default:
            held_out = held_out_correction(work.offsets, outputs, targets, validation)
        else:
            held_out = held_out_alone(outputs, targets, validation)
        logits = logits + held_out.trust * outputs
        network = export_network([one.module for one in members], work.token_rows, held_out.trust)
        if not default and VARIANTS[settings.posttest_model][0] == "uncertainty":
            loss_weights = dict(zip(sheet.items, members[0].loss_weights.tolist(), strict=True))
    else:
        held_out = held_out_alone(work.offsets, targets, np.arange(len(plays)))
        progress(1.0)
    model = work.model(network, fit_margins(held_out, targets))

    rmse, baseline = _errors(held_out, targets.scores)
    shares = targets.marking.shares(logits[WITH_PROFILE, :, -1])
    return model, PostTestReport(
        log_students=matched.log_students,
        sheet_students=matched.sheet_students,
        matched=len(plays),
        events_after_test=matched.events_after_test,
        validation_students=len(held_out.students),
        rmse=rmse,
        baseline_rmse=baseline,
        r2=1 - (rmse / baseline) ** 2 if baseline else 0.0,
        shape=shape,
        linked_items=int(work.topics.links[1:].any(axis=0).sum()) if work.topics else 0,
        profile_effects=profile_effects(model, plays),
        loss_weights=loss_weights,
        held_out=dict(zip(matched.plays, shares, strict=True)),
    )


def _folds(scores: Floats, random: np.random.Generator) -> Ints:
    """Each student's fold. Every fold gets one of each run of neighbours in score."""
    ranked = np.lexsort([random.random(len(scores)), scores])
    runs = np.tile(np.arange(_FOLDS), (-(-len(scores) // _FOLDS), 1))
    folds: Ints = random.permuted(runs, axis=1).ravel()[ranked.argsort()]
    return folds


def _errors(held_out: HeldOut, scores: Floats) -> tuple[float, float]:
    """The root mean squared error after all play, and that of the other students' mean."""
    from_mean = (scores[held_out.students] - scores.mean()) * len(scores) / (len(scores) - 1)
    errors = np.stack([held_out.errors[WITH_PROFILE, :, -1], from_mean])
    model, baseline = np.sqrt((errors**2).mean(axis=1)).tolist()
    return model, baseline
