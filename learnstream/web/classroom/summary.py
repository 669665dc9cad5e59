"""The summary of a class: its students' states as arrays, and the concerns that they show."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import count
from random import Random
from typing import NamedTuple, TypeVar

import numpy as np

from learnstream.engine.course import Course
from learnstream.engine.state import NO_TALLY, SkillState, StudentState
from learnstream.hosts.checking import Taker
from learnstream.hosts.host import Student
from learnstream.models.arrays import Bools, Floats, Ints, ints
from learnstream.models.practice import Practice
from learnstream.tutoring import placement
from learnstream.tutoring.curriculum import Curriculum
from learnstream.web.classroom.names import folded, natural_order
from learnstream.web.classroom.progress import (
    ACROSS_SKILLS,
    DUE,
    PAIR,
    PLACED,
    PROGRESS,
    STUCK,
    latest_answers,
    moment,
    pairs_of,
    progress_codes,
)
from learnstream.web.classroom.questions import MissCounts, Questions
from learnstream.web.classroom.views import Concern, ConcernKind, Glance, Person, Progress

FALLING_SHARE = 0.1
LONG_AGO = 0.0
"""Stands for the time of a concern whose events are not dated."""
NEVER_ASKED = SkillState(b"")
"""Stands for a skill that is placed with no answer of its own."""

LESSON, WEEK = 45 * 60, 7 * 24 * 3600

_SKILLS_NAMED = 2
_A_TERM, _LATELY = 16 * WEEK, 4 * WEEK
_Entry = TypeVar("_Entry")


class StudentSummary(NamedTuple):
    """What is kept of a state, apart from its skills. `pairs` are the student's among all."""

    student_id: str
    group: str | None
    seq: int
    active_at: float | None
    practised_at: float | None
    attempts: int
    history: int
    peak: float | None
    sat: tuple[str, ...]
    """The tests for which there is a result."""
    pairs: slice


class ClassLoader:
    """Reads a class's states a few at a time, and keeps only what `ClassSummary` needs.

    The states of a large class take several times the memory that the gateway may use for it.
    """

    def __init__(
        self, course: Course, questions: Questions, placing: Curriculum | None = None
    ) -> None:
        """`placing` is the curriculum of a course that has placement on."""
        self.course, self.misses, self._placing = course, MissCounts(questions), placing
        self.students: list[StudentSummary] = []
        self.pairs = bytearray()
        self.skills: defaultdict[str, int] = defaultdict(count().__next__)
        self.skill_rows = bytearray()
        """Each pair's number in `skills`, as a C int."""
        self.takers: dict[str, Taker] = {}
        self.forecasts: list[Floats] = []
        """Part by part, each student's row of `PostTestModel.numbers`."""

    def add(self, students: Iterable[Student]) -> None:
        """Take in one part of the class."""
        plays = []
        for student in students:
            state = student.state
            state.check_model(self.course.id)
            # One whose events were all voided, or who was merged into another, has left the class.
            if state.seq or state.enrolled:
                self._add(student.student_id, state)
                plays.append(state.play)
        if plays and (test := self.course.bundle.posttest):
            self.forecasts.append(test.numbers(self.course.play(plays)))

    def _add(self, student_id: str, state: StudentState) -> None:
        practised = {name: skill for name, skill in state.skills.items() if skill.is_practised}
        if state.results:
            self.takers[student_id] = Taker.of(state)
            # A skill that was only tested has not been begun.
            practised = {
                name: one
                for name, one in practised.items()
                if one.tally != NO_TALLY or one.attempts
            }
        placed: set[str] = set()
        if self._placing and practised:
            placed.update(placement.place(self._placing, state.skills).placed)
            practised |= dict.fromkeys(placed - practised.keys(), NEVER_ASKED)
        first = len(self.pairs) // PAIR.itemsize
        self.pairs += pairs_of(practised, placed, self.course.policy.declares_mastery)
        self.skill_rows += array("i", map(self.skills.__getitem__, practised))
        self.misses.add(practised.values(), (state.practised_at or LONG_AGO) - _LATELY)
        self.students.append(
            StudentSummary(
                student_id,
                state.group,
                state.seq,
                # States from the first release know only their highest timestamp.
                state.active_at or state.clock.latest or None,
                state.practised_at,
                state.attempts,
                state.history,
                state.peak,
                tuple(state.results),
                slice(first, first + len(practised)),
            )
        )


class ClassSummary:
    """Some students at one moment, and their skills. Each is known by its place in name order.

    `owners`, `skill_rows`, `progress` and `lately` have one entry for each of `pairs`.
    """

    def __init__(
        self, loader: ClassLoader, names: Mapping[str, str], low_score: float, now: float
    ) -> None:
        self.now, self._names, self.misses = now, names, loader.misses
        self.takers, listed = loader.takers, loader.students
        shown = [names.get(one.student_id, one.student_id) for one in listed]
        by_name, self._bearers = _in_order(shown), Counter(map(folded, shown))
        self.students = [listed[place] for place in by_name]
        self.skills = sorted(loader.skills, key=natural_order)
        self.pairs = np.frombuffer(loader.pairs, PAIR)
        sizes = ints(one.pairs.stop - one.pairs.start for one in listed)
        self.owners = np.repeat(by_name.argsort(), sizes)
        rows = ints(map(loader.skills.__getitem__, self.skills)).argsort()
        self.skill_rows = rows[np.frombuffer(loader.skill_rows, np.intc)]
        self.progress = progress_codes(self.pairs, now)
        self.by_student = self._tally(self.owners, len(sizes))
        self.by_skill = self._tally(self.skill_rows, len(rows))
        self.earned = np.bincount(self.owners[self.pairs["earned"]], minlength=len(sizes))
        # Counted back from the class's latest answer, so that a holiday leaves it as it was.
        times = np.nan_to_num(self.pairs["at"], nan=LONG_AGO)
        self.lately = times >= min(times.max(initial=LONG_AGO), now) - _LATELY
        self.by_skill_lately = self._tally(self.skill_rows, len(rows), self.lately)

        self.active_at = np.array([one.active_at for one in self.students], float)
        self.started = ~np.isnan(self.active_at) | (self.by_student.sum(axis=1) > 0)
        stuck = self.progress == STUCK
        self.stuck_at = _latest(self.pairs["at"][stuck], self.owners[stuck], len(sizes))
        self.stopped_at = _latest(self.pairs["decided_at"][stuck], self.owners[stuck], len(sizes))
        self.recent = Practice(
            ints(one.attempts for one in self.students), ints(one.history for one in self.students)
        )
        self.answered_at = np.array([one.practised_at for one in self.students], float)
        self.ends_right = self.recent.ends_in_streak(1)
        struggling = ACROSS_SKILLS.holds(self.recent) & ~self._were_helped()
        self.struggling_at = _dated(struggling, self.answered_at)
        self._lasting_trouble()
        self._forecast(loader, by_name, low_score)

    def _were_helped(self) -> Bools:
        """Whose skill in hand was resumed, as the teacher has been, with no wrong answer since."""
        resumed = np.flatnonzero(self.pairs["resumed"])
        own = self.pairs[resumed]
        unspoilt = resumed[np.bitwise_count(own["history"]) == own["attempts"]]
        at = _latest(self.pairs["at"][unspoilt], self.owners[unspoilt], len(self.students))
        helped: Bools = (at >= self.answered_at) | self.ends_right & (at >= self.now - LESSON)
        return helped

    def _lasting_trouble(self) -> None:
        """Trouble that needs no new answer to be a concern, as a stopped student may give none."""
        pairs, size = self.pairs, len(self.students)
        this_term = pairs["at"] >= self.now - _A_TERM
        for_a_week = pairs["set_aside_at"] <= self.now - WEEK
        self._waits = this_term & for_a_week & (pairs["stuck"] | pairs["retried"])
        self._forgets = this_term & pairs["forgets"]
        lasting = self._waits | self._forgets
        self.lasting_troubles = np.bincount(self.owners[lasting], minlength=size)
        again = lasting & (pairs["retried"] | pairs["forgets"])
        self.has_tried_again = np.bincount(self.owners[again], minlength=size) > 0

    def _forecast(self, loader: ClassLoader, by_name: Ints, low_score: float) -> None:
        self.test = loader.course.bundle.posttest
        self.scores = self._falls = np.full(len(self.students), np.nan)
        self.shares: Floats = np.empty((len(self.students), 0))
        self._low = np.zeros(len(self.students), bool)
        self.maximum_score = None
        if self.test and self.started.any():
            numbers = np.concatenate(loader.forecasts)[by_name]
            # The forecast for one who has not started says nothing about them, or about the class.
            self.scores = np.where(self.started, numbers[:, 0], np.nan)
            self.shares = numbers[self.started, 3:]
            lowest, highest = self.test.marking.lowest, self.test.marking.highest
            self.maximum_score = round(highest, 2)
            self._low = self.scores < lowest + low_score * (highest - lowest)
            falls = np.array([one.peak for one in self.students], float) - self.scores
            self._falls = np.where(falls >= FALLING_SHARE * (highest - lowest), falls, np.nan)
        self.worrying_at = _dated(self._low | ~np.isnan(self._falls), self.active_at)

    def _tally(self, rows: Ints, size: int, chosen: Bools | slice = slice(None)) -> Ints:
        cells = rows[chosen] * len(PROGRESS) + self.progress[chosen]
        return np.bincount(cells, minlength=size * len(PROGRESS)).reshape(size, len(PROGRESS))

    def practised_at(self) -> Floats:
        """When each skill was last practised."""
        return _latest(self.pairs["at"], self.skill_rows, len(self.skills))

    def progress_of(self, place: int) -> dict[str, Progress]:
        own = self.students[place].pairs
        pairs = zip(self.skill_rows[own].tolist(), self.progress[own].tolist(), strict=True)
        return {self.skills[row]: PROGRESS[code] for row, code in pairs}

    def person(self, place: int) -> Person:
        student_id = self.students[place].student_id
        name = self._names.get(student_id)
        return Person(
            student_id=student_id, name=name, namesake=self._bearers[folded(name or "")] > 1
        )

    def glance(self, place: int, since: float = LONG_AGO) -> Glance:
        """The student, with the concerns that have shown themselves since a time."""
        student, tally, score = self.students[place], self.by_student[place], self.scores[place]
        return Glance(
            **dict(self.person(place)),
            group=student.group,
            seq=student.seq,
            started=self.started[place],
            active_at=moment(student.active_at),
            recent=latest_answers(student.attempts, student.history, ACROSS_SKILLS.window),
            begun=tally.sum() - tally[PLACED],
            mastered=self.earned[place],
            due=tally[DUE],
            placed=tally[PLACED],
            stuck=tally[STUCK],
            expected_score=None if np.isnan(score) else round(score, 4),
            concerns=[
                Concern(kind=kind, text=text, at=moment(at or None))
                for kind, at, text in self._concerns(place, since)
            ],
        )

    def _concerns(self, place: int, since: float) -> Iterable[tuple[ConcernKind, float, str]]:
        student = self.students[place]
        own = self.pairs[student.pairs]
        times = np.nan_to_num(own["at"], nan=LONG_AGO)
        waits = self._waits[student.pairs]
        still = waits & own["stuck"]
        for words, chosen in {
            "Stuck on": own["stuck"] & (times >= since) & ~waits,
            "Stuck for over a week on": still,
            "Trying again after being stuck on": waits & ~still.any(),
            "Keeps forgetting": self._forgets[student.pairs],
        }.items():
            if chosen.any():
                latest_first = np.argsort(-times[chosen], kind="stable")
                rows = self.skill_rows[student.pairs][chosen][latest_first]
                more = f" and {len(rows) - _SKILLS_NAMED} more" * (len(rows) > _SKILLS_NAMED)
                listed = ", ".join(self.skills[row] for row in rows[:_SKILLS_NAMED])
                yield "stuck", times[chosen].max(), f"{words} {listed}{more}"
        if self.struggling_at[place] >= since:
            latest = latest_answers(student.attempts, student.history, ACROSS_SKILLS.window)
            text = f"{len(latest) - sum(latest)} of the last {len(latest)} answers wrong"
            yield "struggling", self.struggling_at[place], text
        if (at := self.worrying_at[place]) >= since:
            if self._low[place]:
                score = f"{self.scores[place]:.1f} of {self.maximum_score:g}"
                yield "low", at, f"Low expected score: {score}"
            if not np.isnan(fall := self._falls[place]):
                yield "falling", at, f"Expected score fell by {fall:.1f}"


def sample(entries: list[_Entry], most: int) -> list[_Entry]:
    """All of them, or else so many. The same each time, so that a page holds still."""
    return entries if len(entries) <= most else Random(0).sample(entries, most)


def _in_order(names: list[str]) -> Ints:
    return ints(sorted(range(len(names)), key=lambda place: natural_order(names[place])))


def _dated(holds: Bools, times: Floats) -> Floats:
    """The time of each concern that holds, and NaN for the others."""
    return np.where(holds, np.nan_to_num(times, nan=LONG_AGO), np.nan)


def _latest(times: Floats, rows: Ints, size: int) -> Floats:
    """The latest of the times in each row, and NaN for a row with none."""
    latest = np.full(size, -np.inf)
    np.maximum.at(latest, rows, np.fmax(times, LONG_AGO))
    return np.where(latest < LONG_AGO, np.nan, latest)
