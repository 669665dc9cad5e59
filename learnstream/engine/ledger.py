"""The bookkeeping of a batch that needs no model: clocks, counts, and what the models will read.

Training reads its answers through the same ledger, so it sees exactly what serving will.
"""

from collections.abc import Mapping
from math import nan
from typing import Any

import msgspec
import numpy as np

from learnstream.engine.arrays import ints
from learnstream.engine.bundle import Bundle
from learnstream.engine.clock import Clock, advance
from learnstream.engine.practice import Practice, remember
from learnstream.engine.skills.model import Questions
from learnstream.engine.skills.trace import Answers
from learnstream.engine.state import LastDecision, SkillState, StudentState
from learnstream.schemas.event_structs import AnyPlay, AnyResponse, AnyResume
from learnstream.schemas.limits import MAX_SKILLS_PER_STUDENT

_NEW_SKILL = SkillState(knowledge=b"")
_NEW_STUDENT = StudentState()
_QUESTION_COLUMNS, _PAIR_COLUMNS = 5, 6


class Slot(msgspec.Struct, gc=False):
    """One student's skill while a batch is worked on. `skill` is its vocabulary row."""

    row: int
    name: str
    skill: int
    knowledge: bytes
    answered_at: float | None
    attempts: int
    history: int
    contrary: int
    decision: LastDecision | None


class Student(msgspec.Struct, gc=False):
    """One student while a batch is worked on."""

    row: int
    was: StudentState
    seq: int
    group: str | None
    grouped_at: float | None
    clock: Clock
    answered_at: float | None
    skill_count: int
    slots: dict[str, Slot]


class Entry(msgspec.Struct, gc=False):
    """An accepted event, with what was true of its student just after it."""

    event: AnyPlay
    student: Student
    seq: int
    group: str | None
    gap: float
    late: bool


class Ledger:
    """Takes one course's events in order. Each answer and each resume becomes a question."""

    def __init__(self, bundle: Bundle, states: Mapping[tuple[str, str], StudentState]) -> None:
        self._bundle, self._states = bundle, states
        self.students: dict[str, Student] = {}
        self.slots: list[Slot] = []
        # Row after row in flat lists: a tuple for each would keep the garbage collector busy.
        self._questions: list[float] = []
        self._pairs: list[float] = []

    def add(self, event: AnyPlay) -> Entry | None:
        """Record the event; None, with nothing changed, if it gives its student too many skills."""
        student = self.students.get(event.student_id) or self._enrol(event)
        timestamp = event.timestamp
        clock, gap, late = advance(student.clock, timestamp)
        if event.type == "response" or event.type == "resume":
            now = clock.elapsed if timestamp and self._bundle.timed else None
            if not self._ask(student, event, now):
                return None
        student.seq += 1
        student.clock = clock
        if (group := event.group) and group != student.group:
            _regroup(student, group, clock.previous if timestamp else None)
        return Entry(event, student, student.seq, student.group, gap, late)

    @property
    def has_questions(self) -> bool:
        return bool(self._questions)

    def answers(self) -> tuple[Answers, Practice]:
        """The questions so far as arrays, and each pair's record just after its question."""
        items, pause, correct, counted, students = _columns(self._questions, _QUESTION_COLUMNS)
        owners, skills, rest, slots, attempts, history = _columns(self._pairs, _PAIR_COLUMNS)
        questions = Questions(
            ints(items), np.array(pause, float), ints(owners), ints(skills), np.array(rest, float)
        )
        answers = Answers(
            questions, np.array(correct, bool), np.array(counted, bool), ints(students), ints(slots)
        )
        return answers, Practice(ints(attempts), ints(history))

    def _enrol(self, event: AnyPlay) -> Student:
        student_id, students = event.student_id, self.students
        was = self._states.get((event.course, student_id), _NEW_STUDENT)
        student = students[student_id] = Student(
            len(students),
            was,
            was.seq,
            was.group,
            was.grouped_at,
            was.clock,
            was.answered_at,
            len(was.skills),
            {},
        )
        return student

    def _ask(self, student: Student, event: AnyResponse | AnyResume, now: float | None) -> bool:
        skills = event.skills
        if student.skill_count + len(skills) > MAX_SKILLS_PER_STUDENT and not _fit(student, skills):
            return False
        item, correct, counted = None, False, False
        if event.type == "response":
            item, correct, counted = event.item, event.correct, event.attempt == 1

        owner, then = len(self._questions) // _QUESTION_COLUMNS, student.answered_at
        pause = nan if now is None or then is None else now - then
        self._questions += self._bundle.items.row(item), pause, correct, counted, student.row
        if counted:
            student.answered_at = now
        for name in skills:
            slot = student.slots.get(name) or self._open(student, name)
            rest = nan if now is None or slot.answered_at is None else now - slot.answered_at
            if counted:
                slot.answered_at = now
                slot.attempts += 1
                slot.history = remember(slot.history, correct)
            elif event.type == "resume":
                slot.attempts = slot.history = 0
            self._pairs += owner, slot.skill, rest, slot.row, slot.attempts, slot.history
        return True

    def _open(self, student: Student, name: str) -> Slot:
        was = student.was.skills.get(name, _NEW_SKILL)
        student.skill_count += was is _NEW_SKILL
        slot = student.slots[name] = Slot(
            len(self.slots),
            name,
            self._bundle.skills.row(name),
            was.knowledge,
            was.answered_at,
            was.attempts,
            was.history,
            was.contrary,
            was.decision,
        )
        self.slots.append(slot)
        return slot


def _regroup(student: Student, group: str, at: float | None) -> None:
    # An old upload must not hand the student back to a former teacher.
    if at is None or student.grouped_at is None or at >= student.grouped_at:
        student.group, student.grouped_at = group, at


def _fit(student: Student, skills: tuple[str, ...]) -> bool:
    new = sum(name not in student.slots and name not in student.was.skills for name in skills)
    return student.skill_count + new <= MAX_SKILLS_PER_STUDENT


def _columns(rows: list[Any], width: int) -> list[list[Any]]:
    return [rows[column::width] for column in range(width)]
