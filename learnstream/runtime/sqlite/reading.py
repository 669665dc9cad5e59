"""Reading students and decisions."""

import re
from sqlite3 import Connection

from learnstream.runtime.host import Announcement, Audience, Student
from learnstream.runtime.sqlite.database import read_fact
from learnstream.schemas.identity import student_digest

_DECISIONS_AT_ONCE = 1000


def members(db: Connection, audience: Audience) -> list[Student]:
    """The audience's students."""
    where, values = _among(audience)
    rows = db.execute(f"SELECT student_id, state, trail FROM students WHERE {where}", values)
    return [Student(student_id, state, trail) for student_id, state, trail in rows]


def groups(db: Connection) -> dict[tuple[str, str | None], int]:
    """The number of students by course and group."""
    rows = db.execute("SELECT course, group_name, count(*) FROM students GROUP BY 1, 2")
    return {(course, group): students for course, group, students in rows}


def decisions(
    db: Connection, audience: Audience, cursor: str | None
) -> tuple[list[Announcement], str]:
    """As `Host.decisions`. A cursor is the folder's identity and a position in its log."""
    identity = read_fact(db, "identity")
    (end,) = db.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence").fetchone()
    where, values = _among(audience)
    # CROSS JOIN fixes the order of the loops: by student for one, else along the log.
    tables = (
        "students CROSS JOIN decisions" if audience.student_id else "decisions CROSS JOIN students"
    )
    theirs = f"FROM {tables} USING (student) WHERE {where} AND position <= {end}"
    known = re.fullmatch(rf"{identity}-([0-9]{{1,18}})", cursor or "")
    if known and int(known[1]) <= end:
        rows = db.execute(
            f"SELECT position, record {theirs} AND position > ? ORDER BY 1 LIMIT ?",
            [*values, int(known[1]), _DECISIONS_AT_ONCE],
        ).fetchall()
        reached = rows[-1][0] if len(rows) == _DECISIONS_AT_ONCE else end
    else:
        latest = f"SELECT max(position), record {theirs} GROUP BY student, skill ORDER BY 1"
        rows, reached = db.execute(latest, values).fetchall(), end
    announcements = [Announcement(f"{identity}-{position}", record) for position, record in rows]
    return announcements, f"{identity}-{reached}"


def _among(audience: Audience) -> tuple[str, list[object]]:
    where: str = "course = ?"
    values: list[object] = [audience.course]
    if audience.student_id is not None:
        where, values = (
            "students.student = ?",
            [student_digest(audience.course, audience.student_id)],
        )
    if audience.groups is not None:
        where += f" AND group_name IN ({', '.join('?' * len(audience.groups))})"
        values += audience.groups
    return where, values
