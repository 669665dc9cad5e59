"""Prefixes as the tensors that the network is trained on."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from learnstream.models.arrays import Floats, Ints
from learnstream.models.posttest.encoding import ABSENT
from learnstream.models.vocabulary import UNKNOWN
from learnstream.training.posttest.prefixes import Prefixes
from learnstream.training.posttest.targets import Targets

LONGEST_PLAY = 10_000
"""The network is trained on this many of a student's events at most, which bounds memory."""

_STEPS_IN_A_BATCH = 2**16
_LENGTH_JITTER = 0.15


class Batch(NamedTuple):
    """Some students' plays. The first three fields are the module's arguments."""

    steps: Tensor
    lengths: Tensor
    context: Tensor
    offsets: Tensor


class Examples(NamedTuple):
    """All that a network is trained on.

    `context` and `offsets` are versions (without, with the profile) by students by stages.
    """

    prefixes: Prefixes
    targets: Targets
    token_rows: int
    context: Floats
    offsets: Floats

    @property
    def inputs(self) -> int:
        """The width of a step: its tokens as ones, then its scores."""
        return int(self.token_rows + self.prefixes.events.scores.shape[1])

    def play_lengths(self, students: Ints) -> Ints:
        lengths: Ints = np.minimum(self.prefixes.lengths[students, -1], LONGEST_PLAY)
        return lengths

    def groups(
        self, students: Ints, size: int, random: np.random.Generator | None = None
    ) -> Iterator[Ints]:
        """Students with plays of like length, so that little is padding; shuffled by `random`."""
        lengths = self.play_lengths(students)
        jitter = random.lognormal(0, _LENGTH_JITTER, len(students)) if random else 1
        groups = [
            part
            for group in _split(students[(lengths * jitter).argsort()], size)
            for part in _split(group, _STEPS_IN_A_BATCH // int(self.play_lengths(group).max()))
        ]
        for number in random.permutation(len(groups)) if random else range(len(groups)):
            yield groups[number]

    def batch(self, students: Ints, versions: Ints | int, unknown: float = 0.0) -> Batch:
        """`unknown` is the share of tokens that are replaced by the unknown one."""
        events, lengths = self.prefixes.events, self.play_lengths(students)
        moves = np.minimum(np.arange(lengths.max())[:, None], lengths - 1)
        rows = self.prefixes.starts[students] + moves
        tokens = torch.from_numpy(events.tokens[rows])
        if unknown:
            tokens[(torch.rand(tokens.shape) < unknown) & (tokens != ABSENT)] = UNKNOWN
        steps = torch.zeros(*rows.shape, self.inputs)
        steps.scatter_add_(-1, tokens, torch.ones(tokens.shape))
        steps[..., self.token_rows :] = torch.from_numpy(events.scores[rows])
        return Batch(
            steps,
            torch.from_numpy(np.minimum(self.prefixes.lengths[students], LONGEST_PLAY)),
            torch.from_numpy(self.context[versions, students]),
            torch.from_numpy(self.offsets[versions, students]),
        )


def _split(students: Ints, largest: int) -> list[Ints]:
    return np.array_split(students, math.ceil(len(students) / largest))
