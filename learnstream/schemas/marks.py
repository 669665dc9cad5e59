"""What an export carries besides events."""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    FiniteFloat,
    JsonValue,
    Tag,
    TypeAdapter,
)

from learnstream.schemas.events import Identifier, Skills

_Student = Annotated[
    str, Field(pattern="^[0-9a-f]{32}$", description="The digest of course and id.")
]
_Generation = Annotated[int, Field(ge=1, lt=2**31)]


class _Line(BaseModel):
    """A mark is no event, so that nothing which a game can send erases anyone or gives a stop."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    type: Literal["mark"] = "mark"


class Mark(_Line):
    """What must outlast a move to another host: a student's generation, and any erasure."""

    student: _Student
    generation: _Generation = Field(description="The lowest that the student may have.")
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


class LivesMark(_Line):
    """What was decided about a student: each skill's stop, and what it rests on."""

    student: _Student
    generation: _Generation = Field(description="The student's, on the exporting host.")
    course: str | None = None
    options: str = Field(description="A digest of the course's models and policy on that host.")
    lives: dict[str, dict[str, JsonValue]]


class ParametersMark(_Line):
    """A part of what a course has learnt. It names no student."""

    course: str
    options: str = Field(description="A digest of the exporting host's models.")
    answers: int = Field(ge=1, description="How many the course has learnt from.")
    parameters: str


class CourseMark(_Line):
    """A course, or some of its rows. It names no student."""

    course: str = Field(description="Empty for what every course has, unless it has its own.")
    content: dict[str, Any] = Field(description="Parts of the course's document.")
    adds: bool = Field(default=False, description="Whether its rows go after those so far.")
    flags: dict[str, tuple[str, ...]] = Field(default={}, description="What flags have given.")
    unlisted: dict[Identifier, Skills] = Field(default={}, description="Items that were removed.")


class RevocationMark(_Line):
    """A revocation of tokens, or a sign-in link that was used."""

    id: str = Field(min_length=1)
    revoked: str = Field(min_length=1, description="The digest of a token, or of whose they are.")
    at: FiniteFloat = Field(description="It ends those issued by this Unix time.")
    until: float | None = Field(description="It spares those that expire after this one.")


def _kind(mark: Any) -> str:
    fields = mark if isinstance(mark, dict) else getattr(mark, "__dict__", {})
    kinds = ("lives", "parameters", "content", "revoked")
    return next((name for name in kinds if name in fields), "generation")


AnyMark = Annotated[
    Annotated[Mark, Tag("generation")]
    | Annotated[LivesMark, Tag("lives")]
    | Annotated[ParametersMark, Tag("parameters")]
    | Annotated[CourseMark, Tag("content")]
    | Annotated[RevocationMark, Tag("revoked")],
    Discriminator(_kind),
]
MARK_ADAPTER: TypeAdapter[AnyMark] = TypeAdapter(AnyMark)
