"""LSTM knowledge tracing over items and skills (after Piech et al., 2015)."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from learnstream.models.arrays import Bools, Floats, Ints
from learnstream.models.compiled import arithmetic, dot, in_place
from learnstream.models.dense import Tiled, add_product, aligned, by_unit, copy, lstm_step, tiled
from learnstream.models.skills.evidence import KNOTS, STUDENT_SUMS, add_answers, share_time
from learnstream.models.skills.logistic import Features, LogisticTracer, chances
from learnstream.models.skills.model import Knowledge, Questions, SkillModel, end_of_pairs
from learnstream.models.skills.trace import Answers, Columns, Trace

_SUMS = len(STUDENT_SUMS)


def question_inputs(
    features: Features, questions: Questions, logits: Floats, longest_pause: float | None
) -> Floats:
    """What the head reads of a question. The first column is 1, and carries the bias."""
    width = features.questions.shape[1] + features.pairs.shape[1] + 1
    inputs = np.zeros((len(logits), width), np.float32)
    longest = np.inf if longest_pause is None else float(longest_pause)
    _of_questions(*features, questions.owners, questions.pause, logits, longest, inputs)
    return inputs


def answer_inputs(questions: Questions, correct: Bools, expected: Floats) -> Floats:
    """What the LSTM reads of an answer. The first column is its surprise."""
    inputs = np.zeros((len(correct), 3 + KNOTS), np.float32)
    _of_answers(questions.pause, correct, expected, inputs)
    return inputs


class _Layer(NamedTuple):
    """The gates or the heads of all networks, as one wide layer.

    It reads the networks' vectors of the question, their hidden states, then what they share.
    """

    item_rows: Ints
    item_vectors: Floats
    skill_vectors: Floats
    weights: Tiled
    bias: Floats
    inputs: int

    def room(self) -> tuple[Floats, Floats]:
        """For one question's inputs, and its outputs."""
        return np.empty(self.inputs, np.float32), np.empty(len(self.bias), np.float32)


@dataclass(frozen=True, eq=False)
class LSTMTracer(LogisticTracer):
    """The logistic tracer, corrected by the mean of a few small networks that read every answer.

    The networks correct real questions only. For a typical one they would guess which item comes
    next in the course, and `p_correct` could then fall after a right answer.

    The weights start with the networks' axis. A student's row is the logistic tracer's, then each
    network's hidden state, then each one's cell.
    """

    item_rows: Ints
    """For each item row, each network's row of `item_vectors`. Rare items share one."""
    item_vectors: Floats
    skill_vectors: Floats
    """(skill rows, networks, width)."""
    gate_weights: Floats
    gate_bias: Floats
    head_weights: Floats
    output_weights: Floats
    output_bias: Floats
    longest_pause: float | None = None
    """The heads read a longer pause as unknown. Such pauses come once a sitting: too seldom for a
    network to tell what every skill has lost from the chance and the warming up of one answer."""

    def start(self, students: int, skills: Ints) -> Knowledge:
        networks, _, gates = self.gate_weights.shape
        row = np.zeros((students, _SUMS + networks * gates // 2), np.float32)
        return Knowledge(row, super().start(students, skills).skills)

    def predict(self, knowledge: Knowledge, questions: Questions) -> Floats:
        features = self.features(knowledge, questions)
        logits = self.logits(features, questions)
        if questions.particular:
            inputs = question_inputs(features, questions, logits, self.longest_pause)
            heads, output = self._heads, self._output
            _correct(heads, *output, knowledge.students, questions, inputs, *heads.room(), logits)
        return chances(logits, knowledge, questions)

    def follow(self, running: Knowledge, answers: Answers, traced: Trace, at: Columns) -> None:
        expected, gates = self.expected(answers.questions), self._gates
        add_answers(running, answers, traced, at, expected)
        inputs = answer_inputs(answers.questions, answers.correct, expected)
        rows = running.students, traced.before.students, traced.after.students
        _remember(gates, *rows, at.students + _SUMS, answers, inputs, *gates.room())

    def contains(self, other: SkillModel) -> bool:
        return type(other) is LogisticTracer and all(
            np.array_equal(getattr(self, field.name), getattr(other, field.name))
            for field in fields(other)
        )

    @cached_property
    def _gates(self) -> _Layer:
        width, units = self.item_vectors.shape[1], self.gate_weights.shape[2] // 4
        parts = np.split(by_unit(self.gate_weights), [width, 2 * width, -units], axis=1)
        vectors, surprised, shared, hidden = parts
        return self._layer([vectors, hidden, surprised], shared, by_unit(self.gate_bias))

    @cached_property
    def _heads(self) -> _Layer:
        width, units = self.item_vectors.shape[1], self.gate_weights.shape[2] // 4
        hidden, vectors, shared = np.split(self.head_weights, [units, units + width], axis=1)
        return self._layer([vectors, hidden], shared, np.zeros(self.output_weights.shape))

    @cached_property
    def _output(self) -> tuple[Floats, float]:
        """The weights and the bias that give the mean of the heads."""
        weights = self.output_weights.ravel() / len(self.output_weights)
        return aligned(weights), float(self.output_bias.mean(dtype=float))

    def _layer(self, own: list[Floats], shared: Floats, bias: Floats) -> _Layer:
        """`own` weighs the inputs that each network has to itself, which the others give 0."""
        apart = np.eye(len(shared))[:, None, :, None]
        blocks = [*(part[:, :, None] * apart for part in own), shared.swapaxes(0, 1)]
        weights = np.vstack([block.reshape(-1, bias.size) for block in blocks])
        return _Layer(
            np.array(self.item_rows, np.intp, order="C"),
            aligned(self.item_vectors),
            aligned(self.skill_vectors),
            tiled(weights),
            aligned(bias.ravel()),
            len(weights),
        )


@in_place
def _of_questions(
    of_questions: Floats,
    of_pairs: Floats,
    owners: Ints,
    pause: Floats,
    logits: Floats,
    longest_pause: float,
    inputs: Floats,
) -> None:
    last, width = 0, of_questions.shape[1]
    for question in range(len(inputs)):
        first, last = last, end_of_pairs(owners, question, last)
        for column in range(width - KNOTS if pause[question] > longest_pause else width):
            inputs[question, column] = of_questions[question, column]
        for column in range(of_pairs.shape[1]):
            total = 0.0
            for pair in range(first, last):
                total += of_pairs[pair, column] / (last - first)
            inputs[question, width + column] = total
        inputs[question, -1] = logits[question]


@in_place
def _of_answers(pause: Floats, correct: Bools, expected: Floats, inputs: Floats) -> None:
    for answer, chance in enumerate(expected):
        row, right = inputs[answer], 1.0 * correct[answer]
        row[0], row[1], row[2] = 2 * (right - chance), 2 * right - 1, 2 * chance - 1
        share_time(pause[answer], row)


@in_place
def _remember(
    layer: _Layer,
    students: Floats,
    before: Floats,
    after: Floats,
    at: int,
    answers: Answers,
    inputs: Floats,
    read: Floats,
    gates: Floats,
) -> None:
    """Step the networks' memory, which begins at that column, along the answers."""
    last, units, questions = 0, len(gates) // 4, answers.questions
    for answer, student in enumerate(answers.students):
        first, last = last, end_of_pairs(questions.owners, answer, last)
        memory = students[student, at : at + 2 * units]
        copy(memory, before[answer, at:])
        if questions.particular and answers.counted[answer]:
            item, skills = questions.items[answer], questions.skills[first:last]
            _apply(layer, item, skills, memory[:units], inputs[answer], read, gates)
            lstm_step(gates, memory[:units], memory[units:])
        copy(memory, after[answer, at:])


@in_place
def _correct(
    layer: _Layer,
    weights: Floats,
    bias: float,
    students: Floats,
    questions: Questions,
    inputs: Floats,
    read: Floats,
    heads: Floats,
    logits: Floats,
) -> None:
    """Add the networks' mean correction to the logits."""
    last, units = 0, (students.shape[1] - _SUMS) // 2
    for question, item in enumerate(questions.items):
        first, last = last, end_of_pairs(questions.owners, question, last)
        hidden = students[question, _SUMS : _SUMS + units]
        _apply(layer, item, questions.skills[first:last], hidden, inputs[question], read, heads)
        for unit in range(len(heads)):
            heads[unit] = 0 if heads[unit] < 0 else heads[unit]
        logits[question] += dot(heads, weights) + bias


@arithmetic
def _apply(
    layer: _Layer,
    item: int,
    skills: Ints,
    hidden: Floats,
    shared: Floats,
    read: Floats,
    outputs: Floats,
) -> None:
    """Gather the layer's inputs for one question in `read`, and work out its outputs."""
    networks, width = layer.skill_vectors.shape[1:]
    for network in range(networks):
        vector = read[network * width :]
        copy(layer.item_vectors[layer.item_rows[item, network]], vector)
        for skill in skills:
            for place in range(width):
                vector[place] += layer.skill_vectors[skill, network, place] / np.float32(
                    len(skills)
                )
    copy(hidden, read[networks * width :])
    # Only the gates have room for these: the vectors again, times the surprise.
    surprised = read[networks * width + len(hidden) : len(read) - len(shared)]
    for place in range(len(surprised)):
        surprised[place] = read[place] * shared[0]
    copy(shared, read[len(read) - len(shared) :])
    copy(layer.bias, outputs)
    add_product(outputs, read, layer.weights)
