"""Taking in a class's states a few at a time, and keeping only what the class page needs."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from math import nan
from operator import attrgetter
from struct import Struct
from typing import NamedTuple

import numpy as np

from learnstream.engine.arrays import Floats, ints
from learnstream.engine.course import Course
from learnstream.engine.state import SkillState, StudentState
from learnstream.runtime.host import Student
from learnstream.web.classroom.questions import Misses, Questions
from learnstream.web.classroom.standing import PAIR, PAIR_FIELDS, REASONS

_PACK = Struct("=" + "".join(PAIR_FIELDS.values())).pack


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
        self.skill_rows = array("i")
        """Each pair's number in `skills`."""
        self.forecasts: list[Floats] = []
        """Part by part, each student's row of `PostTestModel.numbers`."""

    def add(self, students: Iterable[Student]) -> None:
        """Take in one part of the class."""
        plays, sizes, pairs, items = [], [], [], []
        for student in students:
            state = student.state
            self.course.check(state)
            # One whose events were all voided, or who was merged into another, has left the class.
            if not state.seq:
                continue
            skills, start = _practised(state), len(self.skill_rows)
            self.skill_rows.fromlist(list(map(self.skills.__getitem__, skills)))
            own = slice(start, len(self.skill_rows))
            self.students.append(_summary(student.student_id, state, own))
            plays.append(state.play)
            sizes.append(len(skills))
            pairs.append(_packed(skills.values()))
            items.append(b"".join([skill.items for skill in skills.values()]))
        packed = b"".join(pairs)
        self.pairs += packed
        self.misses.add(ints(sizes), np.frombuffer(packed, PAIR), b"".join(items))
        if plays and (test := self.course.bundle.posttest):
            self.forecasts.append(test.numbers(self.course.play(plays)))


def _practised(state: StudentState) -> dict[str, SkillState]:
    # A skill that is kept only for its lifted stop has no attempts. Counts are quicker to check.
    if all(map(attrgetter("attempts"), state.skills.values())):
        return state.skills
    return {name: skill for name, skill in state.skills.items() if skill.is_practised}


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


def _packed(skills: Iterable[SkillState]) -> bytes:
    # Half a million pairs can pass through here, and `struct` packs them twice as fast as numpy.
    return b"".join(
        [
            _PACK(
                skill.attempts,
                skill.history,
                REASONS[(last := skill.decision) and last.reason],
                skill.practised_at or nan,
                (last and last.at) or nan,
                skill.review_at or nan,
                len(skill.items),
            )
            for skill in skills
        ]
    )
