"""Training one network, with early stopping on the squared error of validation scores."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from learnstream.models.arrays import Floats, Ints, logit
from learnstream.schemas.posttest_settings import Attention, Loss
from learnstream.training.posttest.batches import Examples
from learnstream.training.posttest.network import PostTestModule, Shape
from learnstream.training.posttest.prefixes import WITH_PROFILE, WITHOUT_PROFILE

_MISSING_PROFILES = 0.15
_UNKNOWN_TOKENS = 0.03
_BATCHES_IN_AN_EPOCH = 32
_BATCH_SIZES = (16, 256)
_LARGEST_GRADIENT = 1.0
_LOSS_WEIGHT_RATE = 0.02


class Recipe(NamedTuple):
    """How a network is built and trained."""

    loss: Loss
    attention: Attention
    shape: Shape
    corrects: bool
    """Whether it corrects a linear path, and so starts with outputs of zero."""
    whole_play: bool
    epochs: int
    patience: int
    learning_rate: float
    weight_decay: float
    averaged_epochs: float
    """The weights that are validated and kept are a running mean over about this many epochs."""


class Member(NamedTuple):
    """A trained network. `error` is its best on the validation students."""

    module: PostTestModule
    error: float
    loss_weights: Floats


def train_member(
    examples: Examples,
    recipe: Recipe,
    split: tuple[Ints, Ints],
    random: np.random.Generator,
    progress: Callable[[float], None],
) -> Member:
    """Train on the first students of `split`, and keep the epoch that suits the second best."""
    training, validation = split
    module = _new_module(examples, recipe, training)
    log_weights = torch.zeros(
        examples.offsets.shape[-1], requires_grad=recipe.loss == "uncertainty"
    )
    optimiser = torch.optim.AdamW(
        module.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
    )
    optimiser.add_param_group({"params": log_weights, "lr": _LOSS_WEIGHT_RATE, "weight_decay": 0})
    emphasis = _stage_emphasis(len(examples.prefixes.stages), recipe.whole_play)
    size = int(np.clip(len(training) // _BATCHES_IN_AN_EPOCH, *_BATCH_SIZES))
    averaged, pace = deepcopy(module), 1 / max(recipe.averaged_epochs * len(training) / size, 1)
    best, best_epoch = Member(module, np.inf, np.ones(0)), 0
    for epoch in range(recipe.epochs):
        for students in examples.groups(training, size, random):
            losses = _losses(module, examples, recipe, students, emphasis, random)
            optimiser.zero_grad()
            _weighted_loss(losses, log_weights).backward()  # type: ignore[no-untyped-call]
            nn.utils.clip_grad_norm_(module.parameters(), _LARGEST_GRADIENT * len(losses))
            optimiser.step()
            _move_towards(averaged, module, pace)
        error = float(_squared_errors(averaged, examples, validation) @ emphasis)
        if error < best.error:
            weights = log_weights.detach().exp().numpy()
            best, best_epoch = Member(deepcopy(averaged), error, weights), epoch
        progress((epoch + 1) / min(best_epoch + 1 + 2 * recipe.patience, recipe.epochs))
        if epoch - best_epoch >= recipe.patience:
            break
    return best


def _weighted_loss(losses: Tensor, log_weights: Tensor) -> Tensor:
    """`sum(w * L - log w)`, which is the plain sum while the weights stay at 1."""
    return (log_weights.exp() * losses - log_weights).sum()


@torch.no_grad()
def outputs_for(module: PostTestModule, examples: Examples, students: Ints, version: int) -> Floats:
    """The module's outputs for sorted `students`, by stage, without the offsets."""
    module.eval()
    outputs = np.empty((len(students), *examples.offsets.shape[2:]), np.float32)
    for group in examples.groups(students, len(students)):
        outputs[students.searchsorted(group)] = module(*examples.batch(group, version)[:3]).numpy()
    return outputs


def _new_module(examples: Examples, recipe: Recipe, training: Ints) -> PostTestModule:
    sizes = examples.inputs, examples.context.shape[-1], examples.offsets.shape[-1]
    module = PostTestModule(*sizes, recipe.shape, recipe.attention)
    shares = examples.targets.shares[training]
    usual = (np.nansum(shares, axis=0) + 0.5) / ((~np.isnan(shares)).sum(axis=0) + 1)
    start = usual if examples.targets.marking.linear else logit(usual)
    with torch.no_grad():
        module.output.weight.zero_()
        module.output.bias[:] = 0 if recipe.corrects else torch.from_numpy(start)
    return module


@torch.no_grad()
def _move_towards(averaged: nn.Module, module: nn.Module, pace: float) -> None:
    for mean, latest in zip(averaged.parameters(), module.parameters(), strict=True):
        mean.lerp_(latest, pace)


def _stage_emphasis(stages: int, whole_play: bool) -> Floats:
    """The whole play counts as much as all its prefixes together."""
    emphasis = np.full(stages, 0 if whole_play else 0.5 / (stages - 1), np.float32)
    emphasis[-1] = 1 - emphasis[:-1].sum()
    return emphasis


def _losses(
    module: PostTestModule,
    examples: Examples,
    recipe: Recipe,
    students: Ints,
    emphasis: Floats,
    random: np.random.Generator,
) -> Tensor:
    """One mean loss for each output. A missing mark adds nothing."""
    if recipe.whole_play:
        batch = examples.batch(students, WITH_PROFILE)
    else:
        missing = random.random(len(students)) < _MISSING_PROFILES
        versions = np.where(missing, WITHOUT_PROFILE, WITH_PROFILE)
        batch = examples.batch(students, versions, _UNKNOWN_TOKENS)
    outputs = module(*batch[:3]) + batch.offsets
    shares = torch.from_numpy(examples.targets.shares[students]).float()[:, None]
    known, shares = ~shares.isnan(), shares.nan_to_num().expand_as(outputs)
    if examples.targets.marking.linear:
        losses = (outputs - shares) ** 2
    else:
        losses = nn.functional.binary_cross_entropy_with_logits(outputs, shares, reduction="none")
    by_output = torch.from_numpy(emphasis) @ (losses * known).sum(dim=0)
    means: Tensor = by_output / known.sum(dim=(0, 1)).clamp(min=1)
    return means


def _squared_errors(module: PostTestModule, examples: Examples, students: Ints) -> Floats:
    """The mean for each stage."""
    marking = examples.targets.marking
    outputs = outputs_for(module, examples, students, WITH_PROFILE)
    scores = marking.score(marking.shares(outputs + examples.offsets[WITH_PROFILE, students]))
    errors: Floats = ((scores - examples.targets.scores[students, None]) ** 2).mean(axis=0)
    return errors
