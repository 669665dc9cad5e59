"""All that is kept about one student. Its size does not grow with the number of events."""

from hashlib import blake2b
from typing import Any

import msgspec

from learnstream.engine.timeline import Clock, Timeline
from learnstream.models.posttest.paper import Marked
from learnstream.schemas.errors import OperationError
from learnstream.schemas.outputs import Reason

STATE_FORMAT = 1


class _Packed(msgspec.Struct, array_like=True, gc=False):
    """Stored by position: a new field goes last and has a default, or the format changes.

    Only a step changes one, and only its own copy.
    """


class LastDecision(_Packed):
    """The latest decision on a skill, kept so that it can be published again exactly."""

    reason: Reason | None
    event_id: str
    seq: int
    attempts: int
    p_correct: float
    p_mastery: float | None
    group: str | None
    forecast: float | None = None
    at: float | None = None
    """Unix time, like every `_at` field below except `answered_at`; None where unknown."""
    review_at: float | None = None
    retry_at: float | None = None


class Tally(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A summary of one skill's own first attempts and resumes, whatever their order."""

    right: int = 0
    wrong: int = 0
    resumes: int = 0
    checksum: int | None = 0
    """Of their ids and grades; None matches any."""

    def after(self, event_id: str, correct: bool | None) -> "Tally":
        """With one more answer, or for None a resume."""
        # Not a CRC, which is linear: two opposite regrades would cancel.
        digest = blake2b(event_id.encode() + (b"1" if correct else b"0"), digest_size=4).digest()
        return Tally(
            self.right + (correct is True),
            self.wrong + (correct is False),
            self.resumes + (correct is None),
            (self.checksum or 0) ^ int.from_bytes(digest),
        )


NO_TALLY = Tally()


class SkillState(_Packed):
    """One student's record on one skill. `answered_at` is on the student's `Clock`."""

    knowledge: bytes
    answered_at: float | None = None
    attempts: int = 0
    history: int = 0
    """The latest first attempts as bits, newest lowest."""
    contrary: int = 0
    decision: LastDecision | None = None
    online: bytes = b""
    items: bytes = b""
    """The packed `item_key` of each of the latest first attempts, in the order of `history`."""
    practised_at: float | None = None
    review_at: float | None = None
    p_correct: float | None = None
    """As published after the latest first attempt."""

    # The rest, with `contrary`, `decision` and `review_at`, is the skill's life: see `life.py`.
    retry_at: float | None = None
    mastered_at: float | None = None
    """When it was first mastered."""
    earned: bool = False
    """Whether it has ever been mastered, or stopped by a policy that never says `mastered`."""
    lapsed: bool = False
    doing_well: bool = False
    """Whether a stop without mastery came at a high forecast or on a good record."""
    run_from: int = 0
    """How many of `attempts` came before the present run."""
    wrong_at: float | None = None
    """The timestamp of the latest wrong answer."""
    failed_reviews: int = 0
    """How many reviews in a row have begun with a wrong answer."""
    setbacks: int = 0
    """How many runs in a row have been set aside."""
    set_aside_at: float | None = None
    """When the first of those was."""
    tally: Tally = NO_TALLY
    """What the life rests on. Releases before 0.3.0 kept none."""

    @property
    def is_practised(self) -> bool:
        """False for a skill that is kept only for the decision that lifted its stop."""
        return bool(self.knowledge or self.online)

    @property
    def reason(self) -> Reason | None:
        return self.decision.reason if self.decision else None

    @property
    def decided_at(self) -> float | None:
        return self.decision.at if self.decision else None


class Sat(_Packed):
    """A student's result on one test."""

    event_id: str
    marked: Marked | None = None
    """What it teaches, if it came late: a derivation may be worked out ahead of its commit."""


class StudentState(_Packed):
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
    online: bytes = b""
    pull: bytes = b""
    unused: bytes = b""
    """Keeps the place of the latest items, which 0.2.0 stored."""
    active_at: float | None = None
    practised_at: float | None = None
    history: int = 0
    """The latest first attempts on any skill as bits, newest lowest."""
    attempts: int = 0
    """How many there have been."""
    peak: float | None = None
    """The highest expected post-test score of late."""
    unread_skills: int = 0
    """How many skills a host has left out of `skills`, as the events at hand name none of them."""
    early_answers: int = 0
    """How many answers came before their skills were due, in the sitting of `early_at`."""
    early_at: float | None = None
    enrolled: bool = False
    """Whether an enrolment gave the group, which no other event then changes."""
    unskilled: int = 0
    """How many answers count for no skill."""
    results: dict[str, Sat] = {}
    """By test."""

    def check_model(self, model: str) -> None:
        """A hidden state means nothing to other weights."""
        if self.model != model and self.seq:
            raise OperationError(
                f"a stored state was made by bundle {self.model}, not {model}; "
                "serve that bundle, or switch with `learnstream rebuild`"
            )


_VERSION = bytes([STATE_FORMAT])
_ENCODER = msgspec.msgpack.Encoder()
_DECODER = msgspec.msgpack.Decoder(StudentState)


def dump_state(state: StudentState) -> bytes:
    """One byte of format version, then MessagePack."""
    return _VERSION + _ENCODER.encode(state)


def load_state(
    stored: bytes | memoryview, decoder: msgspec.msgpack.Decoder[Any] = _DECODER
) -> StudentState:
    """The inverse of `dump_state`. The decoder of a subclass may leave some fields undecoded."""
    if stored[:1] != _VERSION:
        raise OperationError(
            f"a stored state is not in format {STATE_FORMAT}; "
            "run the learnstream that wrote it, or `learnstream rebuild` with the active options"
        )
    try:
        state: StudentState = decoder.decode(memoryview(stored)[1:])
    except msgspec.DecodeError as error:
        raise OperationError(
            f"a stored state is damaged ({error}); "
            "run `learnstream rebuild` with the active options"
        ) from None
    return state


def is_unsettled(state: StudentState) -> bool:
    """Whether the student has late events or corrections that only a derivation will show."""
    return state.timeline is not None and state.timeline.unsettled > 0
