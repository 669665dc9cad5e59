"""The folder's writer: the journal, the states and the decisions change in one transaction."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import takewhile
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

from learnstream.engine.engine import Engine
from learnstream.engine.history import Arrival
from learnstream.engine.learning import Learner, Learnt
from learnstream.engine.outcomes import Applied
from learnstream.engine.state import is_unsettled
from learnstream.hosts.announcing import Member
from learnstream.hosts.host import Inheritance, Outcome, Plan, Published
from learnstream.hosts.metrics import ModelMetrics
from learnstream.hosts.pace import Pace
from learnstream.hosts.sqlite import decisions, journal, models, students
from learnstream.hosts.sqlite.courses import CourseLog
from learnstream.hosts.sqlite.database import (
    explained,
    one_value,
    read_fact,
    snapshot,
    transaction,
)
from learnstream.journal.lives import Handover
from learnstream.journal.moving import has_lives
from learnstream.journal.processor import Derived, Loaded, Processor, is_accepted
from learnstream.journal.recaps import LONG_HISTORY, Kept, Recap, Recaps
from learnstream.journal.records import Derivation
from learnstream.schemas.canonical import canonical_json
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.schemas.identity import StudentKey, student_digest
from learnstream.schemas.output_structs import dump_record
from learnstream.schemas.outputs import Decision, dump_output
from learnstream.schemas.workload import work_of
from learnstream.tutoring.contents import Contents

_DERIVING_SECONDS = 0.1
"""How long one call goes on starting derivations."""
_SHORT_HISTORY_BYTES = 256 * 1024
_ROWS_AT_ONCE = 4096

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
        on_news: Callable[[list[Member] | None], object],
    ) -> None:
        self.engine, self.switches = engine, read_fact(db, "switches")
        self._db, self._folder, self._metrics, self._on_news = db, folder, metrics, on_news
        self._lock, self._pace = threading.Lock(), Pace()
        self._recaps = Recaps()
        self._version: int | None = None
        self.courses = CourseLog()
        self._taught: Contents | None = None
        self._news: list[Member] = []
        self._derivations: list[Sequence[Decision]] = []
        self.follow_others()

    def apply(self, events: Sequence[EventStruct], teach: bool = True) -> list[Outcome]:
        """Each event's outcome. All of them are on the disk when this returns, or none is."""
        db, texts = self._db, list(map(canonical_json, events))
        with self._writing():
            records = journal.incoming(events, texts, time.time())
            loaded = self._load({(event.course, event.student_id) for event in events})
            seen = {record.name: journal.content_of(db, record) for record in records}
            processor = Processor(self.engine, loaded._replace(seen=seen))
            processor.teaches = teach
            outcomes = processor.apply(records, self.learner if teach else self.learner.learnt)
            for record, json, outcome in zip(records, texts, outcomes, strict=True):
                if is_accepted(outcome):
                    journal.append_event(db, record, json)
            applied = (outcome for outcome in outcomes if isinstance(outcome, Applied))
            self._commit(loaded, processor, [one for each in applied for one in each.decisions])
            states = processor.changed()
            # Short histories are derived at once, so that the next event meets the right state.
            for key in _for_a_moment(processor.unsettled()):
                if states[key].seq <= LONG_HISTORY:
                    self._derive_at_once(student_digest(*key), _SHORT_HISTORY_BYTES)
        self._metrics.observe(self.engine, events, outcomes)
        return [
            Published(
                [dump_record(one.record), *map(dump_output, one.decisions)],
                states[event.course, event.student_id],
            )
            if isinstance(one, Applied)
            else one
            for event, one in zip(events, outcomes, strict=True)
        ]

    def hand_over(self, inheritances: Sequence[Inheritance]) -> None:
        """As `Host.hand_over`."""
        db = self._db
        with self._writing():
            self._pace = Pace()
            for student, lives, is_foreign in inheritances:
                self._derive_at_once(student)
                if key := students.key_of(db, student):
                    loaded = self._load({key})
                    if not has_lives(loaded.states[key], lives):
                        number = loaded.pasts[student].derivations + 1
                        order = Handover(student, number, key, lives, is_foreign)
                        self._derive(order, key, self.learner.learnt)

    def change_courses(self, plan: Plan) -> None:
        """As `Host.change_courses`. Posts go on while it is planned."""
        self.follow_others()
        changes = plan(seen := self.learner.contents)
        with self._lock:
            self.courses.change(self._db, lambda now: changes if now is seen else plan(now))
            self._taught = self.courses.read(self._db)
            self.learner.follow(self._taught)

    def tend(self, *, paced: bool = True) -> bool:
        """Notice what other processes wrote, and derive a few students. True if there were any."""
        with self._lock, explained():
            self._follow_others()
            self._recaps.keep_only(lambda student, kept: kept.basis == self._basis(student))
            waiting = [student for (student,) in self._db.execute("SELECT student FROM unsettled")]
            if not paced:
                self._pace = Pace()
            ready = [student for student in waiting if self._pace.is_due(student, time.monotonic())]
        for student in _for_a_moment(ready):
            self._derive_apart(student)
        return bool(ready)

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
                contents = self.courses.read(db)
                learner = Learner(engine, learnt, self._taught or contents)
                # Then a course's priors show in reads that come before its next event.
                learner.meet(DEFAULT_COURSE, *engine.courses, *journal.courses(db))
                learner.follow(contents)
            self.engine, self.learner, self.switches = engine, learner, switches
            self._version, self._taught = version, contents
            self._on_news(None)

    def _due(self, student: bytes) -> StudentKey | None:
        db = self._db
        waits = one_value(db, "SELECT 1 FROM unsettled WHERE student = ?", student)
        if not (waits and self._pace.is_due(student, time.monotonic())):
            return None
        if not (key := students.key_of(db, student)):  # An erasure has spared some events.
            first = journal.events_of(db, student, most=1)[0].arrival.event
            key = first.course, first.student_id
        if self.engine.serves(key[0]):
            return key
        db.execute("DELETE FROM unsettled WHERE student = ?", [student])
        return None

    def _derive_at_once(self, student: bytes, most_bytes: float = math.inf) -> None:
        if key := self._due(student):
            rows = journal.events_of(self._db, student)
            if sum(len(row.json) for row in rows) <= most_bytes:
                history = [row.arrival for row in rows]
                work = sum(work_of(event) for event, _ in history)
                self._pace.note_derived(student, work, time.monotonic())
                number = journal.past_of(self._db, student).derivations + 1
                self._derive(Derivation(student, number, key, history), key, self.learner.learnt)

    def _derive_apart(self, student: bytes) -> None:
        """Work the student out while posts go on, also theirs."""
        db = self._db
        with self._writing():
            if not (key := self._due(student)):
                return
            engine, learnt, contents = (
                self.engine,
                self.learner.learnt.copy(),
                self.learner.contents,
            )
            past, end = journal.past_of(db, student), journal.end(db)
            kept = self._recaps.take(student, basis := self._basis(student), end)
        if kept and kept.recap.add(self._history(student, kept.position, end), learnt):
            recap = kept.recap
        else:
            recap = Recap(engine, key, self._history(student, 0, end), learnt, contents)
        with self._writing():
            self._pace.note_derived(student, recap.work, time.monotonic())
            if self._basis(student) == basis and journal.past_of(db, student) == past:
                self._recaps.keep(student, Kept(recap, basis, end))
                newer = [row.arrival for row in journal.events_of(db, student, after=end)]
                order = Derivation(student, past.derivations + 1, key, newer, recap.state)
                self._derive(order, key, learnt)

    def _basis(self, student: bytes) -> object:
        """A recap holds until a rebuild, a change of a course, or the student's erasure."""
        return self.switches, self.learner.contents, journal.past_of(self._db, student).erasures

    def _history(self, student: bytes, after: int, until: int) -> list[Arrival]:
        """Read in pages, between which others may write."""
        history: list[Arrival] = []
        while True:
            with self._lock, explained():
                rows = journal.events_of(self._db, student, until, after, _ROWS_AT_ONCE)
            history += [row.arrival for row in rows]
            if len(rows) < _ROWS_AT_ONCE:
                return history
            after = rows[-1].position

    def _derive(self, order: Derivation | Handover, key: StudentKey, learnt: Learnt) -> None:
        student, loaded = student_digest(*key), self._load({key})
        processor = Processor(self.engine, loaded)
        (derived,) = processor.run([order], learnt)
        assert isinstance(derived, Derived)
        for piece in processor.take_evidence():
            self.learner.fold(piece)
        journal.append_control(self._db, "derive", student)
        self._db.execute("DELETE FROM unsettled WHERE student = ?", [student])
        self._commit(loaded, processor, derived.decisions)
        self._derivations.append(derived.decisions)

    def _load(self, keys: set[StudentKey]) -> Loaded:
        pasts = journal.pasts_of(self._db, [student_digest(*key) for key in keys])
        return Loaded(
            students.load(self._db, keys), pasts, {}, self.switches, self.learner.contents
        )

    def _commit(self, loaded: Loaded, processor: Processor, news: Sequence[Decision]) -> None:
        db, states = self._db, processor.changed()
        told = {(one.course, one.student_id) for one in news}
        students.save(db, states)
        for key, state in states.items():
            if is_unsettled(state):
                db.execute("INSERT OR IGNORE INTO unsettled VALUES (?)", [student_digest(*key)])
            before = loaded.states.get(key)
            if state.unskilled != (before.unskilled if before else 0):
                students.count_unskilled(db, student_digest(*key), state)
            if before is None:
                db.execute("INSERT OR IGNORE INTO courses VALUES (?)", [key[0]])
            elif state.group != before.group:
                decisions.announce_move(db, key, before.group)
                self._news.append(Member(*key, before.group))
                told.add(key)
        decisions.announce(db, news)
        self._news += [Member(*key, states[key].group) for key in told]


def _for_a_moment(students: Sequence[_Result]) -> Iterator[_Result]:
    deadline = time.monotonic() + _DERIVING_SECONDS
    return takewhile(lambda _: time.monotonic() < deadline, students)
