"""What to tell tutors when the last decision that they saw may not be the true one."""

from typing import Protocol

import msgspec

from learnstream.engine.engine import Engine
from learnstream.engine.state import LastDecision, StudentState
from learnstream.engine.views import as_decision
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Decision, Reason


class Published(Protocol):
    """The part of a published `Decision` that is compared."""

    @property
    def generation(self) -> int: ...
    @property
    def seq(self) -> int: ...
    @property
    def event_id(self) -> str: ...
    @property
    def reason(self) -> Reason | None: ...


def correction(
    engine: Engine, key: StudentKey, state: StudentState, skill: str, published: Published | None
) -> Decision | None:
    """The decision to announce on one of the state's skills; None if `published` still holds."""
    last = state.skills[skill].decision
    if published is None:
        last = last if last and last.reason else None
    elif last is None:
        last = _withdrawal(engine, key, state, skill, published) if published.reason else None
    else:
        superseded = published.generation == state.generation and published.seq < last.seq
        last = last if superseded or published.reason != last.reason else None
    if last is None:
        return None
    if published is None or published.generation < state.generation:
        # This is news, and it is for the student's present teacher.
        last = msgspec.structs.replace(last, group=state.group)
    return as_decision(engine.course(key[0]), key, state.generation, skill, last)


def _withdrawal(
    engine: Engine, key: StudentKey, state: StudentState, skill: str, published: Published
) -> LastDecision:
    """Lifts a stop that this model never made. It names the event that the stop named."""
    now = engine.predict(key, state, [(None, (skill,))])[0].skills[skill]
    return LastDecision(
        None, published.event_id, state.seq, now.attempts, now.p_correct, now.p_mastery, state.group
    )
