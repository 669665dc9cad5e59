"""What tutors and teachers receive."""

import operator
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field, TypeAdapter
from pydantic_core import to_json

Reason = Literal["mastered", "wheel_spinning", "plateau", "limit"]

_WHERE_IT_APPLIES = Field(exclude_if=operator.not_)
_FORECAST = (
    "The share of the next five answers that should be right: what the default stops rest on."
)
_REVIEW_AT = "When a mastered skill is due for review; null if its answers have no times."
_RETRY_AT = "When to come back after any other stop; null if its answers have no times."


class ResponseForecast(BaseModel):
    """What was predicted for an answer before it was seen."""

    item: str | None
    correct: bool
    predicted: float
    known: bool = Field(
        description="False while the item or a skill is neither trained nor learnt."
    )


class SkillStatus(BaseModel):
    """Where a student stands on one skill."""

    attempts: int = Field(description="First attempts since the start or the last resume.")
    p_correct: float = Field(description="The chance of answering a typical item right, now.")
    p_mastery: float | None = Field(description="BKT's P(mastered); null without BKT.")
    known: bool
    stop: bool
    reason: Reason | None
    forecast: float | None = Field(default=None, description=_FORECAST)
    review_at: AwareDatetime | None = Field(default=None, description=_REVIEW_AT)
    retry_at: AwareDatetime | None = Field(default=None, description=_RETRY_AT)
    mastered_at: AwareDatetime | None = Field(
        default=None, description="When it was first mastered. A lapse and a resume keep this."
    )
    failed_reviews: int = Field(
        default=0, description="Reviews in a row that began with a wrong answer."
    )


class PostTestForecast(BaseModel):
    """How the student would do on the post-test."""

    expected_score: float
    interval: Annotated[tuple[float, float] | None, _WHERE_IT_APPLIES] = Field(
        default=None, description="Holds the real score for 80% of students."
    )
    items: Annotated[dict[str, float] | None, _WHERE_IT_APPLIES] = None
    test: Annotated[str | None, _WHERE_IT_APPLIES] = Field(
        default=None, description="Which of the course's tests; absent from a post-test model's."
    )


class Prediction(BaseModel):
    """Follows every applied event, with the parts that apply to it."""

    type: Literal["prediction"] = "prediction"
    course: str
    student_id: str
    group: Annotated[str | None, _WHERE_IT_APPLIES] = None
    event_id: str
    generation: int
    seq: int
    model: str
    late: Annotated[bool, _WHERE_IT_APPLIES] = False
    response: Annotated[ResponseForecast | None, _WHERE_IT_APPLIES] = None
    skills: Annotated[dict[str, SkillStatus] | None, _WHERE_IT_APPLIES] = None
    posttest: Annotated[PostTestForecast | None, _WHERE_IT_APPLIES] = None


class Decision(BaseModel):
    """Published when a skill's `stop` or `reason` changes."""

    type: Literal["decision"] = "decision"
    course: str
    student_id: str
    group: Annotated[str | None, _WHERE_IT_APPLIES] = None
    skill: str
    event_id: str
    generation: int
    seq: int
    model: str
    stop: bool
    reason: Reason | None
    policy: str
    attempts: int
    p_correct: float
    p_mastery: float | None
    forecast: float | None = Field(default=None, description=_FORECAST)
    review_at: AwareDatetime | None = Field(default=None, description=_REVIEW_AT)
    retry_at: AwareDatetime | None = Field(default=None, description=_RETRY_AT)


class StudentStatus(BaseModel):
    """Everything that is currently believed about a student."""

    course: str
    student_id: str
    group: Annotated[str | None, _WHERE_IT_APPLIES] = None
    generation: int
    seq: int
    model: str
    skills: dict[str, SkillStatus]
    posttest: PostTestForecast | None


class CandidateForecast(BaseModel):
    """How a student would do on a question that has not been asked."""

    item: str | None
    predicted: float
    known: bool
    skills: dict[str, SkillStatus]


Output = Prediction | Decision
OUTPUT_ADAPTER: TypeAdapter[Output] = TypeAdapter(Annotated[Output, Field(discriminator="type")])


def dump_output(output: Output) -> bytes:
    """The output as JSON."""
    return to_json(output)
