"""What a tutor sends to ask for the next question, and what it gets back."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from learnstream.schemas.events import Identifier, Skills

MAX_CANDIDATES = 5000


class Candidate(BaseModel):
    """A question that a tutor might ask. With no skills, it has those of `--item-skills`."""

    model_config = ConfigDict(extra="forbid")

    item: Identifier | None = None
    skills: Skills = ()


Candidates = Annotated[list[Candidate], Field(max_length=MAX_CANDIDATES, fail_fast=True)]


class NextRequest(BaseModel):
    """What to choose the next question from."""

    model_config = ConfigDict(extra="forbid")

    skills: Annotated[list[Identifier], Field(max_length=MAX_CANDIDATES)] | None = Field(
        default=None, description="Practise only these. Default: all."
    )
    candidates: Candidates | None = Field(
        default=None, description="Choose among these. Default: the course's items."
    )
    exclude: Annotated[list[Identifier], Field(max_length=MAX_CANDIDATES)] = Field(
        default=[], description="Items not to offer, such as one that was skipped."
    )
    prerequisites: Literal["require", "include", "ignore"] = Field(
        default="require",
        description="Wait for the unmastered prerequisites of `skills` (`require`), practise "
        "them first (`include`), or do without them (`ignore`).",
    )
    target: float = Field(default=0.7, gt=0, lt=1, description="The wanted chance of being right.")


class NextQuestion(BaseModel):
    """The question to ask now, or what remains when there is none."""

    item: str | None = Field(description="Null when nothing is left to ask.")
    skills: list[str]
    predicted: float | None = Field(description="The chance of a right answer.")
    kind: Literal["practice", "review", "placement", "finished", "stuck", "blocked"] = Field(
        description="With an item: `practice`, `review`, or `placement` where that is on. With "
        "none: no skill needs practice (`finished`), one is set aside until its retry (`stuck`), "
        "or what is left requires a skill that cannot be asked (`blocked`)."
    )
    why: str = Field(description="The same in a sentence, with the skills concerned.")
    review_at: datetime | None = Field(
        default=None, description="With no item: when the next review is due."
    )
    retry_at: datetime | None = Field(
        default=None, description="With no item: when a skill that is set aside comes back."
    )
    placed: list[str] = Field(
        default=[], description="The skills that placement takes as known, though not mastered."
    )
