"""Erasing students from a data folder, and taking over the marks of an export."""

import re
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from sqlite3 import Connection
from typing import TypeVar

import msgspec

from learnstream.engine.state import dump_state, load_state
from learnstream.hosts.sqlite import decisions, expiring, journal, models
from learnstream.hosts.sqlite.database import (
    explained,
    one_value,
    transaction,
)
from learnstream.hosts.sqlite.scrubbing import note_deletion, scrub
from learnstream.journal.records import admits, erased_checksums, plausible_reach, reach
from learnstream.journal.retention import Retention
from learnstream.schemas.identity import StudentKey, student_digest
from learnstream.schemas.marks import Mark

_TURN_SECONDS = 0.12
_PAUSE_SECONDS = 0.11
"""Longer than the sleeps of a writer that waits for the lock."""
_BLOCK_ROWS = 1024
_STRINGS = re.compile(rb'"(?:[^"\\]|\\.)*"')

_Job = TypeVar("_Job")


def erase(
    db: Connection, keys: Sequence[StudentKey], unless_kept: Retention | None = None
) -> dict[StudentKey, int]:
    """As `Host.erase`. Each student goes whole or not at all, and posts go on in between."""
    removed: dict[StudentKey, int] = {}
    private, letters, holes = _private_names(db, keys), _letters_naming(db, keys), Counter[int]()

    def erase_some(some: Iterable[StudentKey]) -> None:
        names: set[tuple[str, str]] = set()
        for key in some:
            rows = journal.events_of(db, student := student_digest(*key))
            history = [row.arrival for row in rows]
            if unless_kept and not unless_kept.is_idle(history):
                continue
            now = unless_kept.since if unless_kept else time.time()
            _erase(db, student, reach(now, history), rows)
            db.executemany("DELETE FROM dead_letters WHERE position = ?", zip(letters[key[1]]))
            holes.update(row.position // _BLOCK_ROWS for row in rows)
            names |= private[student]
            removed[key] = len(rows)
        if names:
            models.forget_names(db, names)

    _in_turns(db, dict.fromkeys(keys), erase_some)
    sparse = sorted(block for block, count in holes.items() if count > _BLOCK_ROWS // 10)
    _in_turns(db, sparse, partial(_pack, db))
    scrub(db)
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
    scrub(db)


def _in_turns(db: Connection, jobs: Iterable[_Job], work: Callable[[Iterable[_Job]], None]) -> None:
    """Do the jobs in short transactions, each of which gives back the room that it has freed."""
    left = deque(jobs)

    def for_a_turn() -> Iterator[_Job]:
        deadline = time.monotonic() + _TURN_SECONDS
        yield left.popleft()
        while left and time.monotonic() < deadline:
            yield left.popleft()

    while left:
        with transaction(db):
            work(for_a_turn())
        with explained():
            db.executescript("PRAGMA incremental_vacuum")  # `execute` would free one page.
        time.sleep(_PAUSE_SECONDS if left else 0)


def _pack(db: Connection, blocks: Iterable[int]) -> None:
    """Write parts of the journal again, since SQLite leaves a page as it is while a third full."""
    for block in blocks:
        span = block * _BLOCK_ROWS, (block + 1) * _BLOCK_ROWS - 1
        if rows := db.execute(
            "SELECT * FROM journal WHERE position BETWEEN ? AND ?", span
        ).fetchall():
            db.execute("DELETE FROM journal WHERE position BETWEEN ? AND ?", span)
            db.executemany(f"INSERT INTO journal VALUES ({', '.join('?' * len(rows[0]))})", rows)


def _letters_naming(db: Connection, keys: Sequence[StudentKey]) -> defaultdict[str, list[int]]:
    """The positions of the dead letters that quote each id."""
    ids = {msgspec.json.encode(student_id): student_id for _, student_id in keys}
    found, position = defaultdict[str, list[int]](list), 0
    while ids and (letters := expiring.letters(db, position)):
        for letter in letters:
            position = letter.origin.offset
            for quoted in ids.keys() & _STRINGS.findall(letter.value or b""):
                found[ids[quoted]].append(position)
    return found


def _private_names(
    db: Connection, keys: Sequence[StudentKey]
) -> defaultdict[bytes, set[tuple[str, str]]]:
    """For each of these students, the items and skills that nobody else named, by course."""
    students, position = {student_digest(*key) for key in keys}, 0
    owners: dict[tuple[str, str], bytes | None] = {}
    for student in students:
        for name in _names(journal.events_of(db, student)):
            owners[name] = None if name in owners else student
    private = {name: owner for name, owner in owners.items() if owner}
    while private and (rows := journal.page(db, position)):
        others = (row for row in rows if row.kind == "event" and row.student not in students)
        for name in _names(others):
            private.pop(name, None)
        position = rows[-1].position
    by_student = defaultdict[bytes, set[tuple[str, str]]](set)
    for name, student in private.items():
        by_student[student].add(name)
    return by_student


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
    note_deletion(db)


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
