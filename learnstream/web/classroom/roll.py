"""A class as arrays, and the concerns that they show."""

from collections.abc import Iterable, Mapping

import numpy as np

from learnstream.models.arrays import Bools, Floats, Ints, ints
from learnstream.models.practice import Practice
from learnstream.web.classroom.names import natural_order
from learnstream.web.classroom.register import Register
from learnstream.web.classroom.standing import (
    ACROSS_SKILLS,
    DUE,
    MASTERED,
    PAIR,
    STANDINGS,
    STUCK,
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
    """Some students at one moment, and their skills. Each is known by its place in name order.

    `owners`, `skill_rows` and `standings` have one entry for each of `pairs`.
    """

    def __init__(
        self, register: Register, names: Mapping[str, str], low_score: float, now: float
    ) -> None:
        self.now, self._names, self.misses = now, names, register.misses
        listed = register.students
        by_name = _in_order([names.get(one.student_id, one.student_id) for one in listed])
        self.students = [listed[place] for place in by_name]
        self.skills = sorted(register.skills, key=natural_order)
        self.pairs = np.frombuffer(register.pairs, PAIR)
        sizes = ints(one.pairs.stop - one.pairs.start for one in listed)
        self.owners = np.repeat(by_name.argsort(), sizes)
        rows = ints(map(register.skills.__getitem__, self.skills)).argsort()
        self.skill_rows = rows[np.frombuffer(register.skill_rows, np.intc)]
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
        self._forecast(register, by_name, low_score)

    def _forecast(self, register: Register, by_name: Ints, low_score: float) -> None:
        self.test = register.course.bundle.posttest
        self.scores = self._falls = np.full(len(self.students), np.nan)
        self.shares: Floats = np.empty((len(self.students), 0))
        self._low = np.zeros(len(self.students), bool)
        self.maximum_score = None
        if self.test and self.students:
            numbers = np.concatenate(register.forecasts)[by_name]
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

    def standings_of(self, place: int) -> dict[str, Standing]:
        own = self.students[place].pairs
        pairs = zip(self.skill_rows[own].tolist(), self.standings[own].tolist(), strict=True)
        return {self.skills[row]: STANDINGS[code] for row, code in pairs}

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
            begun=tally.sum(),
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
            times = np.nan_to_num(self.pairs["at"][student.pairs], nan=LONG_AGO)
            stuck = np.flatnonzero((self.standings[student.pairs] == STUCK) & (times >= since))
            rows = self.skill_rows[student.pairs][stuck[np.argsort(-times[stuck], kind="stable")]]
            skills = [self.skills[row] for row in rows]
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
