"""What a data folder keeps only for a while: dead letters, and tokens that were used up."""

import time
from collections.abc import Iterable
from sqlite3 import Connection

from learnstream.hosts.host import REJECTED_AT, Rejected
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


def spend(db: Connection, token_id: str, until: float) -> bool:
    added = db.execute("INSERT OR IGNORE INTO spent_tokens VALUES (?, ?)", [token_id, until])
    return added.rowcount == 1


def spent(db: Connection, token_id: str) -> bool:
    return bool(one_value(db, "SELECT 1 FROM spent_tokens WHERE token = ?", token_id))


def expire(db: Connection) -> None:
    for table in ("dead_letters", "spent_tokens"):
        db.execute(f"DELETE FROM {table} WHERE kept_until < ?", [time.time()])
