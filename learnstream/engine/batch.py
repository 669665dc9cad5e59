"""The bookkeeping that needs no model: clocks, counts, and the questions that the models will read.

Training and reading a state go through the same ledger, so they see exactly what a step does.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import repeat
from math import inf, nan

import msgspec
import numpy as np

from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.state import StudentState
from learnstream.engine.state_table import Newcomer, Roster, Slot, Student
from learnstream.engine.timeline import admit, advance, is_correction
from learnstream.models.bundle import Bundle
from learnstream.models.online import books
from learnstream.models.practice import Practice
from learnstream.models.skills.model import Questions
from learnstream.models.skills.trace import Answers
from learnstream.models.vocabulary import UNKNOWN, item_key
from learnstream.schemas.event_structs import (
    ActionStruct,
    EventStruct,
    ProfileStruct,
    ResponseStruct,
    ResumeStruct,
)
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.limits import MAX_SKILLS_PER_STUDENT
from learnstream.schemas.output_structs import PredictionRecord
from learnstream.schemas.workload import work_of

UNDATED = repeat(None)

_TOO_MANY_SKILLS = Refused(
    "too_many_skills", f"the student would have more than {MAX_SKILLS_PER_STUDENT} skills"
)
_question = books.packing(books.QUESTION, last="at").pack
_pair = books.packing(books.PAIR, last="slot").pack

Asked = tuple[ResponseStruct | ResumeStruct, Applied, float | None]
"""An event that is a question, its outcome, and its Unix time: its timestamp, or its arrival."""
Played = tuple[
    ResponseStruct | ActionStruct | ProfileStruct, int, float, PredictionRecord, StudentState
]
"""An event for the post-test model, its student's row, the gap before it, and what it fills in."""


class Batch(msgspec.Struct, gc=False):
    """Events that the ledger has taken, and that the models have yet to see."""

    outcomes: list[Applied | Refused] = []
    """One for each event. Its record has no numbers yet."""
    played: list[Played] = []
    asked: list[Asked] = []
    items: list[str | None] = []
    """For each question."""
    skills: list[str] = []
    slots: list[Slot] = []
    """For each pair."""
    questions: bytearray = bytearray()
    pairs: bytearray = bytearray()
    """Rows of `books.QUESTION`, and of `books.PAIR`."""
    all_count: bool = True

    def counted(self) -> tuple[list[str | None], list[str]]:
        """`items` and `skills`, for first attempts only."""
        if self.all_count:
            return self.items, self.skills
        counts = [outcome.counted for _, outcome, _ in self.asked]
        items = [item for item, counted in zip(self.items, counts, strict=True) if counted]
        return items, [name for one, of, _ in self.asked if of.counted for name in one.skills]

    def practice(self) -> Practice:
        """Each pair's record just after its question."""
        pairs = np.frombuffer(self.pairs, books.PAIR)
        return Practice(pairs["attempts"].copy(), pairs["history"].copy())

    def answers(self, timed: bool) -> Answers:
        """The questions as trained skill models read them."""
        questions = np.frombuffer(self.questions, books.QUESTION)
        pairs = np.frombuffer(self.pairs, books.PAIR)
        times = [questions["pause"].copy(), pairs["rest"].copy()]
        pause, rest = times if timed else (np.full_like(one, nan) for one in times)
        owners = np.arange(len(questions)).repeat(questions["skills"])
        return Answers(
            Questions(questions["item"].copy(), pause, owners, pairs["skill"].copy(), rest),
            questions["correct"] > 0,
            questions["counted"] > 0,
            questions["asker"].copy(),
            pairs["slot"].copy(),
        )


class Ledger:
    """Takes one course's events in order. Each answer and each resume becomes a question.

    Events that are `journalled` may be late, and are first put to `timeline.admit`.
    """

    def __init__(
        self,
        course: str,
        bundle: Bundle,
        newcomer: Newcomer,
        states: Mapping[StudentKey, StudentState],
        journalled: bool = False,
    ) -> None:
        self.roster = Roster(course, bundle.skills, newcomer, states)
        self._bundle, self._newcomer, self._journalled = bundle, newcomer, journalled
        self._has_names = bundle.skills.names or bundle.items.names
        self.has_unsettled = False
        """Whether it has left a student for a derivation."""

    def take(
        self,
        events: Iterable[EventStruct],
        arrivals: Iterator[float | None] = UNDATED,
        room: float = inf,
    ) -> Batch:
        """Record events, and take an arrival for each, until their work has used up the room."""
        batch, roster, new = Batch(), self.roster, self._newcomer
        for given in events:
            arrived_at = next(arrivals)
            student = roster.students.get(given.student_id) or roster.enrol(given.student_id)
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
            if (
                (event.type == "response" or event.type == "resume")
                and len(event.skills) > student.room
                and len({*event.skills}.difference(student.slots, state.skills)) > student.room
            ):
                batch.outcomes.append(_TOO_MANY_SKILLS)
                continue
            at = clock.previous if timestamp else arrived_at
            state.seq += 1
            state.clock, state.timeline = clock, timeline
            if timeline and timeline.unsettled:
                self.has_unsettled = True
            if (group := event.group) and group != state.group:
                _regroup(state, group, at if timestamp else None)
            record = PredictionRecord(
                course=event.course,
                student_id=event.student_id,
                group=state.group,
                event_id=event.event_id,
                generation=state.generation,
                seq=state.seq,
                model=new.model,
                late=late,
            )
            batch.outcomes.append(outcome := Applied(record))
            if event.type != "resume":
                state.active_at = at or state.active_at
                if new.play:
                    batch.played.append((event, student.row, gap, record, state))
            if event.type == "response" or event.type == "resume":
                batch.asked.append((event, outcome, at))
                now = clock.elapsed if timestamp else nan
                if event.type == "resume":
                    self._ask(batch, student, None, event.skills, now, resumes=True)
                elif event.attempt == 1:
                    outcome.counted = True
                    self._ask(batch, student, event.item, event.skills, now, event.correct, at)
                else:
                    self._ask(batch, student, event.item, event.skills, now)
            if (room := room - work_of(event)) <= 0:
                break
        return self._kept(batch)

    def imagine(
        self,
        student_id: str,
        candidates: Iterable[tuple[str | None, tuple[str, ...]]],
        at: datetime | None,
    ) -> Batch:
        """Ask each (item, skills) as an answer with that timestamp would, and change nothing."""
        batch, student = Batch(), self.roster.enrol(student_id)
        now = advance(student.state.clock, at)[0].elapsed if at else nan
        for item, skills in candidates:
            self._ask(batch, student, item, skills, now)
        return self._kept(batch)

    def _ask(
        self,
        batch: Batch,
        student: Student,
        item: str | None,
        skills: tuple[str, ...],
        now: float,
        correct: bool | None = None,
        at: float | None = None,
        resumes: bool = False,
    ) -> None:
        """`correct` is None for a question that changes no count. `now` is on their clock."""
        if student.asker < 0:
            self.roster.open_asker(student)
        row, unseen = UNKNOWN, True
        if self._has_names:
            row, unseen = self._bundle.items.row(item), not self._bundle.knows(item, skills)
        if not (counted := correct is not None):
            batch.all_count = False
        batch.items.append(item)
        batch.questions += _question(
            student.asker,
            len(skills),
            counted,
            correct or 0,
            resumes,
            item_key(item),
            row,
            unseen,
            now,
            nan if at is None else at,
        )
        batch.skills += skills
        for name in skills:
            slot = student.slots.get(name) or self.roster.open_slot(student, name)
            batch.slots.append(slot)
            batch.pairs += _pair(slot.row)

    def _kept(self, batch: Batch) -> Batch:
        if batch.items:
            books.keep_books(batch.questions, batch.pairs, self.roster.askers, self.roster.slots)
        return batch


def _regroup(state: StudentState, group: str, at: float | None) -> None:
    # An old upload must not hand the student back to a former teacher.
    if at is None or state.grouped_at is None or at >= state.grouped_at:
        state.group, state.grouped_at = group, at
