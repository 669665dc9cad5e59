"""Fitting the LSTM tracer: one network on each fold, and all of them in the final model."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from itertools import count, islice
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from learnstream.models.arrays import Ints
from learnstream.models.skills.logistic import LogisticTracer
from learnstream.models.skills.lstm import LSTMTracer
from learnstream.models.vocabulary import UNKNOWN
from learnstream.training.answer_log import AnswerLog
from learnstream.training.skills.logistic import fit_logistic, fit_with_features, seen_by
from learnstream.training.skills.lstm_network import UNITS, Network
from learnstream.training.skills.lstm_windows import Windows
from learnstream.training.skills.task import Task

_STUDENTS_FOR_A_VECTOR = 40
"""With fewer, a network that knows the item can tell a student's own answer from its absence in
the item's ease, which comes from the other students."""
_MOST_ITEM_VECTORS = 10_000
_PAUSES_READ = 0.98
_BATCHES = (32, 64)
"""The fewest and most windows in a step. A large log takes the larger, which costs less."""
_STEPS_IN_A_PASS = 48
_VALIDATION_BATCH = 256
_RATE_PER_ROOT_WINDOW = 7.5e-4
_DECAY = 0.05
_VECTOR_DECAY = 1.0
_AVERAGE_OVER = 3200
"""The network that is checked and kept is an average over the steps of about this many windows."""
_FEWEST_STEPS_BETWEEN_CHECKS = 20
_MOST_CHECKS = 15
_PATIENCE_IN_STEPS = 40
_WORTHWHILE_GAIN = 2.5e-4


def fit_lstm(task: Task) -> LSTMTracer:
    """Train a network, and keep it as it was at its best on the validation students, if any."""
    base = fit_logistic(task)
    if task.folds:
        return _together(base, [cast(LSTMTracer, models["lstm"]) for models in task.folds])
    item_rows, longest = frequent_item_rows(task.log), _longest_pause(task.log)
    training = Windows(task.log, task.once(fit_with_features)[1], item_rows, UNITS, longest)
    with _repeatably(int(task.random().integers(2**32))):
        network = Network(item_rows.max() + 1, task.log.skills.rows, training.steps)
        if task.validation:
            seen = seen_by(base, task.validation)
            network = _train(
                network, training, Windows(task.validation, seen, item_rows, UNITS, longest)
            )
    return served(base, network, item_rows, longest)


def served(
    base: LogisticTracer, network: Network, item_rows: Ints, longest_pause: float | None
) -> LSTMTracer:
    """The network in numpy."""
    return LSTMTracer(
        **vars(base), item_rows=item_rows[:, None], longest_pause=longest_pause, **network.arrays()
    )


def frequent_item_rows(log: AnswerLog) -> Ints:
    """A row from 1 for each item that enough students answered, and 0 for the others."""
    met = np.unique(log.answers.students * log.items.rows + log.questions.items)
    students = np.bincount(met % log.items.rows, minlength=log.items.rows)
    students[UNKNOWN] = 0
    commonest = (-students).argsort(kind="stable")[:_MOST_ITEM_VECTORS]
    frequent = commonest[students[commonest] >= _STUDENTS_FOR_A_VECTOR]
    rows = np.zeros(log.items.rows, np.intp)
    rows[frequent] = np.arange(len(frequent)) + 1
    return rows


def _longest_pause(log: AnswerLog) -> float | None:
    known = log.questions.pause[~np.isnan(log.questions.pause)]
    return float(np.quantile(known, _PAUSES_READ)) if len(known) else None


def _together(base: LogisticTracer, folds: Sequence[LSTMTracer]) -> LSTMTracer:
    firsts = np.cumsum([0, *(len(fold.item_vectors) for fold in folds[:-1])])
    own = {field.name for field in fields(LSTMTracer)} - vars(base).keys()
    stacked = own - {"item_rows", "skill_vectors", "longest_pause"}
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(fold, name) for fold in folds]) for name in stacked
    }
    read = (fold.longest_pause for fold in folds if fold.longest_pause is not None)
    return LSTMTracer(
        **vars(base),
        item_rows=np.hstack([fold.item_rows for fold in folds]) + firsts,
        skill_vectors=np.hstack([fold.skill_vectors for fold in folds]),
        longest_pause=min(read, default=None),
        **arrays,
    )


def _train(network: Network, training: Windows, validation: Windows) -> Network:
    vectors = [network.item_vectors, network.skill_vectors]
    layers = [weight for layer in network.children() for weight in layer.parameters()]
    groups: list[dict[str, Any]] = [
        {"params": vectors, "weight_decay": _VECTOR_DECAY},
        {"params": layers},
    ]
    batch = int(np.clip(len(training) // _STEPS_IN_A_PASS, *_BATCHES))
    rate = _RATE_PER_ROOT_WINDOW * math.sqrt(batch)
    optimiser = torch.optim.AdamW(groups, rate, weight_decay=_DECAY, fused=True)
    average = copy.deepcopy(network).eval()
    best, lowest, waited = copy.deepcopy(average), _loss(average, validation), 0

    steps = enumerate(_batches(len(training), batch))
    between_checks = max(math.ceil(len(training) / batch), _FEWEST_STEPS_BETWEEN_CHECKS)
    for _ in range(_MOST_CHECKS):
        for step, windows in islice(steps, between_checks):
            optimiser.zero_grad()
            binary_cross_entropy_with_logits(*network(training, windows)).backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            for kept, weight in zip(average.parameters(), network.parameters(), strict=True):
                kept.detach().lerp_(weight.detach(), max(batch / _AVERAGE_OVER, 4 / (step + 5)))
        loss = _loss(average, validation)
        waited = 0 if loss < lowest - _WORTHWHILE_GAIN else waited + between_checks
        if loss < lowest:
            best, lowest = copy.deepcopy(average), loss
        if waited >= _PATIENCE_IN_STEPS:
            break
    return best


def _batches(windows: int, size: int) -> Iterator[Tensor]:
    return (batch for _ in count() for batch in torch.split(torch.randperm(windows), size))


@torch.no_grad()
def _loss(network: Network, data: Windows) -> float:
    batches = torch.split(torch.arange(len(data)), _VALIDATION_BATCH)
    logits, correct = map(torch.cat, zip(*(network(data, batch) for batch in batches), strict=True))
    return binary_cross_entropy_with_logits(logits, correct).item()


@contextmanager
def _repeatably(seed: int) -> Iterator[None]:
    """On one thread, which such small batches suit, and with the caller's torch left as it was."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
