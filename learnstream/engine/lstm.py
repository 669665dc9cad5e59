"""One step of an LSTM layer, equal to `torch.nn.LSTM`."""

import numpy as np

from learnstream.engine.arrays import Floats, sigmoid


def lstm_step(gates: Floats, cell: Floats) -> tuple[Floats, Floats]:
    """The next (hidden, cell). `gates` is `W x + U h + b`, in torch's order along the last axis."""
    size = cell.shape[-1]
    opened = sigmoid(gates)
    candidate = np.tanh(gates[..., 2 * size : 3 * size])
    next_cell = opened[..., size : 2 * size] * cell + opened[..., :size] * candidate
    return opened[..., 3 * size :] * np.tanh(next_cell), next_cell
