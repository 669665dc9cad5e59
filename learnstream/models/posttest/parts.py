"""The fitted parts of a post-test model, as a bundle stores them. `kernels` computes with them.

A table "by stage" has a row for each amount of play without a profile, then for each with one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, get_args, get_type_hints

from learnstream.models.arrays import Bools, Floats, Ints
from learnstream.models.parameters import Parameters, Stored

Key = tuple[str | None, ...]
"""A token, a column or a topic: its kind, then the names that the game gave it."""


@dataclass(frozen=True, eq=False)
class Composite(Parameters):
    """A model made of other models, each of which is stored under its field's name."""

    def stored(self) -> Stored:
        stored = super().stored()
        for name, part in list(stored.settings.items()):
            if isinstance(part, Parameters):
                stored.settings[name], tensors = part.stored()
                stored.tensors.update({f"{name}/{key}": value for key, value in tensors.items()})
        return stored

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        settings, tensors = dict(stored.settings), dict(stored.tensors)
        for name, hint in get_type_hints(cls).items():
            if settings.get(name) is not None and (kind := _part_type(hint)):
                keys = [key for key in tensors if key.startswith(f"{name}/")]
                own = {key.removeprefix(f"{name}/"): tensors.pop(key) for key in keys}
                settings[name] = kind.from_stored(Stored(settings[name], own))
        return cls(**settings, **tensors)


def _part_type(hint: object) -> type[Parameters] | None:
    kinds = (kind for kind in (hint, *get_args(hint)) if isinstance(kind, type))
    return next((kind for kind in kinds if issubclass(kind, Parameters)), None)


@dataclass(frozen=True, eq=False)
class Tallies(Parameters):
    """Running totals. Each adds up one amount over the events that have one of its tokens.

    The first counts the events with any known token: the amount of play seen.
    """

    counted: Bools
    """Token rows by tallies."""
    columns: Ints
    """Which of an event's amounts each tally adds."""


@dataclass(frozen=True, eq=False)
class LinearPath(Parameters):
    """A regression from tallies and profile to one ability, and from that to every item.

    An input becomes the feature `tanh((input - centre) / reach)`, so that no one input can carry a
    forecast away. Every table is by stage.
    """

    centre: Floats
    reach: Floats
    weights: Floats
    intercepts: Floats
    slopes: Floats


@dataclass(frozen=True, eq=False)
class TopicPath(Parameters):
    """A regression from a student's record on each topic to the test items that it bears on.

    A topic is ("skill", name), ("item", name), or `ALL_ANSWERS`.
    """

    topics: Sequence[Key]
    links: Floats
    """Topics by outputs: how far each topic bears on each test item."""
    weights: Floats
    """By stage, then topics by the columns of a record."""
    usual: Floats
    """By stage, then topics: what the weights give for an average student."""


@dataclass(frozen=True, eq=False)
class Attention(Parameters):
    """A softmax over all of a student's steps, each scored as `v · tanh(W h + b)`.

    In simple attention `W` has one column.
    """

    weights: Floats
    bias: Floats
    vector: Floats


@dataclass(frozen=True, eq=False)
class Network(Composite):
    """Two LSTM layers with a residual connection, pooling, and one tanh layer (Geden et al., 2020).

    An ensemble is one wide network whose members' units are not connected.
    """

    token_gates: Floats
    score_gates: Floats
    first_bias: Floats
    first_recurrent: Floats
    second_gates: Floats
    """Reads both hidden states."""
    second_bias: Floats
    attention: Attention | None
    dense: Floats
    dense_bias: Floats
    output: Floats
    output_bias: Floats
