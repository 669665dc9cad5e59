"""The network of Geden, Emerson, Rowe, Azevedo and Lester (AAAI 2020), one event at a time."""

from dataclasses import dataclass

import numpy as np

from learnstream.engine.arrays import Floats
from learnstream.engine.lstm import lstm_step
from learnstream.engine.posttest.attention import Attention
from learnstream.engine.posttest.encoding import Encoded
from learnstream.engine.posttest.parts import Composite


@dataclass(frozen=True, eq=False)
class Network(Composite):
    """Two LSTM layers with a residual connection, pooling, and one tanh layer.

    A student's memory is both hidden states, both cells, and the sums of any attention.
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

    def start(self) -> Floats:
        """The memory before any event."""
        sums = self.attention.start() if self.attention else np.zeros(0)
        return np.concatenate([np.zeros_like(self.first_bias), sums.view(np.float32)])

    def project(self, events: Encoded) -> Floats:
        """The part of the first layer's gates that does not depend on the memory."""
        gates: Floats = events.scores @ self.score_gates
        gates += self.first_bias
        for slot in events.tokens.T:
            gates += self.token_gates.take(slot, axis=0)
        return gates

    def step(self, memory: Floats, projected: Floats) -> None:
        """Take in one event for each row of `memory`, in place."""
        first, second, first_cell, second_cell, sums = self._parts(memory)
        first[:], first_cell[:] = lstm_step(projected + first @ self.first_recurrent, first_cell)
        gates = memory[:, : len(self.second_gates)] @ self.second_gates + self.second_bias
        second[:], second_cell[:] = lstm_step(gates, second_cell)
        if self.attention:
            self.attention.step(sums.view(np.float64), first + second)

    def read(self, memory: Floats, context: list[Floats]) -> Floats:
        """The outputs before any sigmoid. `context` is joined to the pooled sequence."""
        first, second, _, _, sums = self._parts(memory)
        pooled = self.attention.pooled(sums.view(np.float64)) if self.attention else first + second
        hidden = np.tanh(np.concatenate([pooled, *context], axis=1) @ self.dense + self.dense_bias)
        outputs: Floats = hidden @ self.output + self.output_bias
        return outputs

    def _parts(self, memory: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        units = len(self.first_recurrent)
        return (
            memory[:, :units],
            memory[:, units : 2 * units],
            memory[:, 2 * units : 3 * units],
            memory[:, 3 * units : 4 * units],
            memory[:, 4 * units :],
        )
