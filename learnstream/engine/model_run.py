"""Running a course's models over a ledger's questions."""

from functools import partial
from typing import Any

import numpy as np

from learnstream.engine.arrays import Floats, logit, published, rows_to_bytes
from learnstream.engine.bundle import Bundle
from learnstream.engine.course import Course
from learnstream.engine.learning import rows
from learnstream.engine.learning.beliefs import Beliefs
from learnstream.engine.learning.layer import FADING_OF_A_MASTERED_SKILL
from learnstream.engine.learning.online import follow
from learnstream.engine.learning.served import Online, OnlineOutlook, Own
from learnstream.engine.learning.student import DAY
from learnstream.engine.ledger import NOTES, Ledger
from learnstream.engine.outlook import ModelOutlook, Outlook
from learnstream.engine.skills.trace import trace
from learnstream.engine.state import item_keys, solved_items
from learnstream.engine.vocabulary import UNKNOWN

_Readings = list[list[Any]]
_STUDENT, _PULL, _SLOT = rows.STUDENT.itemsize, rows.PULL.itemsize, rows.SLOT.itemsize


class ModelRun:
    """The models' numbers for a ledger's questions."""

    predicted: list[list[float]]
    """For each question: its chance, and whether it is known."""
    skills: list[list[Any]]
    """For each pair, the columns of `rows.READING`."""
    outlook: Outlook
    """A row for each pair, just after its question."""

    def __init__(
        self, course: Course, ledger: Ledger, beliefs: Beliefs | None, learns: bool = False
    ) -> None:
        """If it `learns`, `beliefs` change with each answer, and must have a row for each name."""
        self._course, self._ledger = course, ledger
        self._asked, self._paired = ledger.tables()
        self._knowledge: tuple[list[bytes], list[bytes]] | None = None
        self._own: Own | None = None
        trained = self._run_trained_models() if course.reads_trained_models else None
        if online := course.online:
            readings = self._run_online_model(online, beliefs or online.prior, trained, learns)
        else:
            assert trained is not None
            readings = self._read_as_trained(trained)
        if trained:
            mastery, now = trained.mastery, readings[:, rows.P_CORRECT]
            readings[:, rows.FORECAST] = published(trained.forecast_from(now))
            readings[:, rows.P_MASTERY] = np.nan if mastery is None else published(mastery)
            readings[np.frombuffer(self._paired, rows.PAIR)["skill"] != UNKNOWN, rows.KNOWN] = 1
        self.skills = readings.tolist()
        self.outlook.solved = partial(_has_solved, course.bundle, ledger.notes, self.skills)
        self.outlook.before = partial(_before, ledger.notes, self.skills)

    def stored_student(self, asker: int) -> tuple[bytes, bytes, bytes]:
        """The trained models' row, the online model's row and the pull, after the last question."""
        trained = self._knowledge[0][asker] if self._knowledge else b""
        if not (own := self._own):
            return trained, b"", b""
        return trained, _row(own.students, _STUDENT, asker), _row(own.pulls, _PULL, asker)

    def stored_slot(self, row: int) -> tuple[bytes, bytes]:
        """The trained models' row and the online model's row."""
        trained = self._knowledge[1][row] if self._knowledge else b""
        return trained, _row(self._own.slots, _SLOT, row) if self._own else b""

    def _run_trained_models(self) -> ModelOutlook:
        course, ledger = self._course, self._ledger
        answers, practice = ledger.answers()
        questions = answers.questions
        knowledge = course.knowledge(
            [student.was.knowledge for student in ledger.askers],
            [(slot.name, slot.was.knowledge) for slot in ledger.slots],
        )
        before, after, final = trace(course.model, knowledge, answers)
        self._knowledge = rows_to_bytes(final.students), rows_to_bytes(final.skills)
        self._chances = course.model.predict(before, questions)
        return course.outlook(after.per_pair(questions), questions.skills, practice)

    def _run_online_model(
        self, online: Online, beliefs: Beliefs, trained: ModelOutlook | None, learns: bool
    ) -> Floats:
        ledger = self._ledger
        if trained:
            np.frombuffer(self._asked, rows.QUESTION)["trained"] = logit(self._chances)
            np.frombuffer(self._paired, rows.PAIR)["trained"] = logit(trained.now)
        self._own = online.own(
            [student.was.online for student in ledger.askers],
            [slot.was.online for slot in ledger.slots],
            [student.was.pull for student in ledger.askers],
        )
        predicted, readings, standings, *self.evidence = follow(
            self._asked,
            self._paired,
            beliefs.term_rows(ledger.items, ledger.skills),
            *self._own,
            beliefs.weights,
            beliefs.items.table,
            beliefs.skills.table,
            online.tuning,
            learns,
        )
        practice = trained.practice if trained else ledger.practice()
        self.outlook = OnlineOutlook(online.tuning, trained, practice, standings, readings)
        self.predicted = predicted.tolist()
        return readings

    def _read_as_trained(self, trained: ModelOutlook) -> Floats:
        """The readings of a course with no online model. Its reviews follow the prior."""
        self.outlook = trained
        known = 1 - np.frombuffer(self._asked, rows.QUESTION)["unseen"]
        self.predicted = published(np.array([self._chances, known]).T)
        readings = np.zeros((len(trained.now), len(rows.READING)))
        readings[:, rows.P_CORRECT] = published(trained.now)
        readings[:, rows.FADING_RATE], readings[:, rows.LASTS] = FADING_OF_A_MASTERED_SKILL, DAY
        return readings


def _has_solved(
    bundle: Bundle, notes: list[Any], readings: _Readings, pair: int, wanted: int
) -> bool:
    _, history, items, slot, _ = notes[pair * len(NOTES) : (pair + 1) * len(NOTES)]
    if (solved := solved_items(items, history, wanted)) == wanted:
        return True
    met = len(set(item_keys(items)) - {0})
    return bool(solved >= max(met, bundle.variety.get(slot.name, 0), readings[pair][rows.VARIETY]))


def _before(notes: list[Any], readings: _Readings, pair: int) -> float | None:
    *_, slot, earlier = notes[pair * len(NOTES) : (pair + 1) * len(NOTES)]
    before: float | None = readings[earlier][rows.P_CORRECT] if earlier >= 0 else slot.was.p_correct
    return before


def _row(table: bytearray, size: int, row: int) -> bytes:
    return bytes(table[row * size : (row + 1) * size])
