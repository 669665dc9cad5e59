"""What listeners are told: decisions, the corrections to them, and erasures."""

from typing import Literal, NamedTuple, Protocol

import msgspec

from learnstream.engine.engine import Engine
from learnstream.engine.history import lifts
from learnstream.engine.learning import Learnt
from learnstream.engine.state import StudentState
from learnstream.engine.view import as_decision
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Decision, Reason


class Announcement(NamedTuple):
    """An event of a decision stream as JSON, and the cursor from which the stream goes on after it.

    A reset has no record. It says that the current decisions follow, in place of all earlier ones.
    """

    cursor: str
    record: bytes
    kind: Literal["decision", "erasure", "reset"] = "decision"


RESET = Announcement("unfinished", b"", "reset")
"""No host knows its cursor, so a listener that is cut off after it starts again."""


def erasure_notice(cursor: str, course: str, key: bytes, student_id: str | None) -> Announcement:
    """No id is stored for an erased student, so it is known only if this process remembers it."""
    notice = {"type": "erasure", "course": course, "student_id": student_id}
    return Announcement(
        cursor, msgspec.json.encode(notice | {"student_key": key.decode()}), "erasure"
    )


def addressed_to(group: str | None, record: bytes) -> bytes:
    """A decision as JSON, with the group that its student is in now."""
    if group is None or b'"group":%b,' % msgspec.json.encode(group) in record:
        return record
    return msgspec.json.encode(msgspec.json.decode(record) | {"group": group})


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


class Said(msgspec.Struct, frozen=True, gc=False):
    """`Published`, to decode from a decision's JSON."""

    generation: int
    seq: int
    event_id: str
    reason: Reason | None


def correction(
    engine: Engine,
    key: StudentKey,
    state: StudentState,
    skill: str,
    published: Published | None,
    learnt: Learnt | None = None,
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
