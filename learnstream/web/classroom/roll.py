"""A class as arrays, and the concerns that they show."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain, count

import numpy as np

from learnstream.engine.arrays import Bools, Floats, Ints, ints
from learnstream.engine.course import Course
from learnstream.engine.practice import Practice
from learnstream.web.classroom.names import natural_order
from learnstream.web.classroom.standing import (
    ACROSS_SKILLS,
    DUE,
    MASTERED,
    PAIR,
    STANDINGS,
    STUCK,
    Summary,
    latest_answers,
    moment,
    standings,
)
from learnstream.web.classroom.views import Concern, ConcernKind, Glance, Person, Standing

FALLING_SHARE = 0.1
LONG_AGO = 0.0
"""Stands for the time of a concern whose events are not dated."""

_SKILLS_NAMED = 2


class Roll:
    """Some students at one moment, in the order of their names. A student is known by their place.

    `owners`, `skill_rows` and `standings` have one entry for each of `pairs`.
    """

    def __init__(
        self,
        course: Course,
        students: Iterable[Summary],
        names: Mapping[str, str],
        low_score: float,
        now: float,
    ) -> None:
        self.now, self._names = now, names
        self.students = sorted(
            students, key=lambda one: natural_order(names.get(one.student_id, one.student_id))
        )
        sizes = ints(len(one.skills) for one in self.students)
        self._starts = np.concatenate([[0], sizes.cumsum()])
        self.pairs = np.frombuffer(b"".join(one.pairs for one in self.students), PAIR)
        self.owners = np.repeat(np.arange(len(sizes)), sizes)
        rows: defaultdict[str, int] = defaultdict(count().__next__)
        practised = chain.from_iterable(one.skills for one in self.students)
        self.skill_rows = np.fromiter(map(rows.__getitem__, practised), np.intp, len(self.pairs))
        self.skills = list(rows)
        self.standings = standings(self.pairs, now)
        self.by_student = self._tally(self.owners, len(sizes))
        self.by_skill = self._tally(self.skill_rows, len(rows))

        self.active_at = np.array([one.active_at for one in self.students], float)
        stuck = self.standings == STUCK
        self.stuck_at = _latest(self.pairs["at"][stuck], self.owners[stuck], len(sizes))
        self.stopped_at = _latest(self.pairs["decided_at"][stuck], self.owners[stuck], len(sizes))
        self.recent = Practice(
            ints(one.attempts for one in self.students), ints(one.history for one in self.students)
        )
        self.answered_at = np.array([one.practised_at for one in self.students], float)
        # A resume of the skill in hand means that the teacher has just been.
        resumed = self.pairs["attempts"] == 0
        resumed_at = _latest(self.pairs["at"][resumed], self.owners[resumed], len(sizes))
        unseen = ~(resumed_at >= self.answered_at)
        self.struggling_at = _dated(ACROSS_SKILLS.holds(self.recent) & unseen, self.answered_at)
        self._forecast(course, low_score)

    def _forecast(self, course: Course, low_score: float) -> None:
        self.test = course.bundle.posttest
        self.scores = self._falls = np.full(len(self.students), np.nan)
        self.shares: Floats = np.empty((len(self.students), 0))
        self._low = np.zeros(len(self.students), bool)
        self.maximum_score = None
        if self.test and self.students:
            numbers = self.test.numbers(course.play([one.play for one in self.students]))
            self.scores, self.shares = numbers[:, 0], numbers[:, 3:]
            lowest, highest = self.test.marking.lowest, self.test.marking.highest
            self.maximum_score = round(highest, 2)
            self._low = self.scores < lowest + low_score * (highest - lowest)
            falls = np.array([one.peak for one in self.students], float) - self.scores
            self._falls = np.where(falls >= FALLING_SHARE * (highest - lowest), falls, np.nan)
        self.worrying_at = _dated(self._low | ~np.isnan(self._falls), self.active_at)

    def _tally(self, rows: Ints, size: int) -> Ints:
        cells = np.bincount(rows * len(STANDINGS) + self.standings, minlength=size * len(STANDINGS))
        return cells.reshape(size, len(STANDINGS))

    def practised_at(self) -> Floats:
        """When each skill was last practised."""
        return _latest(self.pairs["at"], self.skill_rows, len(self.skills))

    def own(self, place: int) -> slice:
        """The student's pairs, which are in the order of their summary's skills."""
        return slice(self._starts[place], self._starts[place + 1])

    def standings_of(self, place: int) -> dict[str, Standing]:
        codes = self.standings[self.own(place)].tolist()
        return dict(zip(self.students[place].skills, (STANDINGS[c] for c in codes), strict=True))

    def person(self, place: int) -> Person:
        student_id = self.students[place].student_id
        return Person(student_id=student_id, name=self._names.get(student_id))

    def glance(self, place: int, since: float = LONG_AGO) -> Glance:
        """The student, with the concerns that have shown themselves since a time."""
        student, tally = self.students[place], self.by_student[place]
        return Glance(
            student_id=student.student_id,
            name=self._names.get(student.student_id),
            group=student.group,
            seq=student.seq,
            active_at=moment(student.active_at),
            recent=latest_answers(student.attempts, student.history, ACROSS_SKILLS.window),
            begun=len(student.skills),
            mastered=tally[MASTERED] + tally[DUE],
            stuck=tally[STUCK],
            expected_score=round(self.scores[place], 4) if self.test else None,
            concerns=[
                Concern(kind=kind, text=text, at=moment(at or None))
                for kind, at, text in self._concerns(place, since)
            ],
        )

    def _concerns(self, place: int, since: float) -> Iterable[tuple[ConcernKind, float, str]]:
        student = self.students[place]
        if self.stuck_at[place] >= since:
            times = np.nan_to_num(self.pairs["at"][self.own(place)], nan=LONG_AGO)
            stuck = np.flatnonzero((self.standings[self.own(place)] == STUCK) & (times >= since))
            skills = [student.skills[row] for row in stuck[np.argsort(-times[stuck])]]
            more = len(skills) - _SKILLS_NAMED
            listed = ", ".join(skills[:_SKILLS_NAMED]) + (f" and {more} more" if more > 0 else "")
            yield "stuck", self.stuck_at[place], f"Stuck on {listed}"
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


def _dated(holds: Bools, times: Floats) -> Floats:
    """The time of each concern that holds, and NaN for the others."""
    return np.where(holds, np.nan_to_num(times, nan=LONG_AGO), np.nan)


def _latest(times: Floats, rows: Ints, size: int) -> Floats:
    """The latest of the times in each row, and NaN for a row with none."""
    latest = np.full(size, -np.inf)
    np.maximum.at(latest, rows, np.fmax(times, LONG_AGO))
    return np.where(latest < LONG_AGO, np.nan, latest)
