"""Applying events: the journal, the states and the decisions change in one transaction."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from sqlite3 import Connection

from learnstream.engine.engine import Engine
from learnstream.engine.once import step_once
from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.records import PredictionRecord
from learnstream.engine.state import StudentState, dump_state, load_state
from learnstream.runtime.erasure import admits
from learnstream.runtime.host import Outcome
from learnstream.runtime.metrics import ModelMetrics
from learnstream.runtime.sqlite.database import read_fact, transaction
from learnstream.runtime.trail import extend_trail
from learnstream.schemas.events import Event, dump_event
from learnstream.schemas.identity import StudentKey, content_digest, event_digest, student_digest
from learnstream.schemas.outputs import Decision, dump_output

_Name = tuple[bytes, bytes]


def apply_events(
    db: Connection, engine: Engine, metrics: ModelMetrics, events: Sequence[Event]
) -> list[Outcome]:
    """Each event's outcome. All of them are on the disk when this returns, or none is."""
    with transaction(db):
        arrived_at = time.time()
        admitted = [_admitted(db, event, arrived_at) for event in events]
        kept = [event for event, admit in zip(events, admitted, strict=True) if admit]
        marks = [(_name(event), content_digest(event)) for event in kept]
        states, trails = load_students(db, kept)
        step = step_once(engine, states, kept, marks, {name: _seen(db, name) for name, _ in marks})
        for event, (name, content) in zip(kept, marks, strict=True):
            if step.seen.pop(name, None):
                db.execute(
                    "INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?)",
                    [*name, content, arrived_at, dump_event(event)],
                )
        applied = [outcome for outcome in step.outcomes if isinstance(outcome, Applied)]
        save_students(db, step.states, trails, applied)
        announce(db, [decision for outcome in applied for decision in outcome.decisions])
    metrics.observe(engine, kept, step.outcomes)
    outcomes = map(_as_published, step.outcomes)
    return [next(outcomes) if admit else "erased" for admit in admitted]


def load_students(
    db: Connection, events: Iterable[Event]
) -> tuple[dict[StudentKey, StudentState], dict[StudentKey, bytes]]:
    """The state and the trail of each student that the events name."""
    states, trails = {}, {}
    for key in {(event.course, event.student_id) for event in events}:
        digest = student_digest(*key)
        row = db.execute("SELECT state, trail FROM students WHERE student = ?", [digest]).fetchone()
        states[key] = load_state(row[0]) if row else _new_student(db, digest)
        trails[key] = row[1] if row else b""
    return states, trails


def save_students(
    db: Connection,
    states: Mapping[StudentKey, StudentState],
    trails: Mapping[StudentKey, bytes],
    applied: Iterable[Applied],
) -> None:
    """Store new states, and extend their trails with the predictions that led to them."""
    predictions: defaultdict[StudentKey, list[PredictionRecord]] = defaultdict(list)
    for record in (outcome.record for outcome in applied):
        predictions[record.course, record.student_id].append(record)
    for key, state in states.items():
        trail = extend_trail(trails[key], state.generation, predictions[key])
        db.execute(
            "REPLACE INTO students VALUES (?, ?, ?, ?, ?, ?)",
            [student_digest(*key), key[0], state.group, key[1], dump_state(state), trail],
        )


def announce(db: Connection, decisions: Iterable[Decision]) -> None:
    """Add to the log that decision streams read."""
    for decision in decisions:
        digest = student_digest(decision.course, decision.student_id)
        db.execute(
            "INSERT INTO decisions VALUES (NULL, ?, ?, ?)",
            [digest, decision.skill, dump_output(decision)],
        )


def _as_published(outcome: Applied | Refused | None) -> Outcome:
    return [outcome.prediction, *outcome.decisions] if isinstance(outcome, Applied) else outcome


def _name(event: Event) -> _Name:
    return student_digest(event.course, event.student_id), event_digest(event.event_id)


def _seen(db: Connection, name: _Name) -> bytes | None:
    row = db.execute("SELECT content FROM journal WHERE student = ? AND event = ?", name).fetchone()
    return row[0] if row else None


def _admitted(db: Connection, event: Event, arrived_at: float) -> bool:
    digest = student_digest(event.course, event.student_id)
    row = db.execute("SELECT erased_at FROM erasures WHERE student = ?", [digest]).fetchone()
    return row is None or admits(event, row[0], arrived_at)


def _new_student(db: Connection, digest: bytes) -> StudentState:
    row = db.execute("SELECT times FROM erasures WHERE student = ?", [digest]).fetchone()
    return StudentState(generation=1 + read_fact(db, "switches") + (row[0] if row else 0))
