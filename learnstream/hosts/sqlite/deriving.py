"""Deriving a student in a data folder, in three steps of which the long one needs no database."""

from collections.abc import Sequence
from sqlite3 import Connection

from learnstream.engine.engine import Engine
from learnstream.engine.history import Arrival, derive
from learnstream.engine.learning import Learner, Learnt
from learnstream.engine.state import StudentState
from learnstream.hosts.sqlite import journal, students
from learnstream.schemas.identity import StudentKey


class Derivation:
    """A student's events and state as they were when it was made. They must have some events."""

    def __init__(self, db: Connection, rows: Sequence[journal.Row], engine: Engine, learnt: Learnt):
        self.history, self._last = [row.arrival for row in rows], rows[-1]
        self.key = self.history[0].event.course, self.history[0].event.student_id
        self._engine, self._learnt = engine, learnt
        self._began = self._derived = students.load(db, [self.key])[self.key]

    def work_out(self) -> None:
        self._derived = derive(
            self._engine, self.key, self._began, self.history, self._learnt
        ).state

    def caught_up(self, db: Connection, present: StudentState) -> StudentState | None:
        """The result after the events that came meanwhile; None if it is of an older generation."""
        if present.generation != self._began.generation:
            return None
        student, reached = self._last.student, self._last.position
        newer = [row.arrival for row in journal.events_of(db, student, after=reached)]
        states = {self.key: self._derived}
        return (states | step_again(self._engine, states, newer, self._learnt))[self.key]


def step_again(
    engine: Engine,
    states: dict[StudentKey, StudentState],
    journalled: Sequence[Arrival],
    learnt: Learnt | Learner,
) -> dict[StudentKey, StudentState]:
    """The states that these events change. The journal holds no repeats, so none is looked for."""
    events, arrivals = [one.event for one in journalled], [one.at or 0.0 for one in journalled]
    return engine.step(states, events, learnt, arrivals, journalled=True).states
