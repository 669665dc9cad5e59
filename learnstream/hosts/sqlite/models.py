"""The folder's models: the bundles that it serves, and what has been learnt.

With this copy a running server follows a rebuild, and `amend` needs no `--model`.
"""

from collections import defaultdict
from collections.abc import Iterable, Set
from pathlib import Path
from sqlite3 import Connection

import msgspec

from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learner, Learnt
from learnstream.hosts.sqlite.database import read_fact, transaction, write_fact
from learnstream.models.bundle_files import bundle_contents, bundle_from
from learnstream.models.online.parameters import ChangedTerms, Record
from learnstream.schemas.errors import OperationError

_RECORDS_BETWEEN_SNAPSHOTS = 1000


def save_engine(db: Connection, engine: Engine) -> None:
    write_fact(db, "engine", engine.describe())
    write_fact(db, "learns", engine.learns)
    db.execute("DELETE FROM bundles")
    for name, course in engine.courses.items():
        files = [(name, *file) for file in bundle_contents(course.bundle).items()]
        db.executemany("INSERT INTO bundles VALUES (?, ?, ?)", files)


def has_engine(db: Connection) -> bool:
    """False for a folder that only an earlier release has served."""
    return read_fact(db, "learns") is not None


def load_engine(db: Connection, folder: Path, learn: bool | None = None) -> Engine:
    """The folder's engine. By default it learns if the folder last did."""
    if not has_engine(db):
        raise OperationError(
            f"{folder} was last served by an earlier release; start `learnstream serve` on it once"
        )
    description, bundles = read_fact(db, "engine"), []
    for name in description["bundles"]:
        files = db.execute("SELECT file, content FROM bundles WHERE course = ?", [name])
        bundles.append(bundle_from(dict(files), str(folder)))
    learns = read_fact(db, "learns") if learn is None else learn
    return Engine.from_description(description, bundles, learn=learns)


def load_learnt(db: Connection, engine: Engine) -> Learnt:
    learnt = Learnt(engine)
    for record in parameter_records(db):
        learnt.apply(record)
    return learnt


def parameter_records(db: Connection) -> list[bytes]:
    return [record for (record,) in db.execute("SELECT record FROM parameters ORDER BY position")]


def add_parameters(db: Connection, records: Iterable[bytes]) -> None:
    with transaction(db):
        db.executemany("INSERT INTO parameters VALUES (NULL, ?)", zip(records))


def save_changes(db: Connection, learner: Learner) -> None:
    """Append what the learner has changed. Now and then a snapshot replaces the records so far."""
    for record in learner.records():
        position = db.execute("INSERT INTO parameters VALUES (NULL, ?)", [record]).lastrowid or 0
        if position > _RECORDS_BETWEEN_SNAPSHOTS:
            save_snapshot(db, learner.learnt)
            return


def save_snapshot(db: Connection, learnt: Learnt) -> None:
    db.execute("DELETE FROM parameters")
    # The snapshot's positions end at zero, so that later ones count the records since.
    records = learnt.snapshot()
    db.executemany("INSERT INTO parameters VALUES (?, ?)", enumerate(records, 1 - len(records)))


def forget_names(db: Connection, names: Set[tuple[str, str]]) -> None:
    """Take items and skills, each given with its course, out of the stored parameters."""
    by_course = defaultdict[str, set[str]](set)
    for course, name in names:
        by_course[course].add(name)
    for position, stored in db.execute("SELECT position, record FROM parameters").fetchall():
        record = msgspec.msgpack.decode(stored, type=Record)
        gone = by_course[record.course]
        record.items, record.skills = _without(gone, record.items), _without(gone, record.skills)
        kept = msgspec.msgpack.encode(record)
        db.execute("UPDATE parameters SET record = ? WHERE position = ?", [kept, position])


def _without(gone: Set[str], terms: ChangedTerms | None) -> ChangedTerms | None:
    if terms is None:
        return None
    size = len(terms.values) // max(len(terms.names), 1)
    kept = [at for at, name in enumerate(terms.names) if name not in gone]
    return ChangedTerms(
        [terms.names[at] for at in kept],
        b"".join(terms.values[at * size : (at + 1) * size] for at in kept),
        [name for name in terms.dropped if name not in gone],
    )
