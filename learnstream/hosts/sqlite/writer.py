"""The folder's writer: the journal, the states and the decisions change in one transaction."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from itertools import takewhile
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learner, Learnt
from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.state import StudentState, is_unsettled
from learnstream.hosts.audience import Pupil
from learnstream.hosts.erasure import admits
from learnstream.hosts.generations import Pace
from learnstream.hosts.host import Outcome
from learnstream.hosts.metrics import ModelMetrics
from learnstream.hosts.sqlite import decisions, journal, models, students
from learnstream.hosts.sqlite.database import (
    explained,
    one_value,
    read_fact,
    snapshot,
    transaction,
)
from learnstream.hosts.sqlite.deriving import Derivation
from learnstream.journal.processor import step_once
from learnstream.schemas.canonical import canonical_json
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.schemas.identity import StudentKey, event_digest, json_digest, student_digest
from learnstream.schemas.outputs import Decision

_DERIVING_SECONDS = 0.1
"""How long one call goes on starting derivations."""
_SHORT_HISTORY_BYTES = 256 * 1024

_Result = TypeVar("_Result")


class Writer:
    """Applies events and derives students. Threads may share it, and other processes may write.

    `on_news` is given the students who have something new for streams, or None if any may have.
    """

    def __init__(
        self,
        db: Connection,
        folder: Path,
        engine: Engine,
        metrics: ModelMetrics,
        on_news: Callable[[list[Pupil] | None], object],
    ) -> None:
        self.engine, self.switches = engine, read_fact(db, "switches")
        self._db, self._folder, self._metrics, self._on_news = db, folder, metrics, on_news
        self._lock, self._pace = threading.Lock(), Pace()
        self._version: int | None = None
        self._news: list[Pupil] = []
        self._derivations: list[Sequence[Decision]] = []
        self.follow_others()

    def apply(self, events: Sequence[EventStruct]) -> list[Outcome]:
        """Each event's outcome. All of them are on the disk when this returns, or none is."""
        db, keys = self._db, [(event.course, event.student_id) for event in events]
        digests = {key: student_digest(*key) for key in keys}
        with self._writing():
            now = time.time()
            erased = {key: journal.erased_at(db, student) for key, student in digests.items()}
            admitted = [
                (at := erased[key]) is None or admits(event, at, now)
                for key, event in zip(keys, events, strict=True)
            ]
            kept = [event for event, admit in zip(events, admitted, strict=True) if admit]
            records = list(map(canonical_json, kept))
            names = [(digests[e.course, e.student_id], event_digest(e.event_id)) for e in kept]
            marks = list(zip(names, map(json_digest, records), strict=True))
            seen = {name: journal.content_of(db, name) for name in names}
            before = students.load(db, digests)
            step = step_once(
                self.engine, before, kept, marks, seen, [now] * len(kept), self.learner
            )
            for (name, content), json in zip(marks, records, strict=True):
                if step.seen.pop(name, None):
                    journal.append_event(db, name, content, now, json)
            applied = (outcome for outcome in step.outcomes if isinstance(outcome, Applied))
            self._store(before, step.states, [one for each in applied for one in each.decisions])
            waiting = [digests[key] for key, state in step.states.items() if is_unsettled(state)]
            for student in waiting:
                db.execute("INSERT OR IGNORE INTO unsettled VALUES (?)", [student])
            self._derive_short_histories(waiting)
        self._metrics.observe(self.engine, kept, step.outcomes)
        outcomes = map(_as_published, step.outcomes)
        return [next(outcomes) if admit else "erased" for admit in admitted]

    def tend(self, *, paced: bool = True) -> bool:
        """Notice what other processes wrote, and derive a few students. True if there were any."""
        with self._lock, explained():
            self._follow_others()
            waiting = [student for (student,) in self._db.execute("SELECT student FROM unsettled")]
            if not paced:
                self._pace = Pace()
            due = [student for student in waiting if self._pace.is_due(student, time.monotonic())]
        deadline = time.monotonic() + _DERIVING_SECONDS
        for student in takewhile(lambda _: time.monotonic() < deadline, due):
            with self._writing():
                derivation = self._begin(student, self.learner.learnt.copy())
            if derivation:
                # Posts go on meanwhile, also this student's.
                derivation.work_out()
                with self._writing():
                    self._finish(student, derivation)
        return bool(due)

    def write(self, change: Callable[[Connection], _Result]) -> _Result:
        """Make some other change, in a transaction of its own."""
        with self._writing():
            return change(self._db)

    def follow_others(self) -> None:
        with self._lock, explained():
            self._follow_others()

    def close(self) -> None:
        """Close the connection, once a write that is under way has ended."""
        with self._lock:
            self._db.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._lock:
            self._news, self._derivations = [], []
            try:
                with transaction(self._db):
                    self._follow_others()
                    yield
                    models.save_changes(self._db, self.learner)
            except BaseException:
                self._version = None  # The learner may be ahead of what was stored.
                raise
            for changed in self._derivations:
                self._metrics.observe_derivation(changed)
            if self._news:
                self._on_news(self._news)

    def _follow_others(self) -> None:
        db, version = self._db, one_value(self._db, "PRAGMA data_version")
        if version != self._version:
            with nullcontext() if db.in_transaction else snapshot(db):
                switches = read_fact(db, "switches")
                engine = self.engine
                if switches != self.switches:
                    engine = models.load_engine(db, self._folder)
                learnt = models.load_learnt(db, engine)
                learner = Learner(engine, learnt, models.load_items(db))
                # Then a course's priors show in reads that come before its next event.
                for course in (DEFAULT_COURSE, *engine.courses, *journal.courses(db)):
                    learner.meet(course)
            self.engine, self.learner, self.switches = engine, learner, switches
            self._version = version
            self._on_news(None)

    def _derive_short_histories(self, waiting: Sequence[bytes]) -> None:
        """Inside a post's transaction, so that the student's next event meets the right state."""
        deadline = time.monotonic() + _DERIVING_SECONDS
        for student in takewhile(lambda _: time.monotonic() < deadline, waiting):
            if derivation := self._begin(student, self.learner.learnt, _SHORT_HISTORY_BYTES):
                derivation.work_out()
                self._finish(student, derivation)

    def _begin(
        self, student: bytes, learnt: Learnt, most_bytes: float = math.inf
    ) -> Derivation | None:
        db, now = self._db, time.monotonic()
        waits = one_value(db, "SELECT 1 FROM unsettled WHERE student = ?", student)
        if not (waits and self._pace.is_due(student, now)):
            return None
        rows = journal.events_of(db, student)
        if not self.engine.serves(rows[0].arrival.event.course):
            db.execute("DELETE FROM unsettled WHERE student = ?", [student])
        elif sum(len(row.json) for row in rows) <= most_bytes:
            derivation = Derivation(db, rows, self.engine, learnt)
            self._pace.note_derived(student, derivation.history, now)
            return derivation
        return None

    def _finish(self, student: bytes, derivation: Derivation) -> None:
        db, key = self._db, derivation.key
        before = students.load(db, [key])
        if state := derivation.caught_up(db, before[key]):
            journal.append_control(db, "derive", student)
            news = decisions.corrections(db, self.engine, key, state, self.learner.learnt)
            self._store(before, {key: state}, news)
            self._derivations.append(news)
            if not is_unsettled(state):
                db.execute("DELETE FROM unsettled WHERE student = ?", [student])

    def _store(
        self,
        before: Mapping[StudentKey, StudentState],
        after: Mapping[StudentKey, StudentState],
        news: Sequence[Decision],
    ) -> None:
        db, told = self._db, {(one.course, one.student_id) for one in news}
        students.save(db, after)
        for key, state in after.items():
            if not before[key].seq:
                db.execute("INSERT OR IGNORE INTO courses VALUES (?)", [key[0]])
            elif state.group != before[key].group:
                decisions.announce_move(db, student_digest(*key), before[key].group)
                told.add(key)
        decisions.announce(db, news)
        self._news += [Pupil(*key, after[key].group) for key in told]


def _as_published(outcome: Applied | Refused | None) -> Outcome:
    return [outcome.prediction, *outcome.decisions] if isinstance(outcome, Applied) else outcome
