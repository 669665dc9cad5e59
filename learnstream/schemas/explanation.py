"""Why a student's post-test forecast is what it is."""

from typing import Literal

from pydantic import BaseModel, Field

PartKind = Literal["baseline", "skill", "play", "profile"]


class Part(BaseModel):
    """One named share of an expected score."""

    kind: PartKind = Field(
        description="baseline: the forecast when nothing sets a student apart. skill: their "
        "answers on one skill. play: anything else that they did. profile: a profile value."
    )
    name: str
    marks: float = Field(description="What it adds to the expected score, or takes from it.")


class Explanation(BaseModel):
    """A student's expected score, split into parts that add up to it.

    The parts say what the model went by. They are not causes of a result.
    """

    course: str
    student_id: str
    generation: int
    seq: int
    model: str
    expected_score: float
    parts: list[Part] = Field(description="The baseline, then the others from largest to smallest.")
