"""Running a course's models over a ledger's questions."""

from collections.abc import Iterator
from functools import partial
from struct import Struct

import numpy as np

from learnstream.engine.arrays import logit, published, rows_to_bytes
from learnstream.engine.bundle import Bundle
from learnstream.engine.course import Course
from learnstream.engine.learning import rows
from learnstream.engine.learning.beliefs import Beliefs
from learnstream.engine.learning.layer import FADING_OF_A_MASTERED_SKILL
from learnstream.engine.learning.online import follow
from learnstream.engine.learning.rows import Buffer
from learnstream.engine.learning.served import Online, OnlineOutlook
from learnstream.engine.ledger import Ledger, Note
from learnstream.engine.outlook import ModelOutlook, Outlook, Record
from learnstream.engine.skills.model import Knowledge
from learnstream.engine.skills.trace import trace
from learnstream.engine.state import item_keys, solved_items
from learnstream.engine.vocabulary import UNKNOWN

Reading = tuple[float, ...]
"""The columns of `rows.READING`."""

_STUDENT, _PULL, _SLOT = (
    Struct(f"{row.itemsize}s") for row in (rows.STUDENT, rows.PULL, rows.SLOT)
)
_CHANCE, _READING = Struct("dd"), Struct("d" * len(rows.READING))
_NO_EVIDENCE = b"", b"", b""


class ModelRun:
    """The models' numbers for a ledger's questions."""

    predicted: Iterator[tuple[float, float]]
    """For each question: its chance, and whether it is known."""
    skills: list[Reading]
    """One for each pair."""
    outlook: Outlook
    """A row for each pair, just after its question."""
    evidence: tuple[Buffer, Buffer, Buffer] = _NO_EVIDENCE
    """The last three fields of `Evidence`."""
    _knowledge: Knowledge | None = None
    _online_rows: tuple[bytearray, bytearray, bytearray] | None = None

    def __init__(
        self, course: Course, ledger: Ledger, beliefs: Beliefs | None, learns: bool = False
    ) -> None:
        """If it `learns`, `beliefs` change with each answer, and must have a row for each name."""
        self._course, self._ledger = course, ledger
        self._read = bytearray(len(ledger.skills) * _READING.size)
        trained = self._run_trained_models() if course.reads_trained_models else None
        if online := course.online:
            self._run_online_model(online, beliefs or online.prior, trained, learns)
        if trained:
            self._read_trained_models(trained)
        self.skills = list(_READING.iter_unpack(self._read))
        outlook, notes = self.outlook, ledger.notes
        outlook.solved = partial(_has_solved, course.bundle, notes, self.skills)
        outlook.before = partial(_before, notes, self.skills)
        if online:
            outlook.listed = list(map(_record, notes, self.skills))

    def store(self) -> None:
        """Put the models' rows, as the last question left them, into the ledger's states."""
        askers, slots = self._ledger.askers, self._ledger.slots
        if final := self._knowledge:
            for student, row in zip(askers, rows_to_bytes(final.students), strict=True):
                student.state.knowledge = row
            for slot, row in zip(slots, rows_to_bytes(final.skills), strict=True):
                slot.state.knowledge = row
        if self._online_rows:
            students, pulls, skills = self._online_rows
            for student in askers:
                (student.state.online,) = _STUDENT.unpack_from(
                    students, student.asker * _STUDENT.size
                )
                (student.state.pull,) = _PULL.unpack_from(pulls, student.asker * _PULL.size)
            for slot in slots:
                (slot.state.online,) = _SLOT.unpack_from(skills, slot.row * _SLOT.size)

    def _run_trained_models(self) -> ModelOutlook:
        course, ledger = self._course, self._ledger
        answers, practice = ledger.answers()
        questions = answers.questions
        knowledge = course.knowledge(
            [student.was.knowledge for student in ledger.askers],
            [(slot.name, slot.state.knowledge) for slot in ledger.slots],
        )
        before, after, self._knowledge = trace(course.model, knowledge, answers)
        self._chances = course.model.predict(before, questions)
        return course.outlook(after.per_pair(questions), questions.skills, practice)

    def _run_online_model(
        self, online: Online, beliefs: Beliefs, trained: ModelOutlook | None, learns: bool
    ) -> None:
        ledger = self._ledger
        if trained:
            np.frombuffer(ledger.questions, rows.QUESTION)["trained"] = logit(self._chances)
            np.frombuffer(ledger.pairs, rows.PAIR)["trained"] = logit(trained.now)
        students, slots, pulls = bytearray(), bytearray(), bytearray()
        for student in ledger.askers:
            students += student.was.online or online.new_student
            pulls += student.was.pull or online.new_pull
        for slot in ledger.slots:
            slots += slot.state.online or online.new_slot
        chances = bytearray(len(ledger.items) * _CHANCE.size)
        standings = bytearray(len(ledger.skills) * rows.STANDING.itemsize)
        evidence = follow(
            ledger.questions,
            ledger.pairs,
            beliefs.term_rows(ledger.items, ledger.skills),
            students,
            slots,
            pulls,
            beliefs.weights,
            beliefs.items.table,
            beliefs.skills.table,
            online.tuning,
            learns,
            chances,
            self._read,
            standings,
        )
        self._online_rows = students, pulls, slots
        self.predicted, self.evidence = _CHANCE.iter_unpack(chances), evidence or _NO_EVIDENCE
        self.outlook = OnlineOutlook(online.tuning, trained, ledger.practice, standings, self._read)

    def _read_trained_models(self, trained: ModelOutlook) -> None:
        """Fill in their columns of the readings. With no online model, reviews follow the prior."""
        ledger = self._ledger
        readings = np.frombuffer(self._read).reshape(-1, len(rows.READING))
        if not self._course.online:
            self.outlook = trained
            known = 1 - np.frombuffer(ledger.questions, rows.QUESTION)["unseen"]
            self.predicted = iter(published(np.array([self._chances, known]).T))
            readings[:, rows.P_CORRECT] = published(trained.now)
            readings[:, rows.FADING_RATE] = FADING_OF_A_MASTERED_SKILL
            readings[:, rows.LASTS] = np.nan
        mastery, now = trained.mastery, readings[:, rows.P_CORRECT]
        readings[:, rows.FORECAST] = published(trained.forecast_from(now))
        readings[:, rows.P_MASTERY] = np.nan if mastery is None else published(mastery)
        readings[np.frombuffer(ledger.pairs, rows.PAIR)["skill"] != UNKNOWN, rows.KNOWN] = 1


def _record(note: Note, reading: Reading) -> Record:
    return note.attempts, note.history, reading[rows.FORECAST]


def _has_solved(
    bundle: Bundle, notes: list[Note], readings: list[Reading], pair: int, wanted: int
) -> bool:
    note = notes[pair]
    if (solved := solved_items(note.items, note.history, wanted)) == wanted:
        return True
    met = len(set(item_keys(note.items)) - {0})
    return solved >= max(met, bundle.variety.get(note.slot.name, 0), readings[pair][rows.VARIETY])


def _before(notes: list[Note], readings: list[Reading], pair: int) -> float | None:
    earlier = notes[pair].earlier_pair
    return readings[earlier][rows.P_CORRECT] if earlier >= 0 else notes[pair].slot.state.p_correct
