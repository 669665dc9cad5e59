"""The events that games publish, and the corrections to them."""

from datetime import MAXYEAR, MINYEAR, UTC, datetime
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_core import core_schema

from learnstream.schemas import limits
from learnstream.schemas.errors import InputError, describe

DEFAULT_COURSE = "default"

_Json = TypeVar("_Json", bound=bytes | str)


def _written_as_a_date(moment: object) -> object:
    # Pydantic would take 20240131, or seconds into a game, for a Unix time in 1970.
    if (isinstance(moment, str) and moment[4:5] == "-") or isinstance(moment, datetime):
        return moment
    raise ValueError("must be RFC 3339 text, such as 2026-01-31T09:30:00Z")


def _in_utc(moment: datetime) -> datetime:
    # In the calendar's first and last year, the conversion could overflow.
    in_utc = moment.astimezone(UTC) if MINYEAR < moment.year < MAXYEAR else moment
    if not limits.EARLIEST_YEAR <= in_utc.year <= limits.LATEST_YEAR:
        raise ValueError(f"the year must be from {limits.EARLIEST_YEAR} to {limits.LATEST_YEAR}")
    return in_utc


def _each_once(skills: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(skills))


# One message for a bad value, where a plain union would give one for each alternative.
_VALUE_SCHEMA = core_schema.union_schema(
    [
        core_schema.str_schema(strict=True, max_length=limits.MAX_TEXT_LENGTH),
        core_schema.float_schema(
            allow_inf_nan=False, ge=-limits.MAX_MAGNITUDE, le=limits.MAX_MAGNITUDE, strict=True
        ),
        core_schema.no_info_after_validator_function(float, core_schema.bool_schema(strict=True)),
    ],
    custom_error_type="value",
    custom_error_message=(
        f"must be a finite number within ±{limits.MAX_MAGNITUDE:g}, "
        f"or text of at most {limits.MAX_TEXT_LENGTH} characters"
    ),
    serialization=core_schema.simple_ser_schema("any"),
)

Identifier = Annotated[str, Field(min_length=1, max_length=limits.MAX_TEXT_LENGTH)]
Timestamp = Annotated[AwareDatetime, BeforeValidator(_written_as_a_date), AfterValidator(_in_utc)]
Skills = Annotated[
    tuple[Identifier, ...],
    Field(max_length=limits.MAX_SKILLS_PER_ANSWER),
    AfterValidator(_each_once),
]
Value = Annotated[float | str, GetPydanticSchema(lambda _type, _handler: _VALUE_SCHEMA)]
Values = Annotated[dict[Identifier, Value], Field(max_length=limits.MAX_VALUES_PER_EVENT)]
Mark = Annotated[float, Field(ge=0, le=limits.MAX_MARKS, allow_inf_nan=False)]


class _Event(BaseModel):
    # A misspelt field, such as "skill", would otherwise change predictions without a word.
    model_config = ConfigDict(extra="forbid", frozen=True)

    type: str
    event_id: Identifier = Field(description="Applied once per student, however often it arrives.")
    student_id: Identifier
    course: Identifier = Field(default=DEFAULT_COURSE, description="Picks the bundle.")
    group: Identifier | None = Field(default=None, description="The student's class.")
    timestamp: Timestamp | None = Field(default=None, description="RFC 3339, with an offset.")
    sender_timestamp: Timestamp | None = Field(
        default=None,
        description="Games leave it out. In an export: the timestamp as sent, before correction.",
    )


class Response(_Event):
    """An answer to a question."""

    type: Literal["response"] = "response"
    item: Identifier | None = None
    skills: Skills = ()
    correct: bool
    attempt: Annotated[int, Field(ge=1, le=limits.MAX_ATTEMPT)] | None = Field(
        default=1, description="Only first attempts count. Null leaves the numbering to the engine."
    )
    attempt_id: Identifier | None = Field(
        default=None, description="The source's name for it. A later answer under it is a regrade."
    )
    location: Identifier | None = None
    values: Values = Field(default_factory=dict)


class Action(_Event):
    """Anything else that a student does in a game."""

    type: Literal["action"] = "action"
    action: Identifier
    target: Identifier | None = None
    location: Identifier | None = None
    values: Values = Field(default_factory=dict)


class Profile(_Event):
    """Pre-test and survey answers. A later profile replaces the values that it names."""

    type: Literal["profile"] = "profile"
    values: Values


class _Attributed(_Event):
    made_by: Annotated[str, Field(max_length=2 * limits.MAX_TEXT_LENGTH)] | None = Field(
        default=None, description="The gateway sets it, to the role and holder of the token."
    )
    made_at: Timestamp | None = Field(default=None, description="The gateway's time, with that.")


class Resume(_Attributed):
    """Lifts the stop on these skills and restarts their counts; the models keep what they know."""

    type: Literal["resume"] = "resume"
    skills: Skills = Field(min_length=1)


class Void(_Attributed):
    """Takes one of the student's events out of their history. It may come before that event."""

    type: Literal["void"] = "void"
    target: Identifier = Field(description="The `event_id` to take out. A void cannot be voided.")


class Regrade(_Attributed):
    """Marks one of the student's answers again. It may come before that answer; the latest wins."""

    type: Literal["regrade"] = "regrade"
    target: Identifier = Field(description="The `event_id` of the answer.")
    correct: bool


class Rename(_Attributed):
    """Counts the student's answers on a skill, earlier and later ones, under another name."""

    type: Literal["rename"] = "rename"
    skill: Identifier
    to: Identifier


def _not_null(group: object) -> object:
    if group is None:
        raise ValueError("enrol a student who leaves in a group that no teacher has, such as left")
    return group


class Enrol(_Attributed):
    """Puts the student in a group. From then on, only another enrolment moves them."""

    type: Literal["enrol"] = "enrol"
    group: Annotated[Identifier, BeforeValidator(_not_null)] = Field(
        description="The student's class."
    )


class ResultEvent(_Attributed):
    """A student's marks on one of the course's tests. A later one for that test replaces it.

    `timestamp` is when the test was taken; by default, the test's date.
    """

    type: Literal["result"] = "result"
    test: Identifier
    marks: Annotated[dict[Identifier, Mark], Field(max_length=limits.MAX_TEST_ITEMS)] = Field(
        default_factory=dict, description="By item. Leave out any that the student was not set."
    )
    total: Mark | None = Field(default=None, description="In place of `marks`.")

    @model_validator(mode="after")
    def _marks_or_total(self) -> Self:
        if bool(self.marks) == (self.total is not None):
            raise ValueError("a result needs either marks or a total")
        return self


Play = Response | Action | Profile | Resume
"""What the models read."""

Correction = Void | Regrade | Rename | Enrol
"""What is said about a student. It is not play: the models see only what it does to a history."""

Event = Play | Correction | ResultEvent
EVENT_ADAPTER: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])


def parse_event(record: bytes | str) -> Event:
    """Read one native JSON event, or raise `InputError` with the cause."""
    within_limit(record)
    try:
        return EVENT_ADAPTER.validator.validate_json(record)  # type: ignore[no-any-return]
    except ValidationError as error:
        raise InputError(describe(error, skip=1)) from None


def make_event(fields: dict[str, Any]) -> Event:
    """Build an event from its fields, or raise `InputError` with the cause."""
    try:
        return EVENT_ADAPTER.validator.validate_python(fields)  # type: ignore[no-any-return]
    except ValidationError as error:
        raise InputError(describe(error, skip=1)) from None


def dump_event(event: Event) -> bytes:
    """The event as JSON that `parse_event` reads back; `InputError` if that would be too large."""
    fields = event.model_dump_json(exclude_defaults=True).encode()
    return within_limit(b'{"type":"%b",%b' % (event.type.encode(), fields[1:]))


def dump_with_course(event: Event) -> bytes:
    """The same, naming even the default course, so that no worker's `--course` replaces it."""
    return naming_course(dump_event(event), event.course)


def naming_course(record: bytes, course: str) -> bytes:
    """The JSON of an event of this course, with the default course no longer left out."""
    if course != DEFAULT_COURSE:
        return record
    return b'%b,"course":"%b"}' % (record[:-1], DEFAULT_COURSE.encode())


def within_limit(record: _Json) -> _Json:
    """The event's JSON, or `InputError` if it is too large."""
    if (size := len(record)) > limits.MAX_EVENT_BYTES:
        raise InputError(f"the event has {size} bytes; the limit is {limits.MAX_EVENT_BYTES}")
    return record
