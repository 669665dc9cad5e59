"""The folder's tables, as the steps from one format to the next. A new folder takes them all.

`student` is always a digest. All but the journal, marks and lives can be worked out again.
"""

import json
import time
from secrets import token_hex
from sqlite3 import Connection

from msgspec import msgpack

from learnstream.journal.courses import answer_key
from learnstream.journal.records import plausible_reach
from learnstream.schemas.canonical import read_canonical
from learnstream.tutoring.contents import Contents, CourseItem

_FORMAT_1 = """
    CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE journal (
        position INTEGER PRIMARY KEY, student BLOB NOT NULL, event BLOB NOT NULL,
        content BLOB NOT NULL, arrived_at REAL NOT NULL, record BLOB NOT NULL,
        UNIQUE (student, event));
    CREATE TABLE erasures (
        student BLOB PRIMARY KEY, erased_at REAL NOT NULL, times INTEGER NOT NULL);
    CREATE TABLE students (
        student BLOB PRIMARY KEY, course TEXT NOT NULL, group_name TEXT, student_id TEXT NOT NULL,
        state BLOB NOT NULL, trail BLOB NOT NULL);
    CREATE INDEX students_by_group ON students (course, group_name);
    CREATE TABLE decisions (
        position INTEGER PRIMARY KEY AUTOINCREMENT, student BLOB NOT NULL, skill TEXT NOT NULL,
        record BLOB NOT NULL);
    CREATE INDEX decisions_by_student ON decisions (student, skill)
"""

_FORMAT_2 = """
    -- Besides events, the journal says where a student was derived or erased.
    ALTER TABLE journal ADD COLUMN kind TEXT NOT NULL DEFAULT 'event';
    CREATE INDEX derivations ON journal (student) WHERE kind = 'derive';
    CREATE TABLE unsettled (student BLOB PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE courses (course TEXT PRIMARY KEY) WITHOUT ROWID;

    -- `raised` is what the student's marks add to their generation.
    CREATE TABLE marks (student BLOB PRIMARY KEY, erased_at REAL, raised INTEGER NOT NULL);
    INSERT INTO marks SELECT student, erased_at, times FROM erasures;
    DROP TABLE erasures;

    ALTER TABLE students RENAME TO students_1;
    CREATE TABLE students (
        student BLOB PRIMARY KEY, course TEXT NOT NULL, group_name TEXT, student_id TEXT NOT NULL,
        state BLOB NOT NULL);
    INSERT INTO students SELECT student, course, group_name, student_id, state FROM students_1;
    DROP TABLE students_1;
    CREATE INDEX students_by_group ON students (course, group_name, student);

    -- A 'move' repeats a stop for a new group. An 'erasure' has digests of course and group.
    ALTER TABLE decisions ADD COLUMN kind TEXT NOT NULL DEFAULT 'decision';
    ALTER TABLE decisions ADD COLUMN former_group TEXT;
    DROP INDEX decisions_by_student;
    CREATE INDEX decisions_by_student ON decisions (student);
    CREATE INDEX erasure_notices ON decisions (position) WHERE kind = 'erasure';

    CREATE TABLE bundles (
        course TEXT NOT NULL, file TEXT NOT NULL, content BLOB NOT NULL);
    CREATE TABLE parameters (position INTEGER PRIMARY KEY, record BLOB NOT NULL);
    CREATE TABLE dead_letters (
        position INTEGER PRIMARY KEY, student BLOB, kept_until REAL NOT NULL,
        kind TEXT NOT NULL, cause TEXT NOT NULL, record BLOB NOT NULL);
    CREATE INDEX dead_letters_by_expiry ON dead_letters (kept_until);
    CREATE TABLE spent_tokens (token TEXT PRIMARY KEY, kept_until REAL NOT NULL)
"""

_FORMAT_3 = """
    CREATE TABLE revocations (
        position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL,
        at REAL NOT NULL, until REAL);
    INSERT INTO revocations SELECT NULL, token, token, kept_until, kept_until FROM spent_tokens;
    DROP TABLE spent_tokens;

    CREATE INDEX dead_letters_by_student ON dead_letters (student);

    -- `Erasure.checksums`, as JSON.
    ALTER TABLE marks ADD COLUMN checksums BLOB NOT NULL DEFAULT '[]';

    -- A snapshot's rows start afresh. `answered` has the `answer_key`s of each student.
    CREATE TABLE course_changes (
        position INTEGER PRIMARY KEY, starts_afresh INTEGER NOT NULL, record BLOB NOT NULL);
    CREATE TABLE answered (student BLOB, item INTEGER, PRIMARY KEY (student, item)) WITHOUT ROWID;
    CREATE TABLE unskilled (student BLOB PRIMARY KEY, answers INTEGER NOT NULL) WITHOUT ROWID
"""


def _to_format_1(db: Connection) -> None:
    # What cursors start with; the description of the active models; the number of rebuilds.
    _run(db, _FORMAT_1, {"identity": token_hex(4), "engine": None, "switches": 0})


def _to_format_2(db: Connection) -> None:
    # Whether the models learn; the course's items; whether the files may hold erased rows.
    _run(db, _FORMAT_2, {"learns": None, "items": {}, "unscrubbed": False})
    now = time.time()
    erasures = db.execute("SELECT erased_at, student FROM marks").fetchall()
    for erased_at, student in erasures:
        reach = plausible_reach(erased_at, now)
        db.execute("UPDATE marks SET erased_at = ? WHERE student = ?", [reach, student])
    for (record,) in db.execute("SELECT record FROM journal GROUP BY student").fetchall():
        db.execute("INSERT OR IGNORE INTO courses VALUES (?)", [read_canonical(record).course])


def _to_format_3(db: Connection) -> None:
    # Where each earlier `identity` ended; the position up to which decisions are pruned.
    _run(db, _FORMAT_3, {"epochs": {}, "pruned": 0})
    for student, record in db.execute("SELECT student, record FROM journal WHERE kind = 'event'"):
        if b'"skills":' not in record and (key := answer_key(read_canonical(record))) is not None:
            db.execute("INSERT OR IGNORE INTO answered VALUES (?, ?)", [student, key])
    ((stored,),) = db.execute("SELECT json FROM facts WHERE name = 'items'")
    db.execute("DELETE FROM facts WHERE name = 'items'")
    rows = json.loads(stored).items()
    if items := {name: CourseItem(tuple(skills), *priors) for name, (skills, *priors) in rows}:
        (change,) = Contents.listing(items).snapshot()
        db.execute("INSERT INTO course_changes VALUES (NULL, 0, ?)", [msgpack.encode(change)])
    # The models have changed. A folder without its own is rebuilt when it is next served.
    db.execute("UPDATE facts SET json = 'null' WHERE name = 'learns'")


MIGRATIONS = (_to_format_1, _to_format_2, _to_format_3)
DATA_FORMAT = len(MIGRATIONS)


def _run(db: Connection, script: str, facts: dict[str, object]) -> None:
    # `executescript` would commit first.
    for statement in script.split(";"):
        db.execute(statement)
    for name, value in facts.items():
        db.execute("INSERT INTO facts VALUES (?, ?)", [name, json.dumps(value)])
