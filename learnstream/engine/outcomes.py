"""What a step gives back."""

from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec.structs import asdict
from pydantic import BaseModel

from learnstream.engine.state import StudentState
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.output_structs import PredictionRecord
from learnstream.schemas.outputs import (
    Decision,
    PostTestForecast,
    Prediction,
    ResponseForecast,
    SkillStatus,
)

_Model = TypeVar("_Model", bound=BaseModel)
_FIELD_NAMES: dict[type[BaseModel], set[str]] = {
    model: set(model.model_fields)
    for model in (Prediction, ResponseForecast, SkillStatus, PostTestForecast)
}
_new = object.__new__
_set_fields, _set_given, _set_extra, _set_private = (
    vars(BaseModel)[name].__set__
    for name in (
        "__dict__",
        "__pydantic_fields_set__",
        "__pydantic_extra__",
        "__pydantic_private__",
    )
)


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
        if forecast := record.posttest:
            fields["posttest"] = _unchecked(PostTestForecast, asdict(forecast))
        return _unchecked(Prediction, fields)


def _unchecked(model: type[_Model], fields: dict[str, Any]) -> _Model:
    """What `model_construct` gives for a value of every field, at a fraction of its cost."""
    made = _new(model)
    _set_fields(made, fields)
    _set_given(made, _FIELD_NAMES[model].copy())
    _set_extra(made, None)
    _set_private(made, None)
    return made


class Refused(NamedTuple):
    """An event that changed nothing. `kind` is safe in a metric; `cause` may name the course."""

    kind: Literal["unknown_course", "too_many_skills", "conflict", "trimmed"]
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
