"""LSTM knowledge tracing over items and skills (after Piech et al., 2015)."""

from dataclasses import dataclass, fields

import numpy as np

from learnstream.engine.arrays import Bools, Floats, Ints, sigmoid
from learnstream.engine.skills.evidence import STUDENT_SUMS, TIME_KNOTS, added, time_shares
from learnstream.engine.skills.logistic import Features, LogisticTracer, chances
from learnstream.engine.skills.model import Knowledge, Questions, SkillModel

_SUMS = len(STUDENT_SUMS)


def question_inputs(
    features: Features, questions: Questions, logits: Floats, longest_pause: float | None
) -> Floats:
    """What the head reads of a question. The first column is 1, and carries the bias."""
    parts = [features.questions, questions.mean(features.pairs), logits[:, None]]
    inputs = np.concatenate(parts, axis=1, dtype=np.float32)
    if longest_pause is not None:
        end = features.questions.shape[1]
        inputs[questions.pause > longest_pause, end - len(TIME_KNOTS) : end] = 0
    return inputs


def answer_inputs(questions: Questions, correct: Bools, expected: Floats) -> Floats:
    """What the LSTM reads of an answer. The first column is its surprise."""
    signed = 2 * np.array([correct - expected, correct - 0.5, expected - 0.5]).T
    return np.concatenate([signed, time_shares(questions.pause)], axis=1, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class LSTMTracer(LogisticTracer):
    """The logistic tracer, corrected by the mean of a few small networks that read every answer.

    The networks correct real questions only. For a typical one they would guess which item comes
    next in the course, and `p_correct` could then fall after a right answer.

    Arrays that start with the networks' axis are multiplied in one call. A student's row is the
    logistic tracer's, then each network's hidden state and cell.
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
        features = self.features(_sums(knowledge), questions)
        logits = self.logits(features, questions)
        if not questions.particular:
            return chances(logits, knowledge, questions)
        hidden, _ = self._memory(knowledge)
        vectors = self._vectors(questions)
        inputs = self._for_each(question_inputs(features, questions, logits, self.longest_pause))
        read = np.concatenate([hidden, vectors, inputs], axis=2) @ self.head_weights
        corrections = np.maximum(read, 0) @ self.output_weights + self.output_bias
        return chances(logits + corrections[:, :, 0].mean(axis=0), knowledge, questions)

    def update(self, knowledge: Knowledge, questions: Questions, correct: Bools) -> Knowledge:
        expected = self.expected(questions)
        sums, skills = added(_sums(knowledge), questions, correct, expected)
        students = knowledge.students.copy()
        students[:, :_SUMS] = sums
        after = Knowledge(students, skills)
        if questions.particular:
            hidden, cell = self._memory(after)
            vectors, inputs = self._vectors(questions), answer_inputs(questions, correct, expected)
            parts = [vectors, vectors * inputs[:, :1], self._for_each(inputs), hidden]
            gates = np.concatenate(parts, axis=2) @ self.gate_weights + self.gate_bias
            hidden[:], cell[:] = _lstm_step(gates, cell)
        return after

    def contains(self, other: SkillModel) -> bool:
        return type(other) is LogisticTracer and all(
            np.array_equal(getattr(self, field.name), getattr(other, field.name))
            for field in fields(other)
        )

    def _memory(self, knowledge: Knowledge) -> Floats:
        """A view of (hidden and cell, networks, questions, units)."""
        networks, _, gates = self.gate_weights.shape
        shape = len(knowledge.students), 2, networks, gates // 4
        return knowledge.students[:, _SUMS:].reshape(shape).transpose(1, 2, 0, 3)

    def _vectors(self, questions: Questions) -> Floats:
        of_items = self.item_vectors[self.item_rows[questions.items]]
        vectors: Floats = of_items + questions.mean(self.skill_vectors[questions.skills])
        return vectors.swapaxes(0, 1)

    def _for_each(self, inputs: Floats) -> Floats:
        return inputs[None].repeat(len(self.gate_weights), axis=0)


def _sums(knowledge: Knowledge) -> Knowledge:
    return Knowledge(knowledge.students[:, :_SUMS], knowledge.skills)


def _lstm_step(gates: Floats, cell: Floats) -> tuple[Floats, Floats]:
    """The next (hidden, cell), as in `torch.nn.LSTM`. `gates` is `W x + U h + b`, in its order."""
    size = cell.shape[-1]
    opened = sigmoid(gates)
    candidate = np.tanh(gates[..., 2 * size : 3 * size])
    next_cell = opened[..., size : 2 * size] * cell + opened[..., :size] * candidate
    return opened[..., 3 * size :] * np.tanh(next_cell), next_cell
