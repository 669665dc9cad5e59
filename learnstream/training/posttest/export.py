"""From torch modules to the network that is served."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from learnstream.engine.arrays import Floats
from learnstream.engine.posttest.attention import Attention
from learnstream.engine.posttest.network import Network
from learnstream.training.posttest.module import PostTestModule

_GATES = 4


def export_network(members: Sequence[PostTestModule], token_rows: int, weight: float) -> Network:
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
        attention = Attention(weights, biases, of("attention.2.weight")[0].ravel())
    return Network(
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
