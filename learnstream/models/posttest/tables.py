"""A post-test model's parameters in the one form that the compiled kernels take."""

from typing import NamedTuple

from learnstream.models.arrays import Floats, Ints
from learnstream.models.dense import Tiled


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
