"""Taking in a class's states a few at a time, and keeping only what the class page needs."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import Any, NamedTuple

import msgspec
import numpy as np

from learnstream.engine.course import Course
from learnstream.engine.state import StudentState, load_state
from learnstream.hosts.host import Student
from learnstream.models.arrays import Floats, ints
from learnstream.web.classroom.columns import SkillColumns
from learnstream.web.classroom.questions import Misses, Questions
from learnstream.web.classroom.standing import PAIR, REASONS, Pairs

_RAW_SKILLS = "skills", msgspec.Raw, msgspec.Raw(msgspec.msgpack.encode({}))
_OUTLINE = msgspec.msgpack.Decoder(
    msgspec.defstruct("Outline", [_RAW_SKILLS], bases=(StudentState,))
)
"""Decodes a state, but leaves its skills as they are stored, for `SkillColumns` to read."""
_TIMES = {"at": "practised_at", "decided_at": "decision.at", "review_at": "review_at"}
_FIELDS = [
    "knowledge",
    "online",
    "attempts",
    "history",
    "items",
    "decision.reason",
    *_TIMES.values(),
]


class Summary(NamedTuple):
    """What is kept of a state, apart from its skills. `pairs` are the student's among all."""

    student_id: str
    group: str | None
    seq: int
    active_at: float | None
    practised_at: float | None
    attempts: int
    history: int
    peak: float | None
    pairs: slice


class Register:
    """The students that have been added, in that order. `Roll` makes sense of them.

    The states of a large class take several times the memory that the gateway may use for it.
    """

    def __init__(self, course: Course, questions: Questions) -> None:
        self.course, self.misses = course, Misses(questions)
        self.students: list[Summary] = []
        self.pairs = bytearray()
        """A `PAIR` for each student and skill that they have practised."""
        self.skills: defaultdict[str, int] = defaultdict(count().__next__)
        self.skill_rows = bytearray()
        """Each pair's number in `skills`, as a C int."""
        self.forecasts: list[Floats] = []
        """Part by part, each student's row of `PostTestModel.numbers`."""

    def add(self, students: Iterable[Student]) -> None:
        """Take in one part of the class."""
        states: dict[str, Any] = {}
        for student in students:
            state = load_state(student.stored, _OUTLINE)
            state.check_model(self.course.id)
            # One whose events were all voided, or who was merged into another, has left the class.
            if state.seq:
                states[student.student_id] = state
        skills = SkillColumns([state.skills for state in states.values()], _FIELDS)
        self.misses.add(skills)

        # As `SkillState.is_practised`: the others are kept only for a lifted stop.
        practised = np.flatnonzero(skills.whole("knowledge") | skills.whole("online"))
        sizes = np.bincount(skills.owners[practised], minlength=len(states))
        ends = len(self.pairs) // PAIR.itemsize + sizes.cumsum()
        own = map(slice, (ends - sizes).tolist(), ends.tolist())
        self.students += map(_summary, states, states.values(), own)
        self.pairs += _pairs(skills).take(practised).data
        names, places = skills.texts("name")
        numbers = np.zeros(len(names), np.intc)
        for place in np.flatnonzero(np.bincount(places[practised])).tolist():
            numbers[place] = self.skills[names[place]]
        self.skill_rows += numbers[places[practised]].data
        if states and (test := self.course.bundle.posttest):
            plays = [state.play for state in states.values()]
            self.forecasts.append(test.numbers(self.course.play(plays)))


def _summary(student_id: str, state: StudentState, pairs: slice) -> Summary:
    return Summary(
        student_id,
        state.group,
        state.seq,
        # States from the first release know only their highest timestamp.
        state.active_at or state.clock.latest or None,
        state.practised_at,
        state.attempts,
        state.history,
        state.peak,
        pairs,
    )


def _pairs(skills: SkillColumns) -> Pairs:
    pairs = np.empty(len(skills.owners), PAIR)
    pairs["attempts"], pairs["history"] = skills.whole("attempts"), skills.whole("history")
    for name, field in _TIMES.items():
        pairs[name] = skills.floats(field)
    reasons, places = skills.texts("decision.reason")
    pairs["reason"] = ints(REASONS[reason or None] for reason in reasons)[places]
    return pairs
