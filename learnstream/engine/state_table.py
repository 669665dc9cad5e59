"""The roster: one course's students, opened from their states into the rows that models work on."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from learnstream.engine.state import LastDecision, SkillState, StudentState
from learnstream.models.arrays import Floats, rows_to_bytes
from learnstream.models.online import books
from learnstream.models.skills.model import Knowledge
from learnstream.models.vocabulary import ITEM_KEY_BYTES, Vocabulary
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.limits import MAX_SKILLS_PER_STUDENT

_NEW_STUDENT, _NEW_SKILL = StudentState(), SkillState(knowledge=b"")
_ASKER, _SLOT = books.packing(books.ASKER), books.packing(books.SLOT)


class Newcomer(msgspec.Struct, frozen=True):
    """The models' rows before any event. Those of a model that is not run are empty."""

    model: str = ""
    play: bytes = b""
    knowledge: bytes = b""
    skill_knowledge: Sequence[bytes] = ()
    """For each row of the vocabulary."""
    online: bytes = b""
    skill_online: bytes = b""


class Slot(msgspec.Struct, gc=False):
    """One student's skill: its row, and the fields of its state that no kernel reads."""

    row: int
    name: str
    contrary: int
    decision: LastDecision | None
    review_at: float | None


class Student(msgspec.Struct, gc=False):
    """`state` is a copy of `was`. It gets its answers and models' rows when the roster closes."""

    row: int
    was: StudentState
    state: StudentState
    slots: dict[str, Slot]
    room: int
    """For more skills."""
    asker: int = -1
    """Their row among those with a question."""


class _Matrix:
    """Stored rows of one model, joined when they are first needed."""

    def __init__(self, kind: type[np.floating[Any]], row: bytes) -> None:
        self._kind, self._width = kind, len(row) // kind().itemsize
        self._joined, self._count = bytearray(), 0
        self.added: list[bytes] = []

    def rows(self) -> Floats:
        """A writable view, which must be let go before more rows are added."""
        if added := self.added:
            joined = bytearray().join(added)
            if self._joined:
                self._joined += joined
            else:
                self._joined = joined
            self._count, self.added = self._count + len(added), []
        return np.frombuffer(self._joined, self._kind).reshape(self._count, self._width)


class Roster:
    """Opens a student or a skill when an event first names it. `states` is only read.

    It may stay open for many steps, which then neither read nor make a state.
    """

    def __init__(
        self,
        course: str,
        vocabulary: Vocabulary,
        newcomer: Newcomer,
        states: Mapping[StudentKey, StudentState],
    ) -> None:
        self.course, self._vocabulary = course, vocabulary
        self._new, self._states = newcomer, states
        self.students: dict[str, Student] = {}
        self.askers, self.slots = bytearray(), bytearray()
        """Rows of `books.ASKER`, and of `books.SLOT`."""
        self._plays = _Matrix(np.float32, newcomer.play)
        self._knowledge = _Matrix(np.float32, newcomer.knowledge)
        self._skill_knowledge = _Matrix(np.float64, b"".join(newcomer.skill_knowledge[:1]))

    def plays(self) -> Floats:
        """The post-test model's row for each student."""
        return self._plays.rows()

    def knowledge(self) -> Knowledge:
        """The trained skill models' rows for each asker, and for each slot."""
        return Knowledge(self._knowledge.rows(), self._skill_knowledge.rows())

    def enrol(self, student_id: str) -> Student:
        was = self._states.get((self.course, student_id), _NEW_STUDENT)
        was.check_model(self._new.model)
        room = MAX_SKILLS_PER_STUDENT - len(was.skills) - was.unread_skills
        student = Student(len(self.students), was, replace(was), {}, room)
        self.students[student_id] = student
        if self._new.play:
            self._plays.added.append(was.play or self._new.play)
        return student

    def open_asker(self, student: Student) -> None:
        was, new = student.was, self._new
        student.asker = len(self.askers) // _ASKER.size
        self.askers += _ASKER.pack(*_book(was), was.online or new.online, was.pull)
        if new.skill_knowledge:
            self._knowledge.added.append(was.knowledge or new.knowledge)

    def open_slot(self, student: Student, name: str) -> Slot:
        was, new = student.was.skills.get(name, _NEW_SKILL), self._new
        student.room -= was is _NEW_SKILL
        row, skill = len(self.slots) // _SLOT.size, self._vocabulary.row(name)
        p_correct = nan if was.p_correct is None else was.p_correct
        self.slots += _SLOT.pack(*_book(was), was.online or new.skill_online, p_correct, skill)
        if new.skill_knowledge:
            self._skill_knowledge.added.append(was.knowledge or new.skill_knowledge[skill])
        slot = student.slots[name] = Slot(row, name, was.contrary, was.decision, was.review_at)
        return slot

    def close(self, changed: dict[StudentKey, StudentState], reuses: bool) -> None:
        """Add the states that changed. If it `reuses`, their tables of skills are the old ones."""
        new = self._new
        plays = rows_to_bytes(self.plays()) if new.play else None
        knowledge = [*map(rows_to_bytes, self.knowledge())] if new.skill_knowledge else None
        for student_id, student in self.students.items():
            if (state := student.state).seq != student.was.seq:
                state.model, changed[self.course, student_id] = new.model, state
                if plays:
                    state.play = plays[student.row]
                if student.asker >= 0:
                    if student.slots and not (reuses and state.skills):
                        state.skills = state.skills.copy()
                    self._close_books(student, knowledge)

    def _close_books(self, student: Student, knowledge: list[list[bytes]] | None) -> None:
        state, is_online = student.state, bool(self._new.online)
        online, pull = _close_book(
            state, _ASKER.unpack_from(self.askers, student.asker * _ASKER.size)
        )
        if is_online:
            state.online, state.pull = online, pull
        if knowledge:
            state.knowledge = knowledge[0][student.asker]
        for name, slot in student.slots.items():
            was = state.skills.get(name, _NEW_SKILL)
            skill = state.skills[name] = SkillState(
                knowledge[1][slot.row] if knowledge else b"",
                contrary=slot.contrary,
                decision=slot.decision,
                review_at=slot.review_at,
            )
            online, p_correct, _ = _close_book(
                skill, _SLOT.unpack_from(self.slots, slot.row * _SLOT.size)
            )
            skill.online = online if is_online else was.online
            skill.p_correct = p_correct if p_correct == p_correct else None


def _book(of: StudentState | SkillState) -> tuple[float, float, int, int, int, bytes]:
    answered_at = nan if of.answered_at is None else of.answered_at
    practised_at = nan if of.practised_at is None else of.practised_at
    kept = len(of.items) // ITEM_KEY_BYTES
    return answered_at, practised_at, of.attempts, of.history, kept, of.items


def _close_book(of: StudentState | SkillState, row: tuple[Any, ...]) -> tuple[Any, ...]:
    """The inverse of `_book`. Gives the row's other fields."""
    answered_at, practised_at, of.attempts, of.history, kept, items = row[:6]
    of.answered_at = answered_at if answered_at == answered_at else None
    of.practised_at = practised_at if practised_at == practised_at else None
    of.items = items[: kept * ITEM_KEY_BYTES]
    return row[6:]
