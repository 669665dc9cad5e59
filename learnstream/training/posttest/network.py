"""The network in torch, which reads whole plays at once, and its export for serving."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor, nn

from learnstream.models.arrays import Floats
from learnstream.models.posttest import parts
from learnstream.schemas.posttest_settings import Attention

_GATES = 4


class Shape(NamedTuple):
    """What the paper's grid search chooses."""

    units: int
    dense: int
    dropout: float


class PostTestModule(nn.Module):
    """The trainable form of `parts.Network`, which gives the same numbers one event at a time."""

    def __init__(
        self, inputs: int, context: int, outputs: int, shape: Shape, attention: Attention
    ) -> None:
        super().__init__()
        self.first = nn.LSTM(inputs, shape.units)
        self.second = nn.LSTM(shape.units, shape.units)
        self.attention = None
        if attention != "none":
            width = shape.units if attention == "matrix" else 1
            self.attention = nn.Sequential(
                nn.Linear(shape.units, width), nn.Tanh(), nn.Linear(width, 1, bias=False)
            )
        self.dropout = nn.Dropout(shape.dropout)
        self.dense = nn.Linear(shape.units + context, shape.dense)
        self.output = nn.Linear(shape.dense, outputs)

    def forward(self, steps: Tensor, lengths: Tensor, context: Tensor) -> Tensor:
        """The outputs after each prefix.

        `steps` is time by students by inputs; `lengths` and `context` are students by prefixes.
        """
        first, _ = self.first(steps)
        second, _ = self.second(first)
        pooled = self._pool((first + second).transpose(0, 1), lengths)
        hidden = torch.tanh(self.dense(torch.cat([self.dropout(pooled), context], dim=-1)))
        outputs: Tensor = self.output(self.dropout(hidden))
        return outputs

    def _pool(self, states: Tensor, lengths: Tensor) -> Tensor:
        some = lengths.clamp(min=1)[..., None]
        if self.attention is None:
            pooled = states.take_along_dim(some - 1, dim=1)
        else:
            inside = torch.arange(states.shape[1]) < some
            scores = self.attention(states).transpose(1, 2)
            pooled = scores.where(inside, -torch.inf).softmax(dim=-1) @ states
        return pooled * (lengths > 0)[..., None]


def export_network(
    members: Sequence[PostTestModule], token_rows: int, weight: float
) -> parts.Network:
    """One network whose outputs are the members' mean times `weight`.

    Only a single member can have attention.
    """
    states = [member.state_dict() for member in members]
    units = members[0].first.hidden_size

    def of(name: str) -> list[Floats]:
        return [state[name].numpy().T.copy() for state in states]

    def bias(layer: str) -> Floats:
        return _by_gate(
            np.hstack(of(f"{layer}.bias_ih_l0")) + np.hstack(of(f"{layer}.bias_hh_l0")), units
        )

    def unconnected(name: str) -> Floats:
        return _by_gate(block_diag(*of(name)), units)

    inputs = _by_gate(np.hstack(of("first.weight_ih_l0")), units)
    dense = of("dense.weight")
    attention = None
    if members[0].attention:
        (weights,), (biases,) = of("attention.0.weight"), of("attention.0.bias")
        attention = parts.Attention(weights, biases, of("attention.2.weight")[0].ravel())
    return parts.Network(
        token_gates=inputs[:token_rows],
        score_gates=inputs[token_rows:],
        first_bias=bias("first"),
        first_recurrent=unconnected("first.weight_hh_l0"),
        second_gates=np.vstack([unconnected(f"second.weight_{part}_l0") for part in ("ih", "hh")]),
        second_bias=bias("second"),
        attention=attention,
        dense=np.vstack(
            [block_diag(*(own[:units] for own in dense)), np.hstack([own[units:] for own in dense])]
        ),
        dense_bias=np.hstack(of("dense.bias")),
        output=np.vstack(of("output.weight")) * (weight / len(members)),
        output_bias=np.mean(of("output.bias"), axis=0) * weight,
    )


def _by_gate(columns: Floats, units: int) -> Floats:
    """Columns that go member by member, reordered to go gate by gate."""
    return (
        columns.reshape(*columns.shape[:-1], -1, _GATES, units)
        .swapaxes(-2, -3)
        .reshape(columns.shape)
    )
