"""What a data folder keeps only for a while: dead letters, and revocations of tokens."""

import time
from collections.abc import Iterable
from sqlite3 import Connection

from learnstream.hosts.host import REJECTED_AT, Rejected, Revocation
from learnstream.hosts.sqlite.database import one_value
from learnstream.schemas.dead_letters import DeadLetter, Origin
from learnstream.schemas.identity import student_digest

_LETTER_SECONDS = 7 * 24 * 3600  # As on Kafka.
_LETTERS_AT_ONCE = 64


def keep_letters(db: Connection, rejected: Iterable[Rejected]) -> None:
    until = time.time() + _LETTER_SECONDS
    for kind, cause, record, key in rejected:
        row = [key and student_digest(*key), until, kind, cause, record]
        db.execute("INSERT INTO dead_letters VALUES (NULL, ?, ?, ?, ?, ?)", row)


def letters(db: Connection, after: int) -> list[DeadLetter]:
    """The next few letters after an offset."""
    rows = db.execute(
        "SELECT position, kind, cause, record FROM dead_letters WHERE position > ? LIMIT ?",
        [after, _LETTERS_AT_ONCE],
    )
    return [
        DeadLetter(
            kind=kind,
            cause=cause,
            origin=Origin(topic=REJECTED_AT, partition=0, offset=position),
            key=None,
            value=record,
        )
        for position, kind, cause, record in rows
    ]


def revoke(db: Connection, revocations: Iterable[Revocation]) -> None:
    db.executemany("INSERT OR IGNORE INTO revocations VALUES (NULL, ?, ?, ?, ?)", revocations)


def revocations(db: Connection, after: int) -> tuple[list[Revocation], int]:
    """As `Host.revocations`."""
    rows = db.execute("SELECT * FROM revocations WHERE position > ? ORDER BY 1", [after]).fetchall()
    return [Revocation(*row[1:]) for row in rows], rows[-1][0] if rows else after


def drop_revocations(db: Connection, revocations: Iterable[Revocation]) -> None:
    # The last row stays, or a new one would take a position that the gateway has passed.
    last = one_value(db, "SELECT max(position) FROM revocations")
    rows = ((one.id, last) for one in revocations)
    db.executemany("DELETE FROM revocations WHERE id = ? AND position < ?", rows)


def expire(db: Connection) -> None:
    db.execute("DELETE FROM dead_letters WHERE kept_until < ?", [time.time()])
