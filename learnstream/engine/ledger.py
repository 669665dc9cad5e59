"""The bookkeeping of a batch that needs no model: clocks, counts, and what the models will read.

Training reads its answers through the same ledger, so it sees exactly what serving will.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from learnstream.engine.arrays import ints
from learnstream.engine.bundle import Bundle
from learnstream.engine.clock import advance
from learnstream.engine.practice import Practice, remember
from learnstream.engine.skills.model import Questions
from learnstream.engine.skills.trace import Answers
from learnstream.engine.state import SkillState, StudentState
from learnstream.schemas.events import Event, Response, Resume
from learnstream.schemas.limits import MAX_SKILLS_PER_STUDENT

_NEW_SKILL = SkillState(knowledge=b"")
_NEW_STUDENT = StudentState()


class Slot:
    """One student's skill while a batch is worked on."""

    __slots__ = ("answered_at", "attempts", "contrary", "decision", "history", "name", "row", "was")

    def __init__(self, row: int, name: str, was: SkillState) -> None:
        self.row, self.name, self.was = row, name, was
        self.answered_at, self.attempts, self.history = was.answered_at, was.attempts, was.history
        self.contrary, self.decision = was.contrary, was.decision


class Student:
    """One student while a batch is worked on."""

    __slots__ = ("answered_at", "clock", "group", "row", "seq", "skill_count", "slots", "was")

    def __init__(self, row: int, was: StudentState) -> None:
        self.row, self.was = row, was
        self.seq, self.group, self.clock = was.seq, was.group, was.clock
        self.answered_at, self.skill_count = was.answered_at, len(was.skills)
        self.slots: dict[str, Slot] = {}


class Entry(NamedTuple):
    """An accepted event, with what was true of its student just after it."""

    event: Event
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
        self.entries: list[Entry] = []
        self._questions: list[tuple[int, float, bool, bool, int]] = []
        self._pairs: list[tuple[int, int, float, int, int, int]] = []

    def add(self, event: Event) -> Entry | None:
        """Record the event; None, with nothing changed, if it gives its student too many skills."""
        student = self.students.get(event.student_id)
        if student is None:
            was = self._states.get((event.course, event.student_id), _NEW_STUDENT)
            student = self.students[event.student_id] = Student(len(self.students), was)
        asks = event if event.type == "response" or event.type == "resume" else None
        if asks and not _has_room(student, asks.skills):
            return None
        student.seq += 1
        student.group = event.group or student.group
        student.clock, gap, late = advance(student.clock, event.timestamp)
        if asks:
            self._ask(student, asks)
        entry = Entry(event, student, student.seq, student.group, gap, late)
        self.entries.append(entry)
        return entry

    @property
    def has_questions(self) -> bool:
        return bool(self._questions)

    def answers(self) -> tuple[Answers, Practice]:
        """The questions so far as arrays, and each pair's record just after its question."""
        items, pause, correct, counted, students = _columns(self._questions, 5)
        owners, skills, rest, slots, attempts, history = _columns(self._pairs, 6)
        questions = Questions(
            ints(items), np.array(pause, float), ints(owners), ints(skills), np.array(rest, float)
        )
        answers = Answers(
            questions, np.array(correct, bool), np.array(counted, bool), ints(students), ints(slots)
        )
        return answers, Practice(ints(attempts), ints(history))

    def _ask(self, student: Student, event: Response | Resume) -> None:
        bundle, owner = self._bundle, len(self._questions)
        item, correct, counted = None, False, False
        if event.type == "response":
            item, correct, counted = event.item, event.correct, event.attempt == 1
        now = student.clock.elapsed if bundle.timed and event.timestamp else None

        pause = _since(student.answered_at, now)
        self._questions.append((bundle.items.row(item), pause, correct, counted, student.row))
        if counted:
            student.answered_at = now
        for name in event.skills:
            slot = student.slots.get(name) or self._open(student, name)
            rest = _since(slot.answered_at, now)
            if counted:
                slot.answered_at = now
                slot.attempts += 1
                slot.history = remember(slot.history, correct)
            elif event.type == "resume":
                slot.attempts = slot.history = 0
            skill = bundle.skills.row(name)
            self._pairs.append((owner, skill, rest, slot.row, slot.attempts, slot.history))

    def _open(self, student: Student, name: str) -> Slot:
        was = student.was.skills.get(name, _NEW_SKILL)
        student.skill_count += was is _NEW_SKILL
        slot = student.slots[name] = Slot(len(self.slots), name, was)
        self.slots.append(slot)
        return slot


def _has_room(student: Student, skills: tuple[str, ...]) -> bool:
    room = MAX_SKILLS_PER_STUDENT - student.skill_count
    return len(skills) <= room or room >= sum(
        name not in student.slots and name not in student.was.skills for name in skills
    )


def _since(then: float | None, now: float | None) -> float:
    return math.nan if then is None or now is None else now - then


def _columns(rows: list[tuple[Any, ...]], width: int) -> Iterable[tuple[Any, ...]]:
    return zip(*rows, strict=True) if rows else [()] * width
