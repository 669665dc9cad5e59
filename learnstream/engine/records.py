"""A prediction as the engine builds it: the fields of `schemas.outputs`, at a third of the cost.

One follows every event, so these are not validated, and the garbage collector does not track them.
"""

import msgspec

from learnstream.schemas.outputs import Reason


class ResponseRecord(msgspec.Struct, gc=False):
    item: str | None
    correct: bool
    predicted: float
    known: bool


class SkillRecord(msgspec.Struct, gc=False):
    attempts: int
    p_correct: float
    p_mastery: float | None
    known: bool
    stop: bool
    reason: Reason | None


class PostTestRecord(msgspec.Struct, gc=False, omit_defaults=True):
    expected_score: float
    interval: tuple[float, float] | None = None
    items: dict[str, float] | None = None


class PredictionRecord(
    msgspec.Struct, gc=False, omit_defaults=True, kw_only=True, tag="prediction"
):
    course: str
    student_id: str
    group: str | None = None
    event_id: str
    generation: int
    seq: int
    model: str
    late: bool = False
    response: ResponseRecord | None = None
    skills: dict[str, SkillRecord] | None = None
    posttest: PostTestRecord | None = None


dump_record = msgspec.json.Encoder().encode
"""The same JSON as `dump_output` gives for the prediction."""
