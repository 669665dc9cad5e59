"""What a step gives back."""

from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec.structs import asdict
from pydantic import BaseModel

from learnstream.engine.records import PredictionRecord
from learnstream.engine.state import StudentState
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import (
    Decision,
    PostTestForecast,
    Prediction,
    ResponseForecast,
    SkillStatus,
)

_Model = TypeVar("_Model", bound=BaseModel)
_set = object.__setattr__


class Applied(msgspec.Struct, gc=False):
    """The outputs of an event that changed its student's state."""

    record: PredictionRecord
    decisions: tuple[Decision, ...] = ()
    counted: bool = False
    """Whether the models took it in as a first attempt. A late answer is not, until derived."""

    @property
    def prediction(self) -> Prediction:
        """The record as subscribers get it. Built at each use: a hot path reads `record`."""
        record = self.record
        fields = {"type": record.type, **asdict(record)}
        if record.response:
            fields["response"] = _unchecked(ResponseForecast, asdict(record.response))
        if record.skills:
            fields["skills"] = skills = {}
            for name, skill in record.skills.items():
                skills[name] = _unchecked(SkillStatus, asdict(skill))
        if record.posttest:
            fields["posttest"] = _unchecked(PostTestForecast, asdict(record.posttest))
        return _unchecked(Prediction, fields)


def _unchecked(model: type[_Model], fields: dict[str, Any]) -> _Model:
    """What `model_construct` gives for a value of every field, at a fraction of its cost."""
    made = object.__new__(model)
    _set(made, "__dict__", fields)
    _set(made, "__pydantic_fields_set__", set(fields))
    _set(made, "__pydantic_extra__", None)
    _set(made, "__pydantic_private__", None)
    return made


class Refused(NamedTuple):
    """An event that changed nothing. `kind` is safe in a metric; `cause` may name the course."""

    kind: Literal["unknown_course", "too_many_skills", "conflict"]
    cause: str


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
