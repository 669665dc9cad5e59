"""The network in torch, reading whole plays at once."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from learnstream.schemas.posttest_settings import Attention


class Shape(NamedTuple):
    """What the paper's grid search chooses."""

    units: int
    dense: int
    dropout: float


class PostTestModule(nn.Module):
    """`engine.posttest.network.Network` gives the same numbers one event at a time."""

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
