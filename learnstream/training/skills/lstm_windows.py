"""Answers cut into windows of one length, which can be shuffled freely."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from learnstream.models.arrays import Floats, Ints
from learnstream.models.skills.lstm import answer_inputs, question_inputs
from learnstream.training.answer_log import AnswerLog
from learnstream.training.skills.logistic import Seen

WINDOW = 32


class Steps(NamedTuple):
    """The network's inputs: a row for each answer, or once gathered (windows, turns, ...)."""

    items: Tensor
    skills: Tensor
    """The answer's skill rows, padded with the row after the last."""
    question: Tensor
    answer: Tensor
    logits: Tensor
    correct: Tensor


class Windows:
    """A log's answers in windows of one length.

    Each window starts from the memory in which the one before it ended when it was last read.
    After a few passes that is close to the memory that serving will have, and batches are still
    drawn from all over the course, however unequal the students' lengths.
    """

    def __init__(
        self, log: AnswerLog, seen: Seen, item_rows: Ints, units: int, longest_pause: float | None
    ) -> None:
        questions = seen.questions
        counts = questions.skill_counts()
        skills = np.full((len(log), max(counts.max(), 1)), log.skills.rows, np.int32)
        skills[np.arange(skills.shape[1]) < counts[:, None]] = questions.skills
        self.steps = Steps(
            torch.from_numpy(item_rows[questions.items]),
            torch.from_numpy(skills),
            torch.from_numpy(question_inputs(seen.features, questions, seen.logits, longest_pause)),
            torch.from_numpy(answer_inputs(questions, log.correct, seen.expected)),
            _float32(seen.logits),
            _float32(log.correct * 1.0),
        )

        order = log.answers.students.argsort(kind="stable")
        students = log.answers.students[order]
        turns = np.arange(len(order)) - students.searchsorted(students)
        opens = turns % WINDOW == 0
        rows = np.full((opens.sum(), WINDOW), -1)
        rows[opens.cumsum() - 1, turns % WINDOW] = order
        self.rows = torch.from_numpy(rows)
        """Each window's answers; -1 past the student's last."""
        self._earlier = torch.from_numpy(np.where(turns[opens] > 0, np.arange(len(rows)) - 1, -1))
        # The extra last row stays zero, for a student's first window.
        self._memory = torch.zeros(2, len(rows) + 1, units)

    def __len__(self) -> int:
        return len(self.rows)

    def read(self, windows: Tensor) -> tuple[Steps, Tensor]:
        """The windows' steps, and the (hidden, cell) that each starts from."""
        rows = self.rows[windows]
        return Steps(*(part[rows] for part in self.steps)), self._memory[:, self._earlier[windows]]

    def remember(self, windows: Tensor, memory: Tensor) -> None:
        self._memory[:, windows] = memory.detach()


def _float32(values: Floats) -> Tensor:
    return torch.from_numpy(values.astype(np.float32))
