"""What an export carries besides events."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field


class Mark(BaseModel):
    """What must outlast a move to another host: a student's generation, and any erasure.

    It is no event, so that nothing which a game can send erases anyone.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    type: Literal["mark"] = "mark"
    student: str = Field(pattern="^[0-9a-f]{32}$", description="The digest of course and id.")
    generation: int = Field(ge=1, lt=2**31, description="The lowest that the student may have.")
    erased_at: float | None = Field(
        default=None,
        ge=0,
        allow_inf_nan=False,
        description="The Unix time up to which an erasure shuts the student's events out.",
    )
    checksums: tuple[Annotated[int, Field(ge=0, lt=2**32)], ...] = Field(
        default=(),
        exclude_if=lambda checksums: not checksums,
        description="Of erased events that a wrong clock could date after `erased_at`.",
    )
