"""The folder's table of states."""

from collections.abc import Iterable, Mapping, Sequence
from sqlite3 import Connection

from learnstream.engine.state import StudentState, dump_state, load_state
from learnstream.hosts.host import STUDENTS_AT_ONCE, Student
from learnstream.hosts.sqlite.database import among
from learnstream.schemas.identity import StudentKey, student_digest


def load(
    db: Connection, keys: Iterable[StudentKey], table: str = "students"
) -> dict[StudentKey, StudentState]:
    """The states of those who have one."""
    return {key: load_state(state) for key, state in _stored(db, keys, table).items()}


def _stored(
    db: Connection, keys: Iterable[StudentKey], table: str = "students"
) -> dict[StudentKey, bytes]:
    owners = {student_digest(*key): key for key in keys}
    rows = among(db, f"SELECT student, state FROM {table} WHERE student IN ({{}})", [*owners])
    return {owners[student]: state for student, state in rows}


def save(
    db: Connection, states: Mapping[StudentKey, StudentState], table: str = "students"
) -> None:
    for (course, student_id), state in states.items():
        student, stored = student_digest(course, student_id), dump_state(state)
        # Most events leave the group as it was, and then no page of an index is written.
        unmoved = f"UPDATE {table} SET state = ? WHERE student = ? AND group_name IS ?"
        if not db.execute(unmoved, [stored, student, state.group]).rowcount:
            row = [student, course, state.group, student_id, stored]
            db.execute(f"REPLACE INTO {table} VALUES (?, ?, ?, ?, ?)", row)


def count_unskilled(db: Connection, student: bytes, state: StudentState) -> None:
    db.execute("REPLACE INTO unskilled VALUES (?, ?)", [student, state.unskilled])


def each(db: Connection, keys: Sequence[StudentKey]) -> list[Student | None]:
    """None for one who has no events."""
    stored = _stored(db, keys)
    return [Student(key[1], stored[key]) if key in stored else None for key in keys]


def key_of(db: Connection, student: bytes) -> StudentKey | None:
    rows = db.execute("SELECT course, student_id FROM students WHERE student = ?", [student])
    return next(iter(rows.fetchall()), None)


def in_class(db: Connection, course: str, group: str | None, after: str | None) -> list[Student]:
    """The next few of a group's students, after the one with this id."""
    rows = db.execute(
        "SELECT student_id, state FROM students "
        "WHERE course = ? AND group_name IS ? AND student > ? ORDER BY student LIMIT ?",
        [course, group, student_digest(course, after) if after else b"", STUDENTS_AT_ONCE],
    )
    return [Student(*row) for row in rows]


def groups(db: Connection) -> dict[tuple[str, str | None], int]:
    """The number of students by course and group."""
    rows = db.execute("SELECT course, group_name, count(*) FROM students GROUP BY 1, 2")
    return {(course, group): students for course, group, students in rows}
