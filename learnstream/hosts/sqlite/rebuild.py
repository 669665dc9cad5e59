"""Bringing a folder's students to other models from its journal, while `serve` may go on."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from sqlite3 import Connection

from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.engine.history import History
from learnstream.engine.learning import Learner
from learnstream.engine.state import NO_TALLY, StudentState, is_unsettled, load_state
from learnstream.hosts.host import Rebuilt
from learnstream.hosts.sqlite import decisions, journal, models, students
from learnstream.hosts.sqlite.courses import CourseLog, reached
from learnstream.hosts.sqlite.database import one_value, read_fact, transaction, write_fact
from learnstream.journal.courses import tagged_history
from learnstream.journal.lives import announced_masteries, inherit, lives_of
from learnstream.journal.migrations import changed_by
from learnstream.journal.processor import Loaded, Parameters, Processor
from learnstream.journal.rebuild import check_courses_kept, learn_from
from learnstream.journal.records import Derivation
from learnstream.schemas.errors import OperationError
from learnstream.schemas.identity import StudentKey, student_digest
from learnstream.schemas.workload import in_batches, work_of
from learnstream.tutoring.editing import Flags

_SHADOW = "temp.shadow"


def rebuild(db: Connection, engine: Engine, flags: Flags, drop_courses: bool) -> Rebuilt:
    """As `Host.rebuild`. Posts wait only for the last step; before its commit nothing changes."""
    if not drop_courses:
        check_courses_kept((course for course, _ in students.groups(db)), engine)
    CourseLog().change(db, flags.logged_changes)
    switches, shadow = read_fact(db, "switches"), _Shadow(db, engine)
    try:
        # The second pass takes what was served during the first, which keeps the pause short.
        for _ in range(2):
            shadow.catch_up()
        with transaction(db):
            if read_fact(db, "switches") != switches:
                raise OperationError("another rebuild switched first; see `learnstream status`")
            if not drop_courses:
                check_courses_kept((course for course, _ in students.groups(db)), engine)
            shadow.catch_up()
            write_fact(db, "switches", switches + 1)
            models.save_engine(db, engine)
            changed = shadow.install()
            return Rebuilt(one_value(db, "SELECT count(*) FROM students"), changed)
    finally:
        db.execute(f"DROP TABLE {_SHADOW}")


class _Shadow:
    """A second set of states, in a temporary table that goes with the process.

    The learner takes a corrected student's whole history, as it counts, at their first event.
    Their events as they came, with the voided and the wrongly graded, then teach it nothing.
    """

    def __init__(self, db: Connection, engine: Engine) -> None:
        self._db, self._engine, self._position = db, engine, 0
        self._courses = CourseLog()
        self._learner = Learner(engine, contents=self._courses.read(db))
        self._corrected = journal.corrected_students(db) if engine.learns else set()
        self._changed = changed_by(engine, read_fact(db, "engine"))
        self._taught_until: dict[bytes, int] = {}
        self._unsettled: set[bytes] = set()
        self._derived: list[bytes] = []
        """Students whom the journal does not yet say to derive."""
        db.execute(
            f"CREATE TABLE {_SHADOW} (student PRIMARY KEY, course, group_name, student_id, state)"
        )

    def catch_up(self) -> None:
        """Apply the journal as far as it now goes, and leave nobody unsettled."""
        db, end = self._db, journal.end(self._db)
        contents = self._courses.read(db)
        if contents is not self._learner.contents:
            self._unsettled.update(reached(db, self._learner.contents, contents))
            self._learner.follow(contents)
        derivations = journal.last_derivations(db, self._position, end)
        while rows := journal.page(db, self._position, end):
            self._position = rows[-1].position
            for kind, run in groupby(rows, lambda row: row.kind):
                if kind == "event":
                    self._take(list(run), end)
                    continue
                for row in run:
                    if kind == "erasure":
                        self._forget(row.student, row.position)
                    elif row.position in derivations:
                        self._derive(row.student, row.position)
        for student in sorted(self._unsettled):
            query = f"SELECT course, student_id, state FROM {_SHADOW} WHERE student = ?"
            for course, student_id, stored in db.execute(query, [student]).fetchall():
                state = self._inheriting((course, student_id), load_state(stored))
                students.save(db, {(course, student_id): state}, _SHADOW)
            self._derive(student, end)
            self._derived.append(student)

    def install(self) -> int:
        """Put these states in place of the served ones, and count the decisions that changed."""
        db, changed = self._db, 0
        for student in self._derived:
            journal.append_control(db, "derive", student)
        learnt = self._learner.learnt
        models.save_snapshot(db, learnt)
        db.execute("DELETE FROM unsettled")
        db.execute("DELETE FROM unskilled")
        db.execute(f"DELETE FROM students WHERE student NOT IN (SELECT student FROM {_SHADOW})")
        rows = db.execute(f"SELECT student, course, student_id, state FROM {_SHADOW}")
        for student, course, student_id, stored in rows:
            key = course, student_id
            state = self._inheriting(key, load_state(stored))
            state = replace(state, generation=journal.generation_of(db, student))
            students.save(db, {key: state})
            if state.unskilled:
                students.count_unskilled(db, student, state)
            news = decisions.corrections(db, self._engine, key, state, learnt)
            decisions.announce(db, news)
            changed += len(news)
        return changed

    def _inheriting(self, key: StudentKey, state: StudentState) -> StudentState:
        """The state with the served one's lives, or else the masteries that were announced."""
        old = None
        with suppress(OperationError):  # A rebuild is how a damaged state is mended.
            old = students.load(self._db, [key]).get(key)
        if old is None:
            lives = announced_masteries(decisions.latest(self._db, student_digest(*key)))
        else:
            lives = lives_of(old)
            if is_unsettled(old) and not is_unsettled(state):
                # A life with no tally cannot tell by itself that a correction has ended it.
                lives = {name: life for name, life in lives.items() if life.tally != NO_TALLY}
        is_foreign = self._changed.includes(key[0])
        return inherit(self._engine, key, state, lives, self._learner.learnt, is_foreign)

    def _take(self, rows: list[journal.Row], end: int) -> None:
        taught, new = list[journal.Row](), list[journal.Row]()
        for row in rows:
            if row.student in self._corrected and row.student not in self._taught_until:
                history = journal.history(self._db, row.student, end)
                history = tagged_history(self._learner.contents, history)
                learn_from(self._engine, self._learner, History(history).steps)
                self._taught_until[row.student] = end
            (taught if row.position <= self._taught_until.get(row.student, 0) else new).append(row)
        self._step(taught, self._learner.learnt)
        self._step(new, self._learner)

    def _step(self, rows: list[journal.Row], parameters: Parameters) -> None:
        for batch in in_batches((row.arrival for row in rows), lambda one: work_of(one.event)):
            events, arrivals = zip(*batch, strict=True)
            with self._processor({(one.course, one.student_id) for one in events}) as processor:
                processor.step(events, arrivals, parameters)

    def _derive(self, student: bytes, position: int) -> None:
        self._unsettled.discard(student)
        history = journal.history(self._db, student, position)
        if history and self._engine.serves(history[0].event.course):
            key = history[0].event.course, history[0].event.student_id
            with self._processor({key}) as processor:
                processor.run([Derivation(student, 1, key, history)], self._learner)

    def _forget(self, student: bytes, position: int) -> None:
        self._db.execute(f"DELETE FROM {_SHADOW} WHERE student = ?", [student])
        self._derived = [other for other in self._derived if other != student]
        self._unsettled.discard(student)
        # A mark from an export may have spared some of their events.
        if journal.events_of(self._db, student, position):
            self._unsettled.add(student)

    @contextmanager
    def _processor(self, keys: set[StudentKey]) -> Iterator[Processor]:
        """It needs no pasts: erased events are gone, and `install` sets the generations."""
        states = students.load(self._db, keys, _SHADOW)
        processor = Processor(
            self._engine, Loaded(states, contents=self._learner.contents), forecasts=False
        )
        yield processor
        students.save(self._db, processor.changed(), _SHADOW)
        self._unsettled.update(student_digest(*key) for key in processor.unsettled())
