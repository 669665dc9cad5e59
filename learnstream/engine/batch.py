"""Turning events into a batch of questions for the models.

Training and reading a state use the same builder, so they see exactly what a step does.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import repeat
from math import inf, nan
from typing import cast

import msgspec
import numpy as np
from msgspec.structs import replace

from learnstream.engine.dating import Arrival, Dating, seconds_of
from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.state import StudentState
from learnstream.engine.state_table import InitialRows, OpenStudent, SkillRow, StateTable
from learnstream.engine.timeline import (
    Timeline,
    admit,
    advance,
    held,
    is_awaited,
    is_correction,
    moved_target,
)
from learnstream.models.arrays import Floats, Rows
from learnstream.models.bundle import Bundle
from learnstream.models.online import rows
from learnstream.models.online.counts import count_answers
from learnstream.models.practice import Practice
from learnstream.models.skills.model import Questions
from learnstream.models.skills.trace import Answers
from learnstream.models.vocabulary import UNKNOWN, item_key
from learnstream.schemas.event_structs import (
    ActionStruct,
    EnrolStruct,
    EventStruct,
    PlayStruct,
    ProfileStruct,
    ResponseStruct,
    ResultStruct,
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
_OUTDATED = Refused(
    "outdated",
    "timestamp: over a day before another enrolment of the student; "
    "to move them all the same, send it with a new id and no timestamp",
)
_ENROLMENT_LEEWAY_SECONDS = 24 * 3600  # A school's system may date every change at midnight.
_UNTRAINED = UNKNOWN, True
_question = rows.packing(rows.QUESTION, last="at").pack
_pair = rows.packing(rows.PAIR, last="skill_row").pack

_Stepped = PlayStruct | ResultStruct
Asked = tuple[ResponseStruct | ResumeStruct, Applied, float | None]
"""An event that is a question, its outcome, and its Unix time: its timestamp, or its arrival."""
Played = tuple[
    ResponseStruct | ActionStruct | ProfileStruct, int, float, PredictionRecord, StudentState
]
"""An event for the post-test model, its student's row, the gap before it, and what it fills in."""


class Batch(msgspec.Struct, gc=False):
    """Events that have been counted, and that the models have yet to see."""

    buffers: rows.BatchBuffers
    outcomes: list[Applied | Refused] = []
    """One for each event. Its record has no numbers yet."""
    played: list[Played] = []
    asked: list[Asked] = []
    items: list[str | None] = []
    """For each question."""
    skills: list[str] = []
    skill_rows: list[SkillRow] = []
    """For each pair."""
    all_count: bool = True
    result: tuple[ResultStruct, float | None] | None = None
    """A result and its time. It ends the batch, and its questions get one of their own."""

    @property
    def questions(self) -> Rows:
        return np.frombuffer(self.buffers[0], rows.QUESTION)

    @property
    def pairs(self) -> Rows:
        return np.frombuffer(self.buffers[1], rows.PAIR)

    def counted(self) -> tuple[list[str | None], list[str]]:
        """`items` and `skills`, for first attempts only."""
        if self.all_count:
            return self.items, self.skills
        counts = [outcome.counted for _, outcome, _ in self.asked]
        items = [item for item, counted in zip(self.items, counts, strict=True) if counted]
        return items, [name for one, of, _ in self.asked if of.counted for name in one.skills]

    def practice(self) -> Practice:
        """Each pair's record just after its question."""
        pairs = self.pairs
        return Practice(pairs["attempts"].copy(), pairs["history"].copy())

    def answers(self, timed: bool) -> Answers:
        """The questions as trained skill models read them."""
        questions, pairs = self.questions, self.pairs
        times = [questions["pause"].copy(), pairs["rest"].copy()]
        pause, rest = times if timed else (np.full_like(one, nan) for one in times)
        owners = np.arange(len(questions)).repeat(questions["skills"])
        return Answers(
            Questions(questions["item"].copy(), pause, owners, pairs["skill"].copy(), rest),
            questions["correct"] > 0,
            questions["counted"] > 0,
            questions["student_row"].copy(),
            pairs["skill_row"].copy(),
        )


class BatchBuilder:
    """Takes one course's events in order. Each answer and each resume becomes a question.

    Events that are `journalled` may be late, and are first put to `timeline.admit`.
    """

    def __init__(
        self,
        course: str,
        bundle: Bundle,
        initial: InitialRows,
        states: Mapping[StudentKey, StudentState],
        journalled: bool = False,
    ) -> None:
        self.table = StateTable(course, bundle.skills, initial, states)
        self._bundle, self._initial, self._journalled = bundle, initial, journalled
        self._has_names = bundle.skills.names or bundle.items.names
        self.has_unsettled = False
        """Whether it has left a student for a derivation."""
        self.teaches = True
        """False for events that were learnt from on another host."""

    def take(
        self,
        events: Iterable[EventStruct],
        arrivals: Iterator[float | None] = UNDATED,
        most_work: float = inf,
    ) -> Batch:
        """A batch of the next events, each with its arrival, up to that much work."""
        table = self.table
        batch = Batch((bytearray(), bytearray(), table.student_rows, table.skill_rows))
        for given in events:
            student = table.students.get(given.student_id) or table.open_student(given.student_id)
            if event := self._add(batch, student, given, next(arrivals)):
                most_work -= work_of(event)
                if most_work <= 0 or batch.result:
                    break
        if batch.items:
            count_answers(batch.buffers)
        return batch

    def imagine(
        self,
        student_id: str,
        candidates: Iterable[tuple[str | None, tuple[str, ...]]],
        at: datetime | None,
        marked: tuple[Sequence[float], Floats] | None = None,
    ) -> Batch:
        """A batch that asks each (item, skills) as an answer at that time would. None counts.

        Given the share that was won of each, and what its logit gains, it moves the abilities.
        """
        table = self.table
        student = table.students.get(student_id) or table.open_student(student_id)
        batch = Batch((bytearray(), bytearray(), table.student_rows, table.skill_rows))
        now = advance(student.state.clock, at)[0].elapsed if at else nan
        if student.row < 0:
            table.add_student_row(student)
        questions, pairs, _, _ = batch.buffers
        batch.all_count, row_of = False, table.open_skill if marked else table.peek_skill
        same, own, packed = None, list[SkillRow](), b""
        for item, skills in candidates:
            row, unseen = self._trained_row(item, skills) if self._has_names else _UNTRAINED
            questions += _question(
                student.row, len(skills), 0, 0, 0, item_key(item), row, unseen, now, nan
            )
            if skills != same:  # A choice is among many items that have the same.
                same, own, packed = skills, [], b""
                for name in skills:
                    own.append(skill := student.skills.get(name) or row_of(student, name))
                    packed += _pair(skill.row)
            batch.items.append(item)
            batch.skills += skills
            batch.skill_rows += own
            pairs += packed
        if marked:
            asked = batch.questions
            asked["tested"], (asked["share"], asked["shift"]) = 1, marked
        count_answers(batch.buffers)
        return batch

    def _add(
        self, batch: Batch, student: OpenStudent, given: EventStruct, arrived_at: float | None
    ) -> EventStruct | None:
        """Place an event in its student's time, and record it. Gives it as it was recorded."""
        state = student.state
        if (known := state.timeline) and known.moved and (copy := moved_target(given, known)):
            cause = f"target: it was merged into another student; correct their event {copy}"
            batch.outcomes.append(Refused("merged", cause))
            return None
        if given.type == "enrol" and not is_awaited(given, known):
            if not _enrol(state, given, arrived_at if self._journalled else None):
                batch.outcomes.append(_OUTDATED)
                return None
            self._record(batch, student, given, None, nan, nan, False)
            return given
        clock, gap, late = advance(state.clock, given.timestamp)
        if self._journalled or is_correction(given):
            moment, latest = clock.previous if given.timestamp else None, state.clock.latest
            event, timeline, is_held = admit(given, moment, arrived_at, latest, state.timeline)
            if given.type == "result":
                event, timeline = self._admit_result(given, event, timeline, state)
            if event is not given:
                clock, gap, late = advance(state.clock, event.timestamp)
                late |= is_held
        else:
            event, timeline = given, state.timeline
        if (
            (event.type == "response" or event.type == "resume")
            and len(event.skills) > student.skills_left
            and len({*event.skills}.difference(student.skills, state.skills)) > student.skills_left
        ):
            batch.outcomes.append(_TOO_MANY_SKILLS)
            return None
        state.seq, state.clock, state.timeline = state.seq + 1, clock, timeline
        if timeline and timeline.unsettled:
            self.has_unsettled = True
        at, now = (clock.previous, clock.elapsed) if event.timestamp else (arrived_at, nan)
        self._record(batch, student, event, at, now, gap, late)
        return event

    def _admit_result(
        self, given: ResultStruct, event: _Stepped, timeline: Timeline | None, state: StudentState
    ) -> tuple[_Stepped, Timeline | None]:
        """A second result waits for a derivation, as a late one does. Only the first teaches."""
        if given.test in state.results:
            return held(event, timeline)[:2] if event.type == "result" else (event, timeline)
        if event.type != "result" and timeline and self.teaches:
            timeline = replace(timeline, untaught=tuple(sorted({*timeline.untaught, given.test})))
        return event, timeline

    def _record(
        self,
        batch: Batch,
        student: OpenStudent,
        event: PlayStruct | EnrolStruct | ResultStruct,
        at: float | None,
        now: float,
        gap: float,
        late: bool,
    ) -> None:
        """Give the event its outcome, and hand it to the models that read its type."""
        state = student.state
        if (group := event.group) and group != state.group and not state.enrolled:
            _regroup(state, group, at if event.timestamp else None)
        record = PredictionRecord(
            course=event.course,
            student_id=event.student_id,
            group=state.group,
            event_id=event.event_id,
            generation=state.generation,
            seq=state.seq,
            model=self._initial.model,
            late=late,
        )
        batch.outcomes.append(outcome := Applied(record))
        if event.type == "enrol":
            return
        if event.type == "resume":
            batch.asked.append((event, outcome, at))
            self._ask(batch, student, None, event.skills, now, resumes=True)
            _tally(student, event, None)
            return
        if event.type == "result":
            batch.result = event, at
            return
        state.active_at = at or state.active_at
        if self._initial.play:
            batch.played.append((event, student.play_row, gap, record, state))
        if event.type == "response":
            batch.asked.append((event, outcome, at))
            if not event.skills:
                state.unskilled += 1
            outcome.counted = counted = event.attempt == 1
            correct = event.correct if counted else None
            self._ask(batch, student, event.item, event.skills, now, correct, at)
            if counted:
                _tally(student, event, correct)

    def _ask(
        self,
        batch: Batch,
        student: OpenStudent,
        item: str | None,
        skills: tuple[str, ...],
        now: float,
        correct: bool | None = None,
        at: float | None = None,
        resumes: bool = False,
    ) -> None:
        """Add a question. `correct` is None if it changes no count; `now` is on their clock."""
        if student.row < 0:
            self.table.add_student_row(student)
        row, unseen = self._trained_row(item, skills) if self._has_names else _UNTRAINED
        if not (counted := correct is not None):
            batch.all_count = False
        questions, pairs, _, _ = batch.buffers
        batch.items.append(item)
        questions += _question(
            student.row,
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
            skill = student.skills.get(name) or self.table.open_skill(student, name)
            batch.skill_rows.append(skill)
            pairs += _pair(skill.row)

    def _trained_row(self, item: str | None, skills: tuple[str, ...]) -> tuple[int, bool]:
        """The item's row in the bundle, and whether the bundle never saw the question."""
        return self._bundle.items.row(item), not self._bundle.knows(item, skills)


def _tally(
    student: OpenStudent, event: ResponseStruct | ResumeStruct, correct: bool | None
) -> None:
    for name in event.skills:
        skill = student.skills[name].state
        skill.tally = skill.tally.after(event.event_id, correct)


def _enrol(state: StudentState, event: EnrolStruct, arrived_at: float | None) -> bool:
    """The last enrolment stands. False if it is dated too long before another. No clock moves."""
    dated = cast(EnrolStruct, Dating()(Arrival(event, arrived_at)))
    at = seconds_of(dated) or (dated.made_at.timestamp() if dated.made_at else 0.0)
    since = (state.enrolled and state.grouped_at) or 0.0
    if event.timestamp and at < since - _ENROLMENT_LEEWAY_SECONDS:
        return False
    state.group, state.grouped_at, state.enrolled = event.group, max(at, since) or None, True
    state.seq += 1
    return True


def _regroup(state: StudentState, group: str, at: float | None) -> None:
    # An old upload must not hand the student back to a former teacher.
    if at is None or state.grouped_at is None or at >= state.grouped_at:
        state.group, state.grouped_at = group, at
