"""Fitting a post-test model from play and test results."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np
import torch

from learnstream.engine.arrays import Floats, Ints
from learnstream.engine.posttest.model import PostTestModel
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Event
from learnstream.schemas.posttest import PostTestSheet
from learnstream.schemas.posttest_settings import PostTestSettings
from learnstream.training.posttest.batches import Examples
from learnstream.training.posttest.calibration import (
    HeldOut,
    fit_margins,
    held_out_correction,
    held_out_network,
)
from learnstream.training.posttest.descent import (
    Member,
    Recipe,
    outputs_for,
    train_member,
)
from learnstream.training.posttest.groundwork import lay_groundwork
from learnstream.training.posttest.plays import match_plays
from learnstream.training.posttest.prefixes import WITH_PROFILE, WITHOUT_PROFILE
from learnstream.training.posttest.recipes import ENSEMBLE, recipes_for
from learnstream.training.posttest.report import PostTestReport
from learnstream.training.posttest.targets import make_targets
from learnstream.training.posttest.vocabulary import read_play

FEWEST_RESULTS = 10

_FOLDS = 5
_DEFAULTS = PostTestSettings()


def fit_posttest(
    events: Iterable[Event],
    sheet: PostTestSheet,
    settings: PostTestSettings = _DEFAULTS,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> tuple[PostTestModel, PostTestReport]:
    """Fit to one course's events, in applying order. `progress` is told the share that is done."""
    matched = match_plays(events, sheet)
    if len(matched.plays) < FEWEST_RESULTS:
        raise InputError(f"{matched.counts}; the post-test model needs {FEWEST_RESULTS}")
    plays = [read_play(own) for own in matched.plays.values()]
    recipes = recipes_for(settings, sum(len(play.moves) for play in plays))
    corrects, loss = recipes[0].corrects, recipes[0].loss
    if not (sheet.items or corrects or loss == "single-task"):
        raise InputError(
            f"{settings.posttest_model} predicts each item, but the post-test has only totals; "
            "use the default or a single-task model"
        )
    targets = make_targets(sheet, [sheet.results[name] for name in matched.plays], loss)
    groundwork = lay_groundwork(plays, targets, with_linear_path=corrects)

    random = np.random.default_rng(seed)
    folds = _folds(targets.scores, random)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        recipe, members = _best_ensemble(groundwork.examples, recipes, folds, random, progress)
    held_out = _held_out(groundwork.examples, members, folds, corrects)
    modules = [member.module for member in members]
    model = groundwork.model(modules, held_out.trust, fit_margins(held_out, targets))

    rmse, baseline = _errors(held_out, targets.scores)
    weights = zip(sheet.items, members[0].loss_weights.tolist(), strict=False)
    return model, PostTestReport(
        log_students=matched.log_students,
        sheet_students=matched.sheet_students,
        matched=len(plays),
        events_after_test=matched.events_after_test,
        validation_students=len(held_out.students),
        rmse=rmse,
        baseline_rmse=baseline,
        r2=1 - (rmse / baseline) ** 2 if baseline else 0.0,
        loss_weights=dict(weights) if loss == "uncertainty" else {},
        **recipe.shape._asdict(),
    )


def _folds(scores: Floats, random: np.random.Generator) -> Ints:
    """Each student's fold. Every fold gets one of each run of neighbours in score."""
    ranked = np.lexsort([random.random(len(scores)), scores])
    runs = np.tile(np.arange(_FOLDS), (-(-len(scores) // _FOLDS), 1))
    folds: Ints = random.permuted(runs, axis=1).ravel()[ranked.argsort()]
    return folds


def _best_ensemble(
    examples: Examples,
    recipes: Sequence[Recipe],
    folds: Ints,
    random: np.random.Generator,
    progress: Callable[[float], None] | None,
) -> tuple[Recipe, list[Member]]:
    """Member number n is validated on fold n."""
    jobs = list(product(recipes, range(ENSEMBLE if recipes[0].corrects else 1)))
    ensembles: dict[Recipe, list[Member]] = {recipe: [] for recipe in recipes}
    done = 0.0

    def advance(share: float) -> None:
        nonlocal done
        done = max(done, (sum(map(len, ensembles.values())) + share) / len(jobs))
        if progress:
            progress(done)

    for recipe, fold in jobs:
        split = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        ensembles[recipe].append(train_member(examples, recipe, split, random, advance))
        advance(0)
    return min(ensembles.items(), key=lambda tried: sum(member.error for member in tried[1]))


def _held_out(
    examples: Examples, members: Sequence[Member], folds: Ints, corrects: bool
) -> HeldOut:
    outputs = np.zeros_like(examples.offsets)
    for (fold, member), version in product(enumerate(members), (WITHOUT_PROFILE, WITH_PROFILE)):
        own = np.flatnonzero(folds == fold)
        outputs[version, own] = outputs_for(member.module, examples, own, version)
    validation = np.flatnonzero(folds < len(members))
    if corrects:
        return held_out_correction(examples.offsets, outputs, examples.targets, validation)
    return held_out_network(outputs, examples.targets, validation)


def _errors(held_out: HeldOut, scores: Floats) -> tuple[float, float]:
    """The root mean squared error after all play, and that of the other students' mean."""
    from_mean = (scores[held_out.students] - scores.mean()) * len(scores) / (len(scores) - 1)
    errors = np.stack([held_out.errors[WITH_PROFILE, :, -1], from_mean])
    model, baseline = np.sqrt((errors**2).mean(axis=1)).tolist()
    return model, baseline
