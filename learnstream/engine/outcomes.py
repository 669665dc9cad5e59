"""What a step gives back."""

from typing import Literal, NamedTuple

from learnstream.engine.state import StudentState
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Decision, Prediction


class Applied(NamedTuple):
    """The outputs of an event that changed its student's state."""

    prediction: Prediction
    decisions: tuple[Decision, ...]


class Refused(NamedTuple):
    """An event that changed nothing. `kind` is safe in a metric; `cause` may name the course."""

    kind: Literal["unknown_course", "too_many_skills", "conflict"]
    cause: str


CONFLICT = Refused("conflict", "the student already has an event with this id and other content")


class Step(NamedTuple):
    """The states that changed, and one outcome for each event, in the events' order."""

    states: dict[StudentKey, StudentState]
    outcomes: list[Applied | Refused]
