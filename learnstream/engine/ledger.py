"""The bookkeeping of a batch that needs no model: clocks, counts, and what the models will read.

Training and reading a state go through the same ledger, so they see exactly what a step does.
"""

from array import array
from collections.abc import Mapping
from datetime import datetime
from math import nan
from typing import Any

import msgspec
import numpy as np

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

NOTES = ATTEMPTS, HISTORY, ITEMS, SLOT, EARLIER_PAIR = range(5)
"""Three fields of a pair's slot just after the question, the slot, and its `latest_pair` before."""

_NEW_STUDENT = StudentState()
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
        self.notes: list[Any] = []
        """For each pair in turn, the values that `NOTES` names."""
        # Row after row in flat lists: a tuple for each would keep the garbage collector busy.
        self._questions: list[float] = []
        self._pairs: list[float] = []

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

    def tables(self) -> tuple["array[float]", "array[float]"]:
        """The questions so far as rows of `QUESTION`, and their pairs as rows of `PAIR`."""
        return array("d", self._questions), array("d", self._pairs)

    def practice(self) -> Practice:
        """Each pair's record just after its question."""
        attempts, history = self.notes[ATTEMPTS :: len(NOTES)], self.notes[HISTORY :: len(NOTES)]
        return Practice(np.array(attempts, np.intp), np.array(history, np.intp))

    def answers(self) -> tuple[Answers, Practice]:
        """The questions as trained skill models read them."""
        asked, paired = self.tables()
        questions, pairs = np.frombuffer(asked, QUESTION), np.frombuffer(paired, PAIR)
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
        key, packed, unseen, item_row = _about(self._bundle, item, skills)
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
            self._pairs += slot.row, rest, 0.0, slot.skill
            self.notes += slot.attempts, slot.history, slot.items, slot, earlier
            self.skills.append(name)
        pause = nan if now is None or student.answered_at is None else now - student.answered_at
        self._questions += student.asker, len(skills), counted, correct or 0, key, repeat
        self._questions += 0.0, unseen, item_row, pause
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


def _about(
    bundle: Bundle, item: str | None, skills: tuple[str, ...]
) -> tuple[int, bytes, bool, int]:
    """The item's key, the same packed, whether training missed the question, and its item row."""
    key = item_key(item)
    packed = key.to_bytes(ITEM_KEY_BYTES, "little")
    if not bundle.skills.names and not bundle.items.names:
        return key, packed, True, UNKNOWN
    return key, packed, not bundle.knows(item, skills), bundle.items.row(item)
