"""`rebuild --dry-run`: what a switch to other models would change on a host."""

from typing import NamedTuple

import numpy as np

from learnstream.engine.dating import Dating
from learnstream.engine.engine import Engine
from learnstream.engine.history import corrected_log
from learnstream.engine.state import StudentState
from learnstream.hosts.host import Audience, Host
from learnstream.hosts.memory import MemoryHost
from learnstream.journal.courses import tagged_history
from learnstream.journal.lives import inherit, lives_of
from learnstream.journal.migrations import changed_by
from learnstream.journal.rebuild import check_courses_kept
from learnstream.schemas.outputs import Reason
from learnstream.training.metrics import AreaUnderCurve

_SUREST = 1e-6


class Scores(NamedTuple):
    """How well one side predicted. The AUC is NaN if all the answers are right, or all wrong."""

    auc: float
    log_loss: float
    brier: float


class StopChange(NamedTuple):
    """A student's skill whose stop would change. None is no stop."""

    course: str
    student_id: str
    skill: str
    live: Reason | None
    new: Reason | None


class Comparison(NamedTuple):
    """`scores` are of the same first attempts: the new models', and the live ones' if known."""

    answers: int
    scores: dict[str, Scores]
    students: int
    changes: list[StopChange]
    playing: int
    """Students who sent events meanwhile, and so are left out of `changes`."""


async def compare(host: Host, engine: Engine, drop_courses: bool) -> Comparison:
    """Replay the host's corrected journal under the engine, in memory. Nothing is written."""
    courses = sorted({course for course, _ in await host.groups()})
    if not drop_courses:
        check_courses_kept(courses, engine)
    arrivals = [arrival async for part in host.journal() for arrival in part]
    arrivals.sort(key=lambda arrival: arrival.at or 0.0)  # A cluster gives a partition at a time.
    contents = await host.read_courses()
    contents = contents.after(host.flags.changes(contents))
    log = list(corrected_log(list(map(Dating(), tagged_history(contents, arrivals)))))
    replay = MemoryHost(engine, contents)
    new = replay.chances(log)

    students, playing, changes = 0, 0, []
    changed = changed_by(engine, await host.active())
    for course in filter(engine.serves, courses):
        is_foreign = changed.includes(course)
        for student in sorted(await host.read(Audience(course))):
            key, before = (course, student.student_id), student.state
            after = replay.states.get(key, StudentState())
            students += 1
            if before.seq > after.seq:
                playing += 1
                continue
            after = inherit(engine, key, after, lives_of(before), replay.learnt, is_foreign)
            for skill in sorted(before.skills | after.skills):
                was, becomes = _reason(before, skill), _reason(after, skill)
                changes += [StopChange(*key, skill, was, becomes)] * (was != becomes)

    live = await host.live_chances(log)
    right = {
        (event.course, event.student_id, event.event_id): event.correct
        for event in log
        if event.type == "response" and event.attempt == 1
    }
    names = [name for name in right if name in new and (name in live or not live)]
    sides = {"live": live, "new": new} if live else {"new": new}
    scores = {
        side: _scores([chances[name] for name in names], [right[name] for name in names])
        for side, chances in sides.items()
        if names
    }
    return Comparison(len(names), scores, students, changes, playing)


def _reason(state: StudentState, skill: str) -> Reason | None:
    return state.skills[skill].reason if skill in state.skills else None


def _scores(predicted: list[float], correct: list[bool]) -> Scores:
    chances, right = np.array(predicted), np.array(correct)
    of_outcome = np.clip(np.where(right, chances, 1 - chances), _SUREST, 1)
    auc = AreaUnderCurve(chances, right)(np.ones(len(right)))
    return Scores(auc, float(-np.log(of_outcome).mean()), float(((1 - of_outcome) ** 2).mean()))
