"""`export`, `erase`, `status` and `rebuild` for a data folder."""

import time
from collections.abc import Iterator
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

from learnstream.engine.engine import Engine
from learnstream.engine.outcomes import Applied
from learnstream.engine.state import load_state
from learnstream.runtime.announcing import correction
from learnstream.runtime.sqlite.database import (
    DATA_FORMAT,
    connected,
    held,
    read_fact,
    transaction,
    write_fact,
)
from learnstream.runtime.sqlite.reading import groups
from learnstream.runtime.sqlite.writing import announce, load_students, save_students
from learnstream.runtime.switches import check_courses_kept
from learnstream.schemas.errors import OperationError
from learnstream.schemas.events import parse_event
from learnstream.schemas.identity import student_digest
from learnstream.schemas.outputs import Decision

_EVENTS_AT_ONCE = 8192


class Rebuilt(NamedTuple):
    """What a rebuild did."""

    students: int
    changed_decisions: int


def export_events(folder: Path) -> Iterator[bytes]:
    """The journal's events in order, as native JSON."""
    with connected(folder) as db:
        for (record,) in db.execute("SELECT record FROM journal ORDER BY position"):
            yield record


def summary(folder: Path) -> dict[str, Any]:
    """What the folder holds, for `status`."""
    with connected(folder) as db:
        counted = {"students": "students", "events": "journal", "erased_students": "erasures"}
        return {
            "format": DATA_FORMAT,
            "engine": read_fact(db, "engine"),
            "generation": 1 + read_fact(db, "switches"),
            **{name: _count(db, table) for name, table in counted.items()},
        }


def erase(folder: Path, course: str, student_id: str) -> int:
    """Remove a student from the folder's files, and return how many events they had."""
    digest = student_digest(course, student_id)
    with connected(folder) as db:
        with transaction(db):
            records = db.execute("SELECT record FROM journal WHERE student = ?", [digest])
            dates = (parse_event(record).timestamp for (record,) in records)
            # A game's fast clock must not let its events back in.
            reach = max([time.time(), *(date.timestamp() for date in dates if date)])
            events = db.execute("DELETE FROM journal WHERE student = ?", [digest]).rowcount
            db.execute("DELETE FROM students WHERE student = ?", [digest])
            db.execute("DELETE FROM decisions WHERE student = ?", [digest])
            db.execute(
                "INSERT INTO erasures VALUES (?, ?, 1) ON CONFLICT (student) "
                "DO UPDATE SET erased_at = max(erased_at, excluded.erased_at), times = times + 1",
                [digest, reach],
            )
        # Copies of deleted rows linger in the gaps of pages, and in the write-ahead log.
        db.execute("VACUUM")
        blocked, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if blocked:
        raise OperationError(
            "the student is erased, but a long read, such as an export, keeps old copies in the "
            "files; run this again when it has ended"
        )
    return events


def rebuild(folder: Path, engine: Engine, drop_courses: bool) -> Rebuilt:
    """Work out every state again under this engine. If it is cut short, nothing has changed."""
    with connected(folder) as db, held(folder), transaction(db):
        if not drop_courses:
            check_courses_kept((course for course, _ in groups(db)), engine)
        write_fact(db, "switches", read_fact(db, "switches") + 1)
        write_fact(db, "engine", engine.describe())
        db.execute("DELETE FROM students")
        records = db.execute("SELECT record FROM journal ORDER BY position")
        while rows := records.fetchmany(_EVENTS_AT_ONCE):
            events = [parse_event(record) for (record,) in rows]
            states, trails = load_students(db, events)
            step = engine.step(states, events)
            outcomes = [outcome for outcome in step.outcomes if isinstance(outcome, Applied)]
            save_students(db, step.states, trails, outcomes)
        changed = list(_changed_decisions(db, engine))
        announce(db, changed)
        return Rebuilt(_count(db, "students"), len(changed))


def _changed_decisions(db: Connection, engine: Engine) -> Iterator[Decision]:
    students = db.execute("SELECT student, course, student_id, state FROM students")
    for digest, course, student_id, stored in students:
        log = "SELECT skill, record FROM decisions WHERE student = ? ORDER BY position"
        published = dict(db.execute(log, [digest]))
        state = load_state(stored)
        for skill in state.skills:
            last = Decision.model_validate_json(published[skill]) if skill in published else None
            if decision := correction(engine, (course, student_id), state, skill, last):
                yield decision


def _count(db: Connection, table: str) -> int:
    rows: int = db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
    return rows
