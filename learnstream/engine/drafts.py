"""Students' states while a batch changes them: mutable copies, and the way there and back."""

from collections.abc import Callable
from typing import Self

import msgspec

from learnstream.engine.clock import Clock
from learnstream.engine.practice import remember
from learnstream.engine.state import RECENT_ITEMS, LastDecision, SkillState, StudentState
from learnstream.schemas.limits import MAX_SKILLS_PER_STUDENT

_NEW_SKILL = SkillState(knowledge=b"")


class Slot(msgspec.Struct, gc=False):
    """One student's skill while a batch is worked on. `skill` is its vocabulary row."""

    row: int
    name: str
    skill: int
    was: SkillState
    answered_at: float | None
    attempts: int
    history: int
    contrary: int
    decision: LastDecision | None
    items: bytes
    practised_at: float | None
    review_at: float | None
    p_correct: float | None
    latest_pair: int = -1
    """Its latest first attempt in this batch."""

    def finished(self, knowledge: bytes, online: bytes) -> SkillState:
        return SkillState(
            knowledge,
            self.answered_at,
            self.attempts,
            self.history,
            self.contrary,
            self.decision,
            online,
            self.items,
            self.practised_at,
            self.review_at,
            self.p_correct,
        )


class Student(msgspec.Struct, gc=False):
    """One student while a batch is worked on. `asker` is their row among those with a question."""

    row: int
    was: StudentState
    seq: int
    group: str | None
    grouped_at: float | None
    clock: Clock
    answered_at: float | None
    skill_count: int
    slots: dict[str, Slot]
    recent: tuple[int, ...]
    active_at: float | None
    practised_at: float | None
    history: int
    attempts: int
    peak: float | None
    asker: int = -1

    @classmethod
    def of(cls, was: StudentState, row: int) -> Self:
        return cls(
            row,
            was,
            was.seq,
            was.group,
            was.grouped_at,
            was.clock,
            was.answered_at,
            len(was.skills),
            {},
            was.recent,
            was.active_at,
            was.practised_at,
            was.history,
            was.attempts,
            was.peak,
        )

    def open(self, name: str, skill: int, row: int) -> Slot:
        """A slot for one of their skills, which may be new to them."""
        was = self.was.skills.get(name, _NEW_SKILL)
        self.skill_count += was is _NEW_SKILL
        slot = self.slots[name] = Slot(
            row,
            name,
            skill,
            was,
            was.answered_at,
            was.attempts,
            was.history,
            was.contrary,
            was.decision,
            was.items,
            was.practised_at,
            was.review_at,
            was.p_correct,
        )
        return slot

    def has_room_for(self, skills: tuple[str, ...]) -> bool:
        room = MAX_SKILLS_PER_STUDENT - self.skill_count
        if len(skills) <= room:
            return True
        new = [name for name in skills if name not in self.slots and name not in self.was.skills]
        return len(new) <= room

    def note_answer(self, key: int, correct: bool, now: float | None, at: float | None) -> None:
        self.attempts += 1
        self.history = remember(self.history, correct)
        self.answered_at, self.practised_at = now, at
        if key in (recent := self.recent):
            place = recent.index(key)
            self.recent = (key, *recent[:place], *recent[place + 1 :])
        elif key:
            self.recent = (key, *recent[: RECENT_ITEMS - 1])

    def regroup(self, group: str, at: float | None) -> None:
        # An old upload must not hand the student back to a former teacher.
        if at is None or self.grouped_at is None or at >= self.grouped_at:
            self.group, self.grouped_at = group, at

    def finished(
        self,
        model: str,
        rows: tuple[bytes, bytes, bytes],
        play: bytes,
        slot_rows: Callable[[int], tuple[bytes, bytes]] | None,
    ) -> StudentState:
        """The new state, given the models' rows for the student and for each slot."""
        skills, (knowledge, online, pull) = self.was.skills, rows
        if self.slots and slot_rows:
            skills = skills.copy()
            for name, slot in self.slots.items():
                skills[name] = slot.finished(*slot_rows(slot.row))
        return StudentState(
            self.was.generation,
            self.seq,
            model,
            self.group,
            self.clock,
            self.answered_at,
            knowledge,
            play,
            skills,
            self.grouped_at,
            None,
            online,
            pull,
            self.recent,
            self.active_at,
            self.practised_at,
            self.history,
            self.attempts,
            self.peak,
        )
