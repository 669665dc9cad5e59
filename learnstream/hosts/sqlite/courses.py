"""The folder's courses, as the changes that made them, and whose answers a change reaches."""

from collections.abc import Callable, Sequence
from sqlite3 import Connection

import msgspec

from learnstream.hosts.sqlite import journal
from learnstream.hosts.sqlite.database import transaction
from learnstream.journal.courses import retagged_keys
from learnstream.tutoring.contents import NO_CONTENTS, Change, Contents

_CHANGES_BETWEEN_SNAPSHOTS = 200
_CHANGE = msgspec.msgpack.Decoder(Change)


class CourseLog:
    """Reads the courses, and remembers how far it has read. Threads may share one."""

    def __init__(self) -> None:
        self._known = 0, NO_CONTENTS

    def read(self, db: Connection) -> Contents:
        """The courses now. While they are unchanged, it is the same object."""
        position, contents = self._known
        query = "SELECT position, starts_afresh, record FROM course_changes WHERE position > ?"
        if rows := db.execute(query + " ORDER BY position", [position]).fetchall():
            base = NO_CONTENTS if rows[0][1] else contents
            contents = base.after(_CHANGE.decode(record) for *_, record in rows)
            self._known = rows[-1][0], contents
        return contents

    def change(self, db: Connection, plan: Callable[[Contents], Sequence[Change]]) -> None:
        """Make the plan's changes. Writers wait for the planning only if it was overtaken."""
        if not (changes := plan(seen := self.read(db))):
            return
        with transaction(db):
            if (old := self.read(db)) is not seen:
                changes = plan(old)
            new = old.after(changes)
            ((count, last),) = db.execute("SELECT count(*), max(position) FROM course_changes")
            if starts_afresh := count > _CHANGES_BETWEEN_SNAPSHOTS + len(new.courses):
                db.execute("DELETE FROM course_changes")
                changes = new.snapshot()
            numbered = enumerate(map(msgspec.msgpack.encode, changes), (last or 0) + 1)
            rows = [(position, starts_afresh, record) for position, record in numbered]
            db.executemany("INSERT INTO course_changes VALUES (?, ?, ?)", rows)
            db.executemany("INSERT OR IGNORE INTO unsettled VALUES (?)", zip(reached(db, old, new)))
        if rows:  # Posts would wait while a large change was read back.
            self._known = rows[-1][0], new


def reached(db: Connection, old: Contents, new: Contents) -> list[bytes]:
    """The students with an answer that counts for other skills under `new`."""
    keys = msgspec.json.encode(retagged_keys(old, new, journal.courses(db))).decode()
    query = "SELECT DISTINCT student FROM answered WHERE item IN (SELECT value FROM json_each(?))"
    return [student for (student,) in db.execute(query, [keys])]
