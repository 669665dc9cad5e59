"""The post-test model's arithmetic, compiled: one event into a student's row, and its forecast."""

from typing import NamedTuple, Self

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from learnstream.models.arrays import Floats, Ints, Numbers
from learnstream.models.compiled import arithmetic, dot, in_place
from learnstream.models.dense import add_product, add_rows, copy, lstm_step, tanh_in_place
from learnstream.models.posttest.encoding import ABSENT, Encoded
from learnstream.models.posttest.tables import Tables
from learnstream.models.posttest.topics import RECORD_WIDTH, note_contact

_CERTAIN_SPREAD = 0.05


class Moves(NamedTuple):
    """A batch of encoded events."""

    students: Ints
    encoded: Encoded
    contacts: Ints
    """From `Topics.contacts`."""
    mastery: Floats
    profiles: Floats
    """A row (event, column, score) for each value that a profile gives, in order."""

    @classmethod
    def idle(cls, students: int) -> Self:
        """An empty profile for each student, which changes nothing and gives their forecast."""
        tokens, no_numbers = np.full((students, 3), ABSENT), np.empty((students, 0), np.float32)
        no_contacts, no_values = np.empty((0, 4), np.intp), np.empty((0, 3))
        encoded = Encoded(tokens, no_numbers, no_numbers)
        return cls(np.arange(students), encoded, no_contacts, np.empty(0), no_values)


class Working(NamedTuple):
    """The steps from one student's row to their forecast."""

    mix: Floats
    """The weight of each row of a table by stage."""
    inputs: Floats
    """What the dense layer reads: the pooled play, the features, and the profile's completeness."""
    hidden: Floats
    by_topic: Floats
    outputs: Floats
    spare: Floats


def working_for(tables: Tables) -> Working:
    """Room for `advance` to work in."""
    return Working(
        np.zeros(2 * len(tables.stages), np.float32),
        np.zeros(tables.inputs, np.float32),
        np.zeros(len(tables.dense_bias), np.float32),
        np.zeros(len(tables.links), np.float32),
        np.zeros(len(tables.marks), np.float32),
        np.zeros(3 * tables.inputs + len(tables.first_bias), np.float32),
    )


@in_place
def advance(tables: Tables, play: Floats, moves: Moves, working: Working, numbers: Floats) -> None:
    """Move `play` on, and fill a row of `numbers` for each event."""
    tokens, scores, amounts = moves.encoded
    contact = value = 0
    for event in range(len(moves.students)):
        row = play[moves.students[event]]
        if tokens[event, 0] != ABSENT:
            _tally(tables, row, tokens[event], amounts[event])
            _remember(tables, row, tokens[event], scores[event], working.spare)
        while value < len(moves.profiles) and moves.profiles[value, 0] == event:
            row[tables.profile_at + int(moves.profiles[value, 1])] = moves.profiles[value, 2]
            value += 1
        while contact < len(moves.contacts) and moves.contacts[contact, 0] == event:
            note_contact(row[tables.records_at :], moves.contacts[contact], moves.mastery)
            contact += 1
        _forecast(tables, row, working, numbers[event])


@arithmetic
def spread_at(share: Numbers) -> Numbers:
    """The unit of an interval, at a share of the scale: errors are smaller near either end."""
    spread: Numbers = np.sqrt(share * (1 - share) + _CERTAIN_SPREAD)
    return spread


@arithmetic
def attend(scored: Floats, vector: Floats, sums: Floats, output: Floats) -> None:
    """Take one step into a running softmax: its highest score, denominator and weighted sum.

    `scored` is `W output + b`.
    """
    score = 0.0
    for unit in range(len(vector)):
        score += np.tanh(scored[unit]) * vector[unit]
    highest = max(sums[0], score)
    kept, weight = np.exp(sums[0] - highest), np.exp(score - highest)
    sums[0], sums[1] = highest, sums[1] * kept + weight
    for unit in range(len(output)):
        sums[2 + unit] = sums[2 + unit] * kept + weight * output[unit]


@arithmetic
def _tally(tables: Tables, row: Floats, tokens: Ints, amounts: Floats) -> None:
    totals = row[tables.tallies_at : tables.profile_at].view(np.float64)
    counted = tables.counted
    for word in range(counted.shape[1]):
        bits = counted[tokens[0], word] | counted[tokens[1], word] | counted[tokens[2], word]
        while bits:
            tally = 64 * word + trailing_zeros(bits)  # type: ignore[call-arg]
            totals[tally] += amounts[tables.tally_columns[tally]]
            bits &= bits - 1


@arithmetic
def _remember(tables: Tables, row: Floats, tokens: Ints, scores: Floats, spare: Floats) -> None:
    """Step both LSTM layers. The row begins with their hidden states, then their cells."""
    units = tables.units
    first, second, gates = row[:units], row[units : 2 * units], spare[: 4 * units]
    by_token = tables.token_gates
    verb, target, place = by_token[tokens[0]], by_token[tokens[1]], by_token[tokens[2]]
    for gate in range(len(gates)):
        gates[gate] = tables.first_bias[gate] + verb[gate] + target[gate] + place[gate]
    add_rows(gates, scores, tables.score_gates)
    add_product(gates, first, tables.first_recurrent)
    lstm_step(gates, first, row[2 * units : 3 * units])
    copy(tables.second_bias, gates)
    add_product(gates, row[: 2 * units], tables.second_gates)
    lstm_step(gates, second, row[3 * units : 4 * units])
    if len(tables.attention_vector):
        for unit in range(units):
            gates[unit] = first[unit] + second[unit]
        output, scored = gates[:units], gates[units : units + len(tables.attention_bias)]
        copy(tables.attention_bias, scored)
        add_rows(scored, output, tables.attention_weights)
        sums = row[4 * units : tables.clock_at].view(np.float64)
        attend(scored, tables.attention_vector, sums, output)


@arithmetic
def _forecast(tables: Tables, row: Floats, working: Working, numbers: Floats) -> None:
    """Write the expected score, its interval's two ends, and each output's share."""
    hidden, outputs = working.hidden, working.outputs
    _pool(tables, row, working.inputs)
    _read_inputs(tables, row, working)
    copy(tables.output_bias, outputs)
    if len(tables.linear):
        _add_linear_path(tables, working)
    if len(tables.links):
        _add_topic_path(tables, row[tables.records_at :], working)
    copy(tables.dense_bias, hidden)
    add_product(hidden, working.inputs, tables.dense)
    tanh_in_place(hidden)
    for output in range(len(outputs)):
        outputs[output] += dot(hidden, tables.output[output])

    won = marks = 0.0
    for output, value in enumerate(outputs):
        share = min(max(value, 0.0), 1.0) if tables.shares_given else 1 / (1 + np.exp(-value))
        numbers[3 + output] = share
        won, marks = won + share * tables.marks[output], marks + tables.marks[output]
    numbers[0] = tables.lowest + won
    for end in range(2):
        margin = 0.0
        for stage, weight in enumerate(working.mix):
            margin += weight * tables.margins[stage, end]
        numbers[1 + end] = tables.lowest + min(max(won + margin * spread_at(won / marks), 0), marks)


@arithmetic
def _pool(tables: Tables, row: Floats, inputs: Floats) -> None:
    units = tables.units
    if len(tables.attention_vector):
        sums = row[4 * units : tables.clock_at].view(np.float64)
        for unit in range(units):
            inputs[unit] = sums[2 + unit] / sums[1] if sums[1] > 0 else 0
    else:
        for unit in range(units):
            inputs[unit] = row[unit] + row[units + unit]


@arithmetic
def _read_inputs(tables: Tables, row: Floats, working: Working) -> None:
    """The tallies as rates, the profile with the mean for what is missing, and the stage."""
    totals = row[tables.tallies_at : tables.profile_at].view(np.float64)
    inputs, mix, stages = working.inputs[tables.units :], working.mix, tables.stages
    if len(tables.linear):
        per_event = 1 / max(totals[0], 1.0)
        for tally in range(len(totals)):
            inputs[tally] = totals[tally] * per_event
        inputs[0], inputs = totals[0], inputs[len(totals) :]
    known = 0
    for column, score in enumerate(row[tables.profile_at : tables.records_at]):
        inputs[column] = 0 if np.isnan(score) else score
        known += not np.isnan(score)
    inputs[-1] = completeness = min(known / tables.usually_known, 1.0)

    place = 0.0
    for stage in range(len(stages) - 1):
        place += min(max((totals[0] - stages[stage]) / (stages[stage + 1] - stages[stage]), 0), 1)
    for stage in range(len(stages)):
        near = max(1 - abs(place - stage), 0.0)
        mix[stage], mix[len(stages) + stage] = near * (1 - completeness), near * completeness


@arithmetic
def _add_linear_path(tables: Tables, working: Working) -> None:
    """Turns the inputs into features, in place, as the network reads them too."""
    features, mix = working.inputs[tables.units : -1], working.mix
    count = len(features)
    mixed = working.spare[: 3 * count]
    mixed.fill(0)
    add_rows(mixed, mix, tables.linear)
    centre, reach, weights = mixed[:count], mixed[count : 2 * count], mixed[2 * count :]
    for column in range(count):
        features[column] = (features[column] - centre[column]) / reach[column]
    tanh_in_place(features)
    ability = dot(weights, features)
    for stage, weight in enumerate(mix):
        for output in range(len(working.outputs) if weight else 0):
            line = tables.intercepts[stage, output] + tables.slopes[stage, output] * ability
            working.outputs[output] += weight * line


@arithmetic
def _add_topic_path(tables: Tables, records: Floats, working: Working) -> None:
    working.by_topic.fill(0)
    for stage, weight in enumerate(working.mix):
        for topic in range(len(working.by_topic) if weight else 0):
            value = -tables.usual[stage, topic]
            for column in range(RECORD_WIDTH):
                value += (
                    tables.topic_weights[stage, topic, column]
                    * records[topic * RECORD_WIDTH + column]
                )
            working.by_topic[topic] += weight * value
    add_rows(working.outputs, working.by_topic, tables.links)
