"""The bookkeeping of a batch that needs no model: clocks, counts, and what the models will read.

Training and reading a state go through the same ledger, so they see exactly what a step does.
"""

from collections.abc import Mapping
from datetime import datetime
from math import nan
from struct import Struct

import msgspec
import numpy as np

from learnstream.engine.arrays import ints
from learnstream.engine.bundle import Bundle
from learnstream.engine.clock import advance
from learnstream.engine.drafts import Slot, Student
from learnstream.engine.learning.rows import PAIR, QUESTION
from learnstream.engine.practice import Practice, remember
from learnstream.engine.skills.model import Questions
from learnstream.engine.skills.trace import Answers
from learnstream.engine.state import (
    ITEM_KEY_BYTES,
    SKILL_ITEMS,
    StudentState,
    item_key,
)
from learnstream.engine.vocabulary import UNKNOWN
from learnstream.schemas.event_structs import AnyPlay
from learnstream.schemas.identity import StudentKey

_NEW_STUDENT = StudentState()
_question, _pair = (Struct(f"{row.itemsize // 8}d").pack for row in (QUESTION, PAIR))
_KEPT_ITEM_BYTES = (SKILL_ITEMS - 1) * ITEM_KEY_BYTES


class Entry(msgspec.Struct, gc=False):
    """An accepted event, with what was true of its student just after it."""

    event: AnyPlay
    student: Student
    seq: int
    group: str | None
    gap: float
    late: bool
    at: float | None
    """Unix time: the event's timestamp, or else its arrival."""


class Note(msgspec.Struct, gc=False):
    """A pair's slot, with three of its fields as they were just after the question."""

    slot: Slot
    attempts: int
    history: int
    items: bytes
    earlier_pair: int
    """The slot's `latest_pair` before the question."""


class Ledger:
    """Takes one course's events in order. Each answer and each resume becomes a question."""

    def __init__(self, bundle: Bundle, states: Mapping[StudentKey, StudentState]) -> None:
        self._bundle, self._states = bundle, states
        self.students: dict[str, Student] = {}
        self.askers: list[Student] = []
        self.slots: list[Slot] = []
        self.items: list[str | None] = []
        """For each question, its item."""
        self.counted_items: list[str | None] = []
        self.counted_skills: list[str] = []
        """Like `items` and `skills`, for first attempts only."""
        self.skills: list[str] = []
        """For each pair, its skill."""
        self.notes: list[Note] = []
        """One for each pair."""
        self.questions, self.pairs = bytearray(), bytearray()
        """Rows of `QUESTION`, and of `PAIR`."""

    def add(self, event: AnyPlay, arrived_at: float | None = None) -> Entry | None:
        """Record the event; None, with nothing changed, if it gives its student too many skills."""
        student = self.students.get(event.student_id) or self.enrol(event.course, event.student_id)
        timestamp = event.timestamp
        clock, gap, late = advance(student.clock, timestamp)
        at, now = (clock.previous, clock.elapsed) if timestamp else (arrived_at, None)
        if event.type == "response" or event.type == "resume":
            skills = event.skills
            if not student.has_room_for(skills):
                return None
            if event.type == "resume":
                self._restart(student, skills)
                self._ask(student, None, skills, now)
            elif event.attempt == 1:
                self._ask(student, event.item, skills, now, event.correct, at)
            else:
                self._ask(student, event.item, skills, now)
        student.seq += 1
        student.clock = clock
        if at and event.type != "resume":
            student.active_at = at
        if (group := event.group) and group != student.group:
            student.regroup(group, at if timestamp else None)
        return Entry(event, student, student.seq, student.group, gap, late, at)

    def imagine(
        self, student: Student, item: str | None, skills: tuple[str, ...], at: datetime | None
    ) -> None:
        """Ask a question as an answer with that timestamp would, and change nothing."""
        self._ask(student, item, skills, advance(student.clock, at)[0].elapsed if at else None)

    def practice(self) -> Practice:
        """Each pair's record just after its question."""
        notes = self.notes
        return Practice(ints([one.attempts for one in notes]), ints([one.history for one in notes]))

    def answers(self) -> tuple[Answers, Practice]:
        """The questions as trained skill models read them."""
        questions, pairs = np.frombuffer(self.questions, QUESTION), np.frombuffer(self.pairs, PAIR)
        times = [questions["pause"].copy(), pairs["rest"].copy()]
        pause, rest = times if self._bundle.timed else (np.full_like(one, nan) for one in times)
        owners = np.arange(len(questions)).repeat(questions["skills"].astype(np.intp))
        items, skills = questions["item"].astype(np.intp), pairs["skill"].astype(np.intp)
        answers = Answers(
            Questions(items, pause, owners, skills, rest),
            questions["correct"] > 0,
            questions["counted"] > 0,
            questions["student"].astype(np.intp),
            pairs["slot"].astype(np.intp),
        )
        return answers, self.practice()

    def enrol(self, course: str, student_id: str) -> Student:
        was = self._states.get((course, student_id), _NEW_STUDENT)
        student = self.students[student_id] = Student.of(was, len(self.students))
        return student

    def _ask(
        self,
        student: Student,
        item: str | None,
        skills: tuple[str, ...],
        now: float | None,
        correct: bool | None = None,
        at: float | None = None,
    ) -> None:
        """`correct` is None for a question that changes no count. `now` is on their clock."""
        if student.asker < 0:
            student.asker = len(self.askers)
            self.askers.append(student)
        bundle, key, unseen, row = self._bundle, item_key(item), True, UNKNOWN
        if bundle.skills.names or bundle.items.names:
            unseen, row = not bundle.knows(item, skills), bundle.items.row(item)
        packed = key.to_bytes(ITEM_KEY_BYTES, "little")
        repeat, counted = 0, correct is not None
        for name in skills:
            slot = student.slots.get(name) or self._open(student, name)
            then, earlier = slot.answered_at, slot.latest_pair
            if key and (place := slot.items.find(packed)) >= 0:
                repeat = 1 if slot.history >> place // ITEM_KEY_BYTES & 1 else -1
            if correct is not None:
                slot.answered_at, slot.practised_at, slot.latest_pair = now, at, len(self.skills)
                slot.attempts += 1
                slot.history = remember(slot.history, correct)
                slot.items = packed + slot.items[:_KEPT_ITEM_BYTES]
                self.counted_skills.append(name)
            rest = nan if now is None or then is None else now - then
            self.pairs += _pair(slot.row, rest, 0.0, slot.skill)
            self.notes.append(Note(slot, slot.attempts, slot.history, slot.items, earlier))
            self.skills.append(name)
        pause = nan if now is None or student.answered_at is None else now - student.answered_at
        self.questions += _question(
            student.asker, len(skills), counted, correct or 0, key, repeat, 0.0, unseen, row, pause
        )
        self.items.append(item)
        if correct is not None:
            self.counted_items.append(item)
            student.note_answer(key, correct, now, at)

    def _restart(self, student: Student, skills: tuple[str, ...]) -> None:
        for name in skills:
            slot = student.slots.get(name) or self._open(student, name)
            slot.attempts, slot.history, slot.items = 0, 0, b""

    def _open(self, student: Student, name: str) -> Slot:
        slot = student.open(name, self._bundle.skills.row(name), len(self.slots))
        self.slots.append(slot)
        return slot
