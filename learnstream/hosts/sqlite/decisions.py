"""The folder's log of decisions, which streams read. A cursor is an identity and a position.

Whatever opens the folder to write gives it a new identity. So a copy that is put back never gives
out the cursors that the original went on to, and it knows where each earlier identity ended.
"""

import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from secrets import token_hex
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learnt
from learnstream.engine.state import StudentState
from learnstream.hosts.announcing import (
    RESET,
    Announcement,
    Audience,
    Member,
    addressed_to,
    departure_notice,
    erasure_notice,
)
from learnstream.hosts.sqlite.database import (
    one_value,
    read_fact,
    snapshot,
    transaction,
    write_fact,
)
from learnstream.journal.rebuild import Said, correction
from learnstream.schemas.identity import StudentKey, student_digest
from learnstream.schemas.outputs import Decision, dump_output

_ROWS_AT_ONCE = 1000
_IDS_REMEMBERED = 100_000
_ROWS_KEPT = 50_000
_EPOCHS_KEPT = 1000
_SAID = msgspec.json.Decoder(Said)


class _Row(NamedTuple):
    position: int
    student: bytes
    student_id: str
    group: str | None
    kind: str
    former_group: str | None
    record: bytes


_COLUMNS = "student, student_id, group_name, kind, former_group, record"


def begin_epoch(db: Connection) -> None:
    """Give the folder a new identity. Call it before writing decisions."""
    with transaction(db):
        epochs = [*read_fact(db, "epochs").items(), (read_fact(db, "identity"), _end(db))]
        write_fact(db, "epochs", dict(epochs[-_EPOCHS_KEPT:]))
        write_fact(db, "identity", token_hex(4))


def prune(db: Connection) -> bool:
    """Drop some old rows that say nothing of the present. True if there may be more."""
    start = read_fact(db, "pruned")
    if (end := min(start + _ROWS_AT_ONCE, _end(db) - _ROWS_KEPT)) <= start:
        return False
    span = "position > ?1 AND position <= ?2"
    db.execute(f"DELETE FROM decisions WHERE kind = 'erasure' AND {span}", [start, end])
    query = f"SELECT student, skill, max(position) FROM decisions WHERE {span} GROUP BY 1, 2"
    db.executemany(
        "DELETE FROM decisions WHERE student = ? AND skill = ? AND +position < ?",
        db.execute(query, [start, end]).fetchall(),
    )
    write_fact(db, "pruned", end)
    return True


def announce(db: Connection, decisions: Iterable[Decision]) -> None:
    for decision in decisions:
        student = student_digest(decision.course, decision.student_id)
        _append(db, student, decision.skill, dump_output(decision), "decision")


def announce_move(db: Connection, key: StudentKey, former_group: str | None) -> None:
    """Have the group that a student left forget them, and repeat their decisions for the new one.

    Lifts are among them, since that group may have had the student, and the stop, before.
    """
    student = student_digest(*key)
    if former_group is not None:
        _append(db, student, "", _scope(key[0], former_group), "erasure")
    for skill, record in _latest(db, student).items():
        _append(db, student, skill, record, "move", former_group)


def announce_erasure(db: Connection, student: bytes) -> None:
    """Replace the student's decisions with a notice. Call it while they still have a state."""
    query = "SELECT course, group_name FROM students WHERE student = ?"
    places = db.execute(query, [student]).fetchall()
    if db.execute(
        "DELETE FROM decisions WHERE student = ? AND kind != 'erasure'", [student]
    ).rowcount:
        for course, group in places:
            _append(db, student, "", _scope(course, None) + _scope(course, group), "erasure")


def corrections(
    db: Connection, engine: Engine, key: StudentKey, state: StudentState, learnt: Learnt
) -> list[Decision]:
    """The decisions in which a state of a new generation differs from what was announced."""
    records = _latest(db, student_digest(*key))
    said = {skill: _SAID.decode(record) for skill, record in records.items()}
    skills = state.skills | said  # A correction may have left a stopped skill with no answers.
    found = (correction(engine, key, state, one, said.get(one), learnt) for one in skills)
    return list(filter(None, found))


def latest(db: Connection, student: bytes) -> list[Decision]:
    return [Decision.model_validate_json(record) for record in _latest(db, student).values()]


class DecisionReader:
    """Reads the log for streams. It remembers the ids that it gave out, to name an erasure."""

    def __init__(self) -> None:
        self._ids: OrderedDict[bytes, str] = OrderedDict()

    def read(
        self, db: Connection, audience: Audience, cursor: str | None
    ) -> tuple[list[Announcement], str]:
        """As `Host.decisions`."""
        with snapshot(db):
            return self._read(db, audience, cursor)

    def _read(
        self, db: Connection, audience: Audience, cursor: str | None
    ) -> tuple[list[Announcement], str]:
        identity, end = read_fact(db, "identity"), _end(db)
        where, values = _among(audience)
        # CROSS JOIN fixes the order of the loops, so that no stream pays for other groups' rows.
        whole_course = audience == Audience(audience.course)
        tables = (
            "decisions CROSS JOIN students" if whole_course else "students CROSS JOIN decisions"
        )
        theirs = (
            f"{tables} USING (student) WHERE {where} AND kind != 'erasure' AND position <= {end}"
        )
        if (start := _position(db, cursor or "", identity, end)) is None:
            latest = (
                f"SELECT max(position), {_COLUMNS} FROM {theirs} GROUP BY student, skill ORDER BY 1"
            )
            rows = map(_Row._make, db.execute(latest, values))
            current = [self._decision(identity, row) for row in rows]
            return [RESET] * bool(cursor) + current, f"{identity}-{end}"

        newer = f"SELECT position, {_COLUMNS} FROM {theirs} AND position > ? ORDER BY 1 LIMIT ?"
        found = list(map(_Row._make, db.execute(newer, [*values, start, _ROWS_AT_ONCE])))
        if len(found) == _ROWS_AT_ONCE:
            end = found[-1].position
        news = {row.position: self._decision(identity, row) for row in _heard(audience, found)}
        for position, student, now in _notices(db, audience, start, end):
            after = f"{identity}-{position}"
            if not now:
                student_id = audience.student_id or self._ids.get(student)
                key = student.hex().encode()
                news[position] = erasure_notice(after, audience.course, key, student_id)
            elif not audience.includes(now):
                news[position] = departure_notice(after, now)
        return [news[position] for position in sorted(news)], f"{identity}-{end}"

    def _decision(self, identity: str, row: _Row) -> Announcement:
        self._ids[row.student] = row.student_id
        self._ids.move_to_end(row.student)
        if len(self._ids) > _IDS_REMEMBERED:
            self._ids.popitem(last=False)
        return Announcement(f"{identity}-{row.position}", addressed_to(row.group, row.record))


def _end(db: Connection) -> int:
    return int(one_value(db, "SELECT seq FROM sqlite_sequence WHERE name = 'decisions'") or 0)


def _position(db: Connection, cursor: str, identity: str, end: int) -> int | None:
    """The cursor's position, if this folder gave it out and still has all that came after it."""
    if not (parts := re.fullmatch(r"(\w+)-([0-9]{1,18})", cursor)):
        return None
    last = end if parts[1] == identity else read_fact(db, "epochs").get(parts[1], -1)
    return int(parts[2]) if read_fact(db, "pruned") <= int(parts[2]) <= last else None


def _among(audience: Audience) -> tuple[str, list[object]]:
    """A condition that picks the audience from the table of students, and its values."""
    course, student_id, groups = audience
    where = "course = ?" if student_id is None else "students.student = ?"
    values: list[object] = [course if student_id is None else student_digest(course, student_id)]
    if groups is not None:
        where += f" AND group_name IN ({', '.join('?' * len(groups))})"
        values += groups
    return where, values


def _heard(audience: Audience, rows: Iterable[_Row]) -> Iterator[_Row]:
    """A decision that a move repeated is only for those to whom both it and the student are new."""
    given = set()
    for row in rows:
        member = Member(audience.course, row.student_id, row.group)
        if row.kind == "decision" or (
            audience.gains(member, row.former_group) and row.record not in given
        ):
            given.add(row.record)
            yield row


def _notices(
    db: Connection, audience: Audience, start: int, end: int
) -> Iterator[tuple[int, bytes, Member | None]]:
    """Whom to forget. One who only left a group comes with where they are now, if anywhere."""
    course, student_id, groups = audience
    own = tuple(_scope(course, one) for one in groups or ())
    for position, student, scopes, *now in db.execute(
        "SELECT position, student, record, course, student_id, group_name "
        "FROM decisions INDEXED BY erasure_notices LEFT JOIN students USING (student) "
        "WHERE kind = 'erasure' AND position > ? AND position <= ?",
        [start, end],
    ):
        if student_id is not None and student != student_digest(course, student_id):
            continue
        if scopes in own:
            yield position, student, Member(*now) if now[0] else None
        elif scopes.startswith(_scope(course, None)) and (groups is None or scopes.endswith(own)):
            yield position, student, None


def _scope(course: str, group: str | None) -> bytes:
    # The name of a group with one student would say who was erased.
    return student_digest(course, f"group {group or ''}")


def _latest(db: Connection, student: bytes) -> dict[str, bytes]:
    query = "SELECT skill, record FROM decisions WHERE student = ? AND kind != 'erasure'"
    return dict(db.execute(f"{query} ORDER BY position", [student]))


def _append(
    db: Connection, student: bytes, skill: str, record: bytes, kind: str, former: str | None = None
) -> None:
    row = [student, skill, record, kind, former]
    db.execute("INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?)", row)
