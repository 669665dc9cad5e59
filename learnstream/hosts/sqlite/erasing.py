"""Erasing students from a data folder, and taking over the marks of an export."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from sqlite3 import Connection

import msgspec

from learnstream.engine.state import dump_state, load_state
from learnstream.hosts.sqlite import decisions, journal, models
from learnstream.hosts.sqlite.database import (
    BUSY_SECONDS,
    one_value,
    read_fact,
    transaction,
    write_fact,
)
from learnstream.journal.records import admits, erased_checksums, plausible_reach, reach
from learnstream.schemas.errors import OperationError
from learnstream.schemas.identity import StudentKey, student_digest
from learnstream.schemas.marks import Mark

UNSCRUBBED = (
    "erased students are no longer served, but the folder's files may still hold copies of them; "
    "close any other program that reads the database, and run the same `erase` again"
)

_SCRUB_SECONDS = 10.0
_CHECKPOINT_WAIT_MS = 50


def erase(db: Connection, keys: Sequence[StudentKey]) -> dict[StudentKey, int]:
    """As `Host.erase`. With no keys, it only finishes an earlier erasure."""
    removed, private = {}, _private_names(db, keys)
    with transaction(db):
        if private:
            models.forget_names(db, private)
        for key in keys:
            student = student_digest(*key)
            rows = journal.events_of(db, student)
            _erase(db, student, reach(time.time(), (row.arrival for row in rows)), rows)
            quoted = msgspec.json.encode(key[1])
            db.execute("DELETE FROM dead_letters WHERE instr(record, ?)", [quoted])
            removed[key] = len(rows)
    _scrub(db)
    return removed


def carry(db: Connection, marks: Iterable[Mark]) -> None:
    """Make each mark hold here."""
    with transaction(db):
        for mark in marks:
            student = bytes.fromhex(mark.student)
            at = plausible_reach(mark.erased_at or 0.0, time.time())
            held = journal.erased_at(db, student) or 0.0
            if at > held or {*mark.checksums}.difference(journal.checksums_of(db, student)):
                rows = journal.events_of(db, student)
                shut_out = [
                    row
                    for row in rows
                    if not admits(row.arrival.event, at, row.arrived_at, mark.checksums)
                ]
                if shut_out:
                    _erase(db, student, at, shut_out)
                if len(rows) > len(shut_out) > 0:
                    db.execute("INSERT OR IGNORE INTO unsettled VALUES (?)", [student])
                _mark(db, student, at, 0, mark.checksums)
            if (steps := mark.generation - journal.generation_of(db, student)) > 0:
                _mark(db, student, None, steps)
                _move_state_up(db, student, mark.generation)
    _scrub(db)


def _private_names(db: Connection, keys: Sequence[StudentKey]) -> set[tuple[str, str]]:
    """The items and skills that one of these students named and nobody else did, by course."""
    students = {student_digest(*key) for key in keys}
    users = Counter(name for student in students for name in _names(journal.events_of(db, student)))
    private, position = {name for name, count in users.items() if count == 1}, 0
    while private and (rows := journal.page(db, position)):
        private -= _names(
            row for row in rows if row.kind == "event" and row.student not in students
        )
        position = rows[-1].position
    return private


def _names(rows: Iterable[journal.Row]) -> set[tuple[str, str]]:
    return {
        (event.course, name)
        for event in (row.arrival.event for row in rows)
        if event.type == "response"
        for name in (event.item, *event.skills)
        if name
    }


def _erase(db: Connection, student: bytes, at: float, events: Sequence[journal.Row]) -> None:
    # This goes in first: SQLite would give the positions of deleted last rows out again.
    journal.append_control(db, "erasure", student)
    db.executemany("DELETE FROM journal WHERE position = ?", ([row.position] for row in events))
    derivations = db.execute("DELETE FROM journal WHERE student = ? AND kind = 'derive'", [student])
    checksums = erased_checksums(at, (row.arrival for row in events))
    _mark(db, student, at, 1 + derivations.rowcount, checksums)
    decisions.announce_erasure(db, student)
    for table in ("students", "unsettled", "dead_letters", "answered", "unskilled"):
        db.execute(f"DELETE FROM {table} WHERE student = ?", [student])
    for spared, _ in journal.history(db, student):
        journal.note_answer(db, student, spared)
    write_fact(db, "unscrubbed", True)


def _mark(
    db: Connection, student: bytes, at: float | None, steps: int, checksums: Iterable[int] = ()
) -> None:
    latest = max(filter(None, [at, journal.erased_at(db, student)]), default=None)
    raised = journal.raised_by_marks(db, student) + steps
    stored = msgspec.json.encode(sorted({*checksums, *journal.checksums_of(db, student)}))
    db.execute("REPLACE INTO marks VALUES (?, ?, ?, ?)", [student, latest, raised, stored])


def _move_state_up(db: Connection, student: bytes, generation: int) -> None:
    if stored := one_value(db, "SELECT state FROM students WHERE student = ?", student):
        state = msgspec.structs.replace(load_state(stored), generation=generation)
        db.execute("UPDATE students SET state = ? WHERE student = ?", [dump_state(state), student])


def _scrub(db: Connection) -> None:
    """Remove the copies of deleted rows that linger in the gaps of pages and in the WAL."""
    if not read_fact(db, "unscrubbed"):
        return
    db.execute("VACUUM")
    deadline = time.monotonic() + _SCRUB_SECONDS
    # A checkpoint holds up every writer while it waits for a reader, so it waits in snatches.
    db.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_WAIT_MS}")
    try:
        while one_value(db, "PRAGMA wal_checkpoint(TRUNCATE)"):
            if time.monotonic() > deadline:
                raise OperationError(UNSCRUBBED)
            time.sleep(5 * _CHECKPOINT_WAIT_MS / 1000)
    finally:
        db.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
    write_fact(db, "unscrubbed", False)
