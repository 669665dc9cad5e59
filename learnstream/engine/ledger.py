"""The bookkeeping of a batch that needs no model: clocks, counts, and what the models will read.

Training and reading a state go through the same ledger, so they see exactly what a step does.
"""

from collections.abc import Mapping
from datetime import datetime
from math import nan
from struct import Struct

import msgspec
import numpy as np
from msgspec.structs import replace

from learnstream.engine.arrays import ints
from learnstream.engine.bundle import Bundle
from learnstream.engine.clock import advance
from learnstream.engine.learning.rows import PAIR, QUESTION
from learnstream.engine.practice import Practice, remember
from learnstream.engine.skills.model import Questions
from learnstream.engine.skills.trace import Answers
from learnstream.engine.state import (
    ITEM_KEY_BYTES,
    RECENT_ITEMS,
    SKILL_ITEMS,
    SkillState,
    StudentState,
    item_key,
)
from learnstream.engine.timeline import admit, is_correction
from learnstream.engine.vocabulary import UNKNOWN
from learnstream.schemas.event_structs import AnyEvent, AnyPlay
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.limits import MAX_SKILLS_PER_STUDENT

_NEW_STUDENT, _NEW_SKILL = StudentState(), SkillState(knowledge=b"")
_question, _pair = (Struct(f"{row.itemsize // 8}d").pack for row in (QUESTION, PAIR))
_KEPT_ITEM_BYTES = (SKILL_ITEMS - 1) * ITEM_KEY_BYTES
_KEPT_RECENT_BYTES = (RECENT_ITEMS - 1) * ITEM_KEY_BYTES


class Slot(msgspec.Struct, gc=False):
    """One student's skill in a batch. `state` is a copy, and `skill` its vocabulary row."""

    row: int
    name: str
    skill: int
    state: SkillState
    latest_pair: int = -1
    """Its latest first attempt in this batch."""


class Student(msgspec.Struct, gc=False):
    """One student in a batch. `state` is a copy of `was`, whose `skills` it still shares."""

    row: int
    was: StudentState
    state: StudentState
    slots: dict[str, Slot]
    new_skills: int = 0
    asker: int = -1
    """Their row among those with a question."""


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
    is_answer: bool = True
    """False for a resume."""


class Ledger:
    """Takes one course's events in order. Each answer and each resume becomes a question.

    Events that are `journalled` may be late, and are first put to `timeline.admit`.
    """

    def __init__(
        self, bundle: Bundle, states: Mapping[StudentKey, StudentState], journalled: bool = False
    ) -> None:
        self._bundle, self._states, self._journalled = bundle, states, journalled
        self._has_names = bundle.skills.names or bundle.items.names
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

    def add(self, given: AnyEvent, arrived_at: float | None = None) -> Entry | None:
        """Record the event; None, with nothing changed, if it gives its student too many skills."""
        student = self.students.get(given.student_id) or self.enrol(given.course, given.student_id)
        state, timestamp = student.state, given.timestamp
        clock, gap, late = advance(state.clock, timestamp)
        timeline = state.timeline
        if self._journalled or is_correction(given):
            moment = clock.previous if timestamp else None
            event, timeline, is_held = admit(
                given, moment, arrived_at, state.clock.latest, timeline
            )
            if event is not given:
                clock, gap, late = advance(state.clock, timestamp := event.timestamp)
                late |= is_held
        else:
            event = given
        at = clock.previous if timestamp else arrived_at
        if event.type == "response" or event.type == "resume":
            skills, now = event.skills, clock.elapsed if timestamp else None
            count = len(state.skills) + state.unread_skills + student.new_skills
            if count + len(skills) > MAX_SKILLS_PER_STUDENT:
                new = set(skills).difference(student.slots, state.skills)
                if count + len(new) > MAX_SKILLS_PER_STUDENT:
                    return None
            if event.type == "resume":
                self._resume(student, skills, now)
            elif event.attempt == 1:
                self._ask(student, event.item, skills, now, event.correct, at)
            else:
                self._ask(student, event.item, skills, now)
        state.seq += 1
        state.clock, state.timeline = clock, timeline
        if at and event.type != "resume":
            state.active_at = at
        if (group := event.group) and group != state.group:
            _regroup(state, group, at if timestamp else None)
        return Entry(event, student, state.seq, state.group, gap, late, at)

    def imagine(
        self, student: Student, item: str | None, skills: tuple[str, ...], at: datetime | None
    ) -> None:
        """Ask a question as an answer with that timestamp would, and change nothing."""
        now = advance(student.state.clock, at)[0].elapsed if at else None
        self._ask(student, item, skills, now)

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
        student = self.students[student_id] = Student(len(self.students), was, replace(was), {})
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
        state, key, unseen, row = student.state, item_key(item), True, UNKNOWN
        if self._has_names:
            unseen, row = not self._bundle.knows(item, skills), self._bundle.items.row(item)
        packed = key.to_bytes(ITEM_KEY_BYTES, "little")
        repeat, counted = 0, correct is not None
        for name in skills:
            slot = student.slots.get(name) or self._open(student, name)
            skill, earlier = slot.state, slot.latest_pair
            rest = nan if now is None or skill.answered_at is None else now - skill.answered_at
            if key and (place := skill.items.find(packed)) >= 0:
                repeat = 1 if skill.history >> place // ITEM_KEY_BYTES & 1 else -1
            if correct is not None:
                skill.answered_at, skill.practised_at, slot.latest_pair = now, at, len(self.skills)
                skill.attempts += 1
                skill.history = remember(skill.history, correct)
                skill.items = packed + skill.items[:_KEPT_ITEM_BYTES]
                self.counted_skills.append(name)
            self.pairs += _pair(slot.row, rest, 0.0, slot.skill)
            self.notes.append(Note(slot, skill.attempts, skill.history, skill.items, earlier))
            self.skills.append(name)
        pause = nan if now is None or state.answered_at is None else now - state.answered_at
        self.questions += _question(
            student.asker, len(skills), counted, correct or 0, key, repeat, 0.0, unseen, row, pause
        )
        self.items.append(item)
        if correct is not None:
            self.counted_items.append(item)
            state.attempts += 1
            state.history = remember(state.history, correct)
            state.answered_at, state.practised_at = now, at
            if key:
                recent = state.items
                if (place := recent.find(packed)) % ITEM_KEY_BYTES == 0:
                    recent = recent[:place] + recent[place + ITEM_KEY_BYTES :]
                state.items = packed + recent[:_KEPT_RECENT_BYTES]

    def _resume(self, student: Student, skills: tuple[str, ...], now: float | None) -> None:
        for name in skills:
            skill = (student.slots.get(name) or self._open(student, name)).state
            skill.attempts, skill.history, skill.items = 0, 0, b""
        first = len(self.notes)
        self._ask(student, None, skills, now)
        for note in self.notes[first:]:
            note.is_answer = False

    def _open(self, student: Student, name: str) -> Slot:
        was = student.state.skills.get(name, _NEW_SKILL)
        student.new_skills += was is _NEW_SKILL
        row = self._bundle.skills.row(name) if self._has_names else UNKNOWN
        slot = student.slots[name] = Slot(len(self.slots), name, row, replace(was))
        self.slots.append(slot)
        return slot


def _regroup(state: StudentState, group: str, at: float | None) -> None:
    # An old upload must not hand the student back to a former teacher.
    if at is None or state.grouped_at is None or at >= state.grouped_at:
        state.group, state.grouped_at = group, at
