"""All that is kept about one student. Its size does not grow with the number of events."""

import msgspec

from learnstream.engine.clock import Clock
from learnstream.engine.timeline import Timeline
from learnstream.schemas.errors import OperationError
from learnstream.schemas.outputs import Reason

STATE_FORMAT = 1


class _Packed(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Stored by position: a new field goes last and has a default, or the format changes."""


class LastDecision(_Packed, frozen=True):
    """The latest decision on a skill, kept so that it can be published again exactly."""

    reason: Reason | None
    event_id: str
    seq: int
    attempts: int
    p_correct: float
    p_mastery: float | None
    group: str | None


class SkillState(_Packed, frozen=True):
    """`history` holds the latest answers as bits, newest lowest; `answered_at` is on the clock."""

    knowledge: bytes
    answered_at: float | None = None
    attempts: int = 0
    history: int = 0
    contrary: int = 0
    decision: LastDecision | None = None

    @property
    def reason(self) -> Reason | None:
        return self.decision.reason if self.decision else None


class StudentState(_Packed, frozen=True):
    """`StudentState(generation=n)` is a student with no events yet."""

    generation: int = 1
    seq: int = 0
    model: str = ""
    group: str | None = None
    clock: Clock = Clock()
    answered_at: float | None = None
    knowledge: bytes = b""
    play: bytes = b""
    skills: dict[str, SkillState] = {}
    grouped_at: float | None = None
    """The timestamp of the event that put the student in their group."""
    timeline: Timeline | None = None
    """Kept by `engine.once` and `engine.history`; the batch step leaves it out."""


_VERSION = bytes([STATE_FORMAT])
_ENCODER = msgspec.msgpack.Encoder()
_DECODER = msgspec.msgpack.Decoder(StudentState)


def dump_state(state: StudentState) -> bytes:
    """One byte of format version, then MessagePack."""
    return _VERSION + _ENCODER.encode(state)


def load_state(stored: bytes | memoryview) -> StudentState:
    """The inverse of `dump_state`."""
    if stored[:1] != _VERSION:
        raise OperationError(
            f"a stored state is not in format {STATE_FORMAT}; "
            "run the learnstream that wrote it, or `learnstream rebuild` with the active options"
        )
    try:
        return _DECODER.decode(memoryview(stored)[1:])
    except msgspec.DecodeError as error:
        raise OperationError(
            f"a stored state is damaged ({error}); "
            "run `learnstream rebuild` with the active options"
        ) from None
