"""The rules of a rebuild: when models may be switched, what they learn, and what is announced."""

import logging
from collections.abc import Callable, Iterable, Sequence

import msgspec

from learnstream.engine.description import Description
from learnstream.engine.engine import Engine
from learnstream.engine.history import corrected_steps
from learnstream.engine.learning import Learner, Learnt
from learnstream.engine.state import StudentState
from learnstream.engine.view import as_decision
from learnstream.journal.lives import lifts
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Decision, Reason
from learnstream.schemas.workload import in_batches, work_of

_log = logging.getLogger(__name__)


def describe(engine: Engine) -> Description:
    """The engine's description as it reads back from storage, so that the two compare equal."""
    return msgspec.json.decode(msgspec.json.encode(engine.describe()), type=Description)


def check_active(active: Description, engine: Engine) -> None:
    """Raise unless the engine that was made from this description gives the same outputs."""
    if differences := "; ".join(engine.differences(active)):
        raise OperationError(
            f"another version of learnstream made the active models: {differences}. "
            "Run that version, or `learnstream rebuild` with this one"
        )


def warn_if_unused(given: Engine, active: Description) -> None:
    """Say so if options were given at a start, and the journal has others."""
    if given.describe() != Engine().describe() and (differences := given.differences(active)):
        _log.warning(
            "Warning: the active models and policies serve, not those given: %s. "
            "Only `learnstream rebuild` changes them",
            "; ".join(differences),
        )


def check_courses_kept(courses: Iterable[str], engine: Engine) -> None:
    """Raise if a switch to this engine would leave the students of a course without a model."""
    if dropped := sorted({course for course in courses if not engine.serves(course)}):
        raise InputError(
            f"no --model serves course {', '.join(map(repr, dropped[:10]))}, which has students; "
            "give a bundle for each course, or --drop-courses to stop serving these"
        )


def learn_from(
    engine: Engine,
    learner: Learner,
    log: Sequence[EventStruct],
    on_progress: Callable[[], object] = lambda: None,
) -> None:
    """Learn from students' whole histories as they count, so that a regraded key is put right."""
    states: dict[StudentKey, StudentState] = {}
    log = [*map(learner.contents.tagged, log)]
    for batch in in_batches(corrected_steps(log), work_of):
        states |= engine.step(states, batch, learner, contents=learner.contents).states
        on_progress()


class Said(msgspec.Struct, frozen=True, gc=False):
    """The part of a published `Decision` that is compared, to decode from its JSON."""

    generation: int
    seq: int
    event_id: str
    reason: Reason | None


def correction(
    engine: Engine,
    key: StudentKey,
    state: StudentState,
    skill: str,
    published: Said | Decision | None,
    learnt: Learnt,
) -> Decision | None:
    """The decision to announce on a skill; None if `published` still holds."""
    last = state.skills[skill].decision if skill in state.skills else None
    if published is None:
        last = last if last and last.reason else None
    elif last is None:
        if published.reason:
            last = lifts(engine, key, state, {skill: published.event_id}, learnt)[skill]
    else:
        superseded = published.generation == state.generation and published.seq < last.seq
        last = last if superseded or published.reason != last.reason else None
    if last is None:
        return None
    if published is None or published.generation < state.generation:
        # This is news, and it is for the student's present teacher.
        last = msgspec.structs.replace(last, group=state.group)
    return as_decision(engine.course(key[0]), key, state.generation, skill, last)
