"""The folder's journal, and the marks that outlast a student's events."""

import time
from collections.abc import Sequence
from secrets import token_bytes
from sqlite3 import Connection
from typing import Literal, NamedTuple

import msgspec

from learnstream.engine.history import Arrival
from learnstream.hosts.sqlite.database import among, one_value, read_fact
from learnstream.journal.courses import answer_key
from learnstream.journal.records import END, NO_PAST, Erasure, EventRecord, Past
from learnstream.schemas.canonical import read_canonical
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.identity import event_digest, json_digest, student_digest
from learnstream.schemas.marks import Mark

Kind = Literal["event", "derive", "erasure"]

_PAGE_ROWS = 4096
_PAGE_BYTES = 4 * 1024 * 1024


class Row(NamedTuple):
    """A record of the journal. Only an event has JSON."""

    position: int
    kind: Kind
    student: bytes
    json: bytes
    arrived_at: float

    @property
    def arrival(self) -> Arrival:
        return Arrival(read_canonical(self.json), self.arrived_at)


class Incoming(EventRecord, gc=False):
    """An event that is not in the journal yet."""

    name: tuple[bytes, bytes]
    """The digests of its student and of its id."""


def incoming(events: Sequence[EventStruct], texts: Sequence[bytes], now: float) -> list[Incoming]:
    """The records of events that arrive now, given their canonical JSON."""
    records = []
    for event, json in zip(events, texts, strict=True):
        student = student_digest(event.course, event.student_id)
        name = student, event_digest(event.event_id)
        records.append(Incoming(event, student, name, json_digest(json), now, END))
    return records


def append_event(db: Connection, record: Incoming, json: bytes) -> None:
    row = [*record.name, record.content, record.arrived_at, json]
    db.execute("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?, 'event')", row)
    note_answer(db, record.name[0], record.event)


def note_answer(db: Connection, student: bytes, event: EventStruct) -> None:
    """Let a change of the course find the student."""
    if (key := answer_key(event)) is not None:
        db.execute("INSERT OR IGNORE INTO answered VALUES (?, ?)", [student, key])


def append_control(db: Connection, kind: Kind, student: bytes) -> None:
    """Record that the student was derived or erased here, for a rebuild to do the same."""
    unlike_any_event = token_bytes(12)
    db.execute(
        "INSERT INTO journal VALUES (NULL, ?, ?, x'', ?, x'', ?)",
        [student, unlike_any_event, time.time(), kind],
    )


def content_of(db: Connection, record: Incoming) -> bytes | None:
    """The content digest of the student's event that has this one's id, if there is one."""
    query = "SELECT content FROM journal WHERE student = ? AND event = ?"
    content: bytes | None = one_value(db, query, *record.name)
    return content


def end(db: Connection) -> int:
    return int(one_value(db, "SELECT coalesce(max(position), 0) FROM journal"))


def page(db: Connection, after: int, until: int = END) -> list[Row]:
    """The next records. A reader that held one long query open would keep erased rows on disk."""
    rows, size = [], 0
    query = db.execute(
        "SELECT position, kind, student, record, arrived_at FROM journal "
        "WHERE position > ? AND position <= ? ORDER BY position LIMIT ?",
        [after, until, _PAGE_ROWS],
    )
    for row in map(Row._make, query):
        rows.append(row)
        if (size := size + len(row.json)) > _PAGE_BYTES:
            break
    query.close()
    return rows


def events_of(
    db: Connection, student: bytes, until: int = END, after: int = 0, most: int = END
) -> list[Row]:
    """One student's events in order, between two positions."""
    rows = db.execute(
        "SELECT position, kind, student, record, arrived_at FROM journal "
        # The plus keeps SQLite on the student's index, off the range of positions. Taking the
        # positions from it first has the table's pages read in order, and each once.
        "WHERE kind = 'event' AND position IN "
        "(SELECT position FROM journal WHERE student = ? AND +position > ? AND +position <= ?) "
        "ORDER BY position LIMIT ?",
        [student, after, until, most],
    )
    return list(map(Row._make, rows))


def history(db: Connection, student: bytes, until: int = END) -> list[Arrival]:
    return [row.arrival for row in events_of(db, student, until)]


def corrected_students(db: Connection) -> set[bytes]:
    """Those who have had a late event or a correction."""
    query = "SELECT student FROM journal WHERE kind = 'derive' UNION SELECT student FROM unsettled"
    return {student for (student,) in db.execute(query)}


def last_derivations(db: Connection, after: int, until: int) -> set[int]:
    """Between two positions, where each student was derived last."""
    query = (
        "SELECT max(position) FROM journal INDEXED BY derivations "
        "WHERE kind = 'derive' AND position > ? AND position <= ? GROUP BY student"
    )
    return {position for (position,) in db.execute(query, [after, until])}


def courses(db: Connection) -> list[str]:
    """Those that have had events, also if they are no longer served."""
    return [course for (course,) in db.execute("SELECT course FROM courses")]


def courses_of(db: Connection, student_id: str) -> set[str]:
    query = "SELECT 1 FROM journal WHERE student = ? AND kind = 'event' LIMIT 1"
    return {name for name in courses(db) if one_value(db, query, student_digest(name, student_id))}


def erased_at(db: Connection, student: bytes) -> float | None:
    """The reach of the student's erasures, if they have any."""
    reach: float | None = one_value(db, "SELECT erased_at FROM marks WHERE student = ?", student)
    return reach


def checksums_of(db: Connection, student: bytes) -> tuple[int, ...]:
    """Those of all the student's erasures."""
    stored = one_value(db, "SELECT checksums FROM marks WHERE student = ?", student)
    return msgspec.json.decode(stored or "[]", type=tuple[int, ...])


def raised_by_marks(db: Connection, student: bytes) -> int:
    return int(one_value(db, "SELECT raised FROM marks WHERE student = ?", student) or 0)


def past_of(db: Connection, student: bytes) -> Past:
    """A folder keeps only the latest erasure, and counts every other step as a derivation.

    An erasure that an export carried here may have added no step, and the count is then one short.
    """
    query = (
        "SELECT count(*), (SELECT erased_at FROM marks WHERE student = ?1), "
        "(SELECT raised FROM marks WHERE student = ?1) "
        "FROM journal WHERE student = ?1 AND kind = 'derive'"
    )
    ((derived, reach, raised),) = db.execute(query, [student])
    erasures = () if reach is None else (Erasure(0, reach, checksums_of(db, student)),)
    return Past(erasures, derived + (raised or 0) - len(erasures))


def pasts_of(db: Connection, students: Sequence[bytes]) -> dict[bytes, Past]:
    """The same for many. Few have one, and those are found first."""
    tables = "journal WHERE kind = 'derive' AND", "marks WHERE"
    queries = (f"SELECT DISTINCT student FROM {rows} student IN ({{}})" for rows in tables)
    found = {one for query in queries for (one,) in among(db, query, students)}
    return dict.fromkeys(students, NO_PAST) | {one: past_of(db, one) for one in found}


def generation_of(db: Connection, student: bytes) -> int:
    """The generation that the student has, or will start in."""
    return past_of(db, student).generation(read_fact(db, "switches"))


def marks(db: Connection, students: Sequence[bytes] | None) -> list[Mark]:
    """As `Host.marks`."""
    if students is None:
        rows = db.execute("SELECT DISTINCT student FROM journal UNION SELECT student FROM marks")
        students = [student for (student,) in rows]
    found = (
        Mark(
            student=one.hex(),
            generation=generation_of(db, one),
            erased_at=erased_at(db, one),
            checksums=checksums_of(db, one),
        )
        for one in students
    )
    return [mark for mark in found if mark.generation > 1 or mark.erased_at]
