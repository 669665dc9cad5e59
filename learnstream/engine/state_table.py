"""One course's open students: their states, unpacked into the rows that the models work on."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from learnstream.engine.state import SkillState, StudentState
from learnstream.models.arrays import Floats, rows_to_bytes
from learnstream.models.online import rows
from learnstream.models.skills.model import Knowledge
from learnstream.models.vocabulary import ITEM_KEY_BYTES, Vocabulary
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.limits import MAX_SKILLS_PER_STUDENT

_NEW_STUDENT, _NEW_SKILL = StudentState(), SkillState(knowledge=b"")
_STUDENT_ROW, _SKILL_ROW = rows.packing(rows.STUDENT_ROW), rows.packing(rows.SKILL_ROW)


class InitialRows(msgspec.Struct, frozen=True):
    """A new student's rows, and their model's id. Those of a model that is not run are empty."""

    model: str = ""
    play: bytes = b""
    knowledge: bytes = b""
    skill_knowledge: Sequence[bytes] = ()
    """For each row of the vocabulary."""
    online: bytes = b""
    skill_online: bytes = b""


class SkillRow(msgspec.Struct, gc=False):
    """An open skill of one student: its row, and the copy of its state that steps change.

    The copy gets its counts and its models' rows when the table closes.
    """

    row: int
    name: str
    state: SkillState


class OpenStudent(msgspec.Struct, gc=False):
    """A student who is open in the table: their stored state, and the copy that steps change.

    The copy gets its counts and its models' rows when the table closes.
    """

    play_row: int
    was: StudentState
    state: StudentState
    skills: dict[str, SkillRow]
    skills_left: int
    """How many more skills the student may have."""
    row: int = -1
    """Their `STUDENT_ROW`, which they get with their first question."""
    peeked: dict[str, SkillRow] | None = None
    """Skills that only a forecast has asked about, and that are not stored."""


class _Matrix:
    """Stored rows of one model, joined when they are first needed."""

    def __init__(self, kind: type[np.floating[Any]], row: bytes) -> None:
        self._kind, self._width = kind, len(row) // kind().itemsize if row else 0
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


class StateTable:
    """The students and skills that events have named, each opened once. `states` is only read.

    It may stay open for many steps, which then neither read nor make a state.
    """

    def __init__(
        self,
        course: str,
        vocabulary: Vocabulary,
        initial: InitialRows,
        states: Mapping[StudentKey, StudentState],
    ) -> None:
        self.course, self._vocabulary = course, vocabulary
        self._new, self._states = initial, states
        self.students: dict[str, OpenStudent] = {}
        self.student_rows, self.skill_rows = bytearray(), bytearray()
        self._plays = _Matrix(np.float32, initial.play)
        self._knowledge = _Matrix(np.float32, initial.knowledge)
        self._skill_knowledge = _Matrix(np.float64, b"".join(initial.skill_knowledge[:1]))

    def plays(self) -> Floats:
        """The post-test model's row for each student."""
        return self._plays.rows()

    def knowledge(self) -> Knowledge:
        """The trained skill models' knowledge for each student row, and for each skill row."""
        return Knowledge(self._knowledge.rows(), self._skill_knowledge.rows())

    def open_student(self, student_id: str) -> OpenStudent:
        was = self._states.get((self.course, student_id), _NEW_STUDENT)
        was.check_model(self._new.model)
        skills_left = MAX_SKILLS_PER_STUDENT - len(was.skills) - was.unread_skills
        student = OpenStudent(len(self.students), was, replace(was), {}, skills_left)
        self.students[student_id] = student
        if self._new.play:
            self._plays.added.append(was.play or self._new.play)
        return student

    def add_student_row(self, student: OpenStudent) -> None:
        was, new = student.was, self._new
        student.row = len(self.student_rows) // _STUDENT_ROW.size
        self.student_rows += _STUDENT_ROW.pack(*_counts(was), was.online or new.online, was.pull)
        if new.skill_knowledge:
            self._knowledge.added.append(was.knowledge or new.knowledge)

    def open_skill(self, student: OpenStudent, name: str) -> SkillRow:
        student.skills_left -= name not in student.was.skills
        peeked = student.peeked.pop(name, None) if student.peeked else None
        opened = student.skills[name] = peeked or self._add_skill_row(student, name)
        return opened

    def peek_skill(self, student: OpenStudent, name: str) -> SkillRow:
        peeked = student.peeked = student.peeked or {}
        return peeked.get(name) or peeked.setdefault(name, self._add_skill_row(student, name))

    def _add_skill_row(self, student: OpenStudent, name: str) -> SkillRow:
        was, new = student.was.skills.get(name, _NEW_SKILL), self._new
        row, skill = len(self.skill_rows) // _SKILL_ROW.size, self._vocabulary.row(name)
        p_correct = nan if was.p_correct is None else was.p_correct
        kept = len(was.items) // ITEM_KEY_BYTES
        self.skill_rows += _SKILL_ROW.pack(
            *_counts(was), kept, was.items, was.online or new.skill_online, p_correct, skill
        )
        if new.skill_knowledge:
            self._skill_knowledge.added.append(was.knowledge or new.skill_knowledge[skill])
        return SkillRow(row, name, replace(was))

    def close(self, changed: dict[StudentKey, StudentState]) -> None:
        """Add the states that changed to `changed`."""
        new = self._new
        plays = rows_to_bytes(self.plays()) if new.play else None
        knowledge = [*map(rows_to_bytes, self.knowledge())] if new.skill_knowledge else None
        for student_id, student in self.students.items():
            if (state := student.state).seq != student.was.seq:
                state.model, changed[self.course, student_id] = new.model, state
                if plays:
                    state.play = plays[student.play_row]
                if student.row >= 0:
                    if student.skills:
                        state.skills = state.skills.copy()
                    self._store_rows(student, knowledge)

    def _store_rows(self, student: OpenStudent, knowledge: list[list[bytes]] | None) -> None:
        state, is_online = student.state, bool(self._new.online)
        online, influence = _set_counts(
            state, _STUDENT_ROW.unpack_from(self.student_rows, student.row * _STUDENT_ROW.size)
        )
        state.unused = b""
        if is_online:
            state.online, state.pull = online, influence
        if knowledge:
            state.knowledge = knowledge[0][student.row]
        for name, opened in student.skills.items():
            skill = state.skills[name] = opened.state
            skill.knowledge = knowledge[1][opened.row] if knowledge else b""
            kept, items, online, p_correct, _ = _set_counts(
                skill, _SKILL_ROW.unpack_from(self.skill_rows, opened.row * _SKILL_ROW.size)
            )
            skill.items, skill.online = items[: kept * ITEM_KEY_BYTES], online
            skill.p_correct = p_correct if p_correct == p_correct else None


def _counts(of: StudentState | SkillState) -> tuple[float, float, int, int]:
    """The fields with which a student row and a skill row both begin."""
    answered_at = nan if of.answered_at is None else of.answered_at
    practised_at = nan if of.practised_at is None else of.practised_at
    return answered_at, practised_at, of.attempts, of.history


def _set_counts(of: StudentState | SkillState, row: tuple[Any, ...]) -> tuple[Any, ...]:
    """The inverse of `_counts`. Gives the row's other fields."""
    answered_at, practised_at, of.attempts, of.history = row[:4]
    of.answered_at = answered_at if answered_at == answered_at else None
    of.practised_at = practised_at if practised_at == practised_at else None
    return row[4:]
