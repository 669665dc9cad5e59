"""A post-test model's parameters in the one form that the compiled kernels take."""

from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learnstream.models.arrays import Floats, Ints
from learnstream.models.dense import Tiled, aligned, by_unit, tiled
from learnstream.models.posttest.parts import Attention, LinearPath, Network, TopicPath

if TYPE_CHECKING:
    from learnstream.models.posttest.model import PostTestModel

_GATES = (
    "token_gates",
    "score_gates",
    "first_bias",
    "first_recurrent",
    "second_gates",
    "second_bias",
)
_TILED = "first_recurrent", "second_gates", "dense"


class Tables(NamedTuple):
    """The fields of `parts`, side by side. A part that the model lacks has empty arrays."""

    clock_at: int
    """Where each section of a student's row begins. The network's memory comes first."""
    tallies_at: int
    profile_at: int
    records_at: int
    width: int
    units: int
    inputs: int
    """How many numbers each LSTM layer gives, and how many the dense layer reads."""

    counted: Ints
    """For each token row, a bit for each tally, 64 to a word."""
    tally_columns: Ints
    usually_known: float
    stages: Floats
    margins: Floats
    marks: Floats
    lowest: float
    shares_given: bool
    """Whether outputs are shares already, and not logits."""

    linear: Floats
    """By stage: the centres, then the reaches, then the weights."""
    intercepts: Floats
    slopes: Floats

    links: Floats
    topic_weights: Floats
    usual: Floats

    attention_weights: Floats
    attention_bias: Floats
    attention_vector: Floats
    token_gates: Floats
    score_gates: Floats
    first_bias: Floats
    first_recurrent: Tiled
    second_gates: Tiled
    second_bias: Floats
    dense: Tiled
    dense_bias: Floats
    output: Floats
    """Transposed: a row for each output."""
    output_bias: Floats


def tables_of(model: "PostTestModel") -> Tables:
    """Every model gives the same types, so the kernels are compiled once for all."""
    tallies, profile = len(model.tallies.columns), len(model.profile.columns)
    linear = model.linear or LinearPath(*np.zeros((5, 0, 0)))
    topics = model.topics or TopicPath((), np.zeros((0, 0)), np.zeros((0, 0, 0)), np.zeros((0, 0)))
    network = model.network or _no_network(model, tallies + profile + 1)
    attention = network.attention or Attention(np.zeros((0, 0)), np.zeros(0), np.zeros(0))
    units = len(network.first_recurrent)
    # Attention's sums, the clock and the tallies are doubles, two columns each: a float's sums
    # would stall in a long play.
    memory = 4 * units + (2 * (2 + units) if network.attention else 0)
    records = len(topics.topics) * topics.weights.shape[-1]
    *starts, end = accumulate([memory, 2, 2 * tallies, profile, records])
    counted = np.pad(model.tallies.counted, ((0, 0), (0, -tallies % 64)))
    arrays = {
        "linear": np.hstack([linear.centre, linear.reach, linear.weights]),
        "intercepts": linear.intercepts,
        "slopes": linear.slopes,
        **{name: value for name, value in vars(network).items() if name != "attention"},
        **{name: by_unit(getattr(network, name)) for name in _GATES},
        **{f"attention_{name}": value for name, value in vars(attention).items()},
        "output": network.output.T,
        "links": topics.links,
        "topic_weights": topics.weights,
        "usual": topics.usual,
        "margins": model.margins,
    }
    fields: dict[str, Any] = {
        name: (tiled if name in _TILED else aligned)(array) for name, array in arrays.items()
    }
    fields.update(zip(Tables._fields, starts, strict=False))
    return Tables(
        **fields,
        width=end + end % 2,
        units=units,
        inputs=len(network.dense),
        counted=_copy(np.packbits(counted, axis=1, bitorder="little"), np.uint8).view("<i8"),
        tally_columns=_copy(model.tallies.columns, np.intp),
        usually_known=float(model.profile.usually_known),
        stages=_copy(model.stages, float),
        marks=_copy(model.marking.marks, float),
        lowest=float(model.marking.lowest),
        shares_given=model.marking.linear,
    )


def _no_network(model: "PostTestModel", inputs: int) -> Network:
    outputs, nothing = len(model.marking.marks), np.zeros((0, 0))
    return Network(
        token_gates=np.zeros((len(model.tallies.counted), 0)),
        score_gates=np.zeros((len(model.encoder.columns), 0)),
        first_bias=np.zeros(0),
        first_recurrent=nothing,
        second_gates=nothing,
        second_bias=np.zeros(0),
        attention=None,
        dense=np.zeros((inputs, 0)),
        dense_bias=np.zeros(0),
        output=np.zeros((0, outputs)),
        output_bias=np.zeros(outputs),
    )


def _copy(array: NDArray[Any], dtype: type) -> NDArray[Any]:
    return np.array(array, dtype, order="C")
