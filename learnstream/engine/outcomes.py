"""What a step gives back."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import msgspec
from pydantic import TypeAdapter

from learnstream.engine.state import StudentState
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.output_structs import PredictionRecord
from learnstream.schemas.outputs import Decision, Prediction

_validate: Callable[..., Prediction] = TypeAdapter(Prediction).validator.validate_python


class Applied(msgspec.Struct, gc=False):
    """The outputs of an event that changed its student's state."""

    record: PredictionRecord
    decisions: tuple[Decision, ...] = ()
    counted: bool = False
    """Whether the models took it in as a first attempt. A late answer is not, until derived."""

    @property
    def prediction(self) -> Prediction:
        """The record as subscribers get it. Built at each use: a hot path reads `record`."""
        return _validate(self.record, from_attributes=True)


class Refused(NamedTuple):
    """An event that changed nothing. `kind` is safe in a metric; `cause` may name the course."""

    kind: Literal["unknown_course", "too_many_skills", "merged", "outdated", "conflict", "trimmed"]
    cause: str


AFTER_ACCEPTING = ("too_many_skills", "merged", "outdated")
"""The kinds of refusal that a student's state decides, once the event has used up its id."""
CONFLICT = Refused("conflict", "the student already has an event with this id and other content")


def repeat_outcome(earlier: bytes, content: bytes) -> Refused | None:
    """What becomes of an event whose id its student has used: None if it is the same event."""
    return None if earlier == content else CONFLICT


class Step(NamedTuple):
    """The states that changed, and one outcome for each event, in the events' order."""

    states: dict[StudentKey, StudentState]
    outcomes: list[Applied | Refused]
    evidence: list[bytes]
    """Pieces for `Learner.fold`, which name no student."""
