"""Fitting a post-test model from play and test results."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np
import torch

from learnstream.engine.arrays import Floats, Ints
from learnstream.engine.posttest.encoding import FIRST_TOKEN, Encoder
from learnstream.engine.posttest.linear import LinearPath
from learnstream.engine.posttest.model import PostTestModel
from learnstream.engine.posttest.tallies import Tallies
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Event
from learnstream.schemas.posttest import PostTestSheet
from learnstream.schemas.posttest_settings import PostTestSettings
from learnstream.training.posttest.batches import Examples
from learnstream.training.posttest.calibration import (
    calibration_students,
    fit_margins,
    network_trust,
)
from learnstream.training.posttest.descent import (
    Member,
    Recipe,
    outputs_for,
    train_member,
)
from learnstream.training.posttest.export import export_network
from learnstream.training.posttest.linear import fit_linear
from learnstream.training.posttest.plays import match_plays
from learnstream.training.posttest.prefixes import (
    WITH_PROFILE,
    WITHOUT_PROFILE,
    Prefixes,
    make_prefixes,
)
from learnstream.training.posttest.recipes import ENSEMBLE, recipes_for
from learnstream.training.posttest.report import PostTestReport
from learnstream.training.posttest.tallies import fit_tallies, of_answers, play_counter
from learnstream.training.posttest.targets import Targets, make_targets
from learnstream.training.posttest.vocabulary import fit_encoder, fit_profile_encoder, read_play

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
    encoder, profile = fit_encoder(plays), fit_profile_encoder(plays)
    prefixes = make_prefixes(plays, encoder, profile)

    random = np.random.default_rng(seed)
    folds = _folds(targets.scores, random)
    examples, tallies, linear = _examples(encoder, prefixes, targets, corrects)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        recipe, members = _best_ensemble(examples, recipes, folds, random, progress)
    trust, students, predicted = _held_out(examples, members, folds, corrects)

    network = export_network([member.module for member in members], examples.token_rows, trust)
    margins = fit_margins(predicted, targets, students)
    model = PostTestModel(
        encoder, profile, tallies, linear, network, targets.marking, prefixes.stages, margins
    )
    rmse, baseline = _errors(predicted[WITH_PROFILE, :, -1], targets.scores, students)
    weights = zip(sheet.items, members[0].loss_weights.tolist(), strict=False)
    return model, PostTestReport(
        log_students=matched.log_students,
        sheet_students=matched.sheet_students,
        matched=len(plays),
        events_after_test=matched.events_after_test,
        validation_students=len(students),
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


def _examples(
    encoder: Encoder, prefixes: Prefixes, targets: Targets, with_linear_path: bool
) -> tuple[Examples, Tallies, LinearPath | None]:
    if with_linear_path:
        tallies, totals = fit_tallies(encoder, prefixes)
        linear, known, offsets = fit_linear(totals, of_answers(encoder, tallies), prefixes, targets)
    else:
        tallies, linear = play_counter(encoder), None
        known = np.stack([np.zeros_like(prefixes.profiles), prefixes.profiles])
        offsets = np.zeros((*known.shape[:-1], targets.shares.shape[1]), np.float32)
    completeness = np.stack([np.zeros_like(prefixes.completeness), prefixes.completeness])
    context = np.concatenate([known, completeness], axis=-1)
    token_rows = FIRST_TOKEN + len(encoder.tokens)
    return Examples(prefixes, targets, token_rows, context, offsets), tallies, linear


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
) -> tuple[float, Ints, Floats]:
    """The network's weight, the students to calibrate on, and their scores by version and stage."""
    outputs, targets = np.zeros_like(examples.offsets), examples.targets
    for (fold, member), version in product(enumerate(members), (WITHOUT_PROFILE, WITH_PROFILE)):
        own = np.flatnonzero(folds == fold)
        outputs[version, own] = outputs_for(member.module, examples, own, version)
    trust, students = 1.0, np.flatnonzero(folds < len(members))
    if corrects:
        own_parts = examples.offsets[WITH_PROFILE, students], outputs[WITH_PROFILE, students]
        trust = network_trust(*own_parts, targets, students)
        students = calibration_students(students, len(folds))
    shares = targets.marking.shares(examples.offsets[:, students] + trust * outputs[:, students])
    return trust, students, targets.marking.score(shares)


def _errors(predicted: Floats, scores: Floats, students: Ints) -> tuple[float, float]:
    """The root mean squared error of the predictions, and of the mean score."""
    errors = np.stack([predicted, np.full(len(students), scores.mean())]) - scores[students]
    model, baseline = np.sqrt((errors**2).mean(axis=1)).tolist()
    return model, baseline
