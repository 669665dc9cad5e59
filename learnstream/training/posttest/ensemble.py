"""Choosing and training the post-test model's networks. This part needs torch."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch

from learnstream.models.arrays import Floats, Ints
from learnstream.schemas.posttest_settings import DEFAULT_MODEL, VARIANTS, PostTestSettings
from learnstream.training.posttest.batches import Examples
from learnstream.training.posttest.descent import Member, Recipe, outputs_for, train_member
from learnstream.training.posttest.network import Shape
from learnstream.training.posttest.prefixes import WITH_PROFILE, WITHOUT_PROFILE

ENSEMBLE = 2
PAPER_GRID = [Shape(*sizes) for sizes in product((32, 64, 128), (32, 64, 128), (0.33, 0.66))]

_PAPER_PATIENCE = 15
_LEAST_PATIENCE = 5
_PATIENCE_IN_EVENTS = 400_000


class Ensemble(NamedTuple):
    """Trained networks, and what each gave for the students that it was validated on."""

    shape: Shape
    members: list[Member]
    validation: Ints
    outputs: Floats
    """Versions by all students by stages by outputs; zero for students outside `validation`."""


def train_ensemble(
    examples: Examples,
    settings: PostTestSettings,
    folds: Ints,
    random: np.random.Generator,
    seed: int,
    progress: Callable[[float], None],
) -> Ensemble:
    """Member number n is validated on fold n. The caller's torch is left as it was."""
    recipes = _recipes(settings, len(examples.prefixes.events.tokens))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        recipe, members = _best_ensemble(examples, recipes, folds, random, progress)
    outputs = np.zeros_like(examples.offsets)
    for (fold, member), version in product(enumerate(members), (WITHOUT_PROFILE, WITH_PROFILE)):
        own = np.flatnonzero(folds == fold)
        outputs[version, own] = outputs_for(member.module, examples, own, version)
    return Ensemble(recipe.shape, members, np.flatnonzero(folds < len(members)), outputs)


def _recipes(settings: PostTestSettings, events: int) -> list[Recipe]:
    """One recipe, or one for each point of the grid. `events` is the size of an epoch."""
    recipe = Recipe(
        loss="multi-task",
        attention="none",
        shape=Shape(units=24, dense=32, dropout=0.2),
        corrects=True,
        whole_play=settings.posttest_whole_play,
        epochs=settings.posttest_epochs,
        patience=min(max(_PATIENCE_IN_EVENTS // events, _LEAST_PATIENCE), _PAPER_PATIENCE),
        learning_rate=8e-3,
        weight_decay=0.5,
        averaged_epochs=1.5,
    )
    if settings.posttest_model != DEFAULT_MODEL:
        loss, attention = VARIANTS[settings.posttest_model]
        recipe = recipe._replace(
            loss=loss,
            attention=attention,
            shape=Shape(units=32, dense=64, dropout=0.33),
            corrects=False,
            patience=_PAPER_PATIENCE,
            learning_rate=2e-3,
            weight_decay=0.0,
            averaged_epochs=0.0,
        )
    shapes = PAPER_GRID if settings.posttest_grid else [recipe.shape]
    return [recipe._replace(shape=shape) for shape in shapes]


def _best_ensemble(
    examples: Examples,
    recipes: Sequence[Recipe],
    folds: Ints,
    random: np.random.Generator,
    progress: Callable[[float], None],
) -> tuple[Recipe, list[Member]]:
    jobs = list(product(recipes, range(ENSEMBLE if recipes[0].corrects else 1)))
    ensembles: dict[Recipe, list[Member]] = {recipe: [] for recipe in recipes}
    done = 0.0

    def advance(share: float) -> None:
        nonlocal done
        done = max(done, (sum(map(len, ensembles.values())) + share) / len(jobs))
        progress(done)

    for recipe, fold in jobs:
        split = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        ensembles[recipe].append(train_member(examples, recipe, split, random, advance))
        advance(0)
    return min(ensembles.items(), key=lambda tried: sum(member.error for member in tried[1]))
