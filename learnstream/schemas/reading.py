"""Settings for reading logs, records and post-test sheets."""

from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from learnstream.schemas.limits import MAX_TEXT_LENGTH
from learnstream.schemas.settings import Settings

COLUMN_FIELDS = (
    "student_id",
    "item",
    "skills",
    "correct",
    "out_of",
    "attempt",
    "action",
    "target",
    "location",
    "timestamp",
    "order",
    "event_id",
    "course",
    "group",
    "school",
    "type",
)
ITEM_FIELDS = ("item", "skills", "difficulty", "choices", "retired", "course")
VALUES_PREFIX = "values."
DateOrder = Literal["day-first", "month-first", "year-first"]


def as_mapping(pairs: list[str]) -> dict[str, str]:
    """Options of the form FIELD=COLUMN, by field."""
    parts = (pair.partition("=") for pair in pairs)
    return {field.strip(): column.strip() for field, _, column in parts}


def _checked(pairs: list[str], known: tuple[str, ...]) -> list[str]:
    fields = [pair.partition("=")[0].strip() for pair in pairs]
    for pair, field in zip(pairs, fields, strict=True):
        kind = f"{VALUES_PREFIX}NAME" if field.startswith(VALUES_PREFIX) else field
        if "=" not in pair or kind not in known:
            raise ValueError(f"{pair!r} must be FIELD=COLUMN; fields are {', '.join(known)}")
        if fields.count(field) > 1:
            raise ValueError(f"{field} is given more than one column")
    return pairs


class RecordSettings(Settings):
    """Reading events."""

    course: str | None = Field(
        default=None,
        min_length=1,
        max_length=MAX_TEXT_LENGTH,
        description="The course of events that name none.",
    )
    item_skills: list[Path] = Field(
        default=[],
        description="A table of item and skills, and perhaps difficulty, choices, retired and "
        "course; repeat for more.",
    )
    item_column: list[str] = Field(
        default=[], description="FIELD=COLUMN in that table, such as skills=topic; repeat for more."
    )
    skill_separator: str | None = Field(
        default=None, min_length=1, description="What joins several skills in a cell, besides ~~."
    )
    pass_mark: float | None = Field(
        default=None,
        gt=0,
        allow_inf_nan=False,
        description="With partial credit, the lowest score that counts as right.",
    )
    encoding: str = Field(default="utf-8", description="Of text files, such as cp1252 or utf-16.")

    @field_validator("item_skills", mode="before")
    @classmethod
    def _one_or_more(cls, given: object) -> object:
        return given if isinstance(given, list | tuple) else [] if given is None else [given]

    @field_validator("item_column")
    @classmethod
    def _known_item_fields(cls, pairs: list[str]) -> list[str]:
        return _checked(pairs, ITEM_FIELDS)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError(f"{name!r} is not a text encoding") from None
        return name


class ReadSettings(RecordSettings):
    """Reading tables."""

    column: list[str] = Field(
        default=[],
        description="FIELD=COLUMN, such as student_id=user or values.time=secs; repeat for more.",
    )
    id_column: str | None = Field(
        default=None, description="The column of student ids in --profile and --posttest."
    )
    student_id: str | None = Field(
        default=None,
        min_length=1,
        description="The student of a table that names none; {file} stands for the file's name.",
    )
    question_columns: list[str] = Field(
        default=[], description="In a log with a column for each question: those, such as 'q*'."
    )
    number_attempts: bool = Field(
        default=False, description="Count a prompt new answer to the same item as a retry."
    )
    minus_one: Literal["wrong", "no-answer"] | None = Field(
        default=None, description="What a mark of -1 means."
    )
    skill_model: str | None = Field(
        default=None, description="DataShop: the KC model that gives the skills."
    )
    date_order: DateOrder | None = Field(
        default=None, description="How to read 01/02/2026, where the file does not show it."
    )
    time_zone: str = Field(
        default="UTC", description="Of times written without an offset, such as Europe/Paris."
    )
    repeated_hour: Literal["first", "second"] | None = Field(
        default=None, description="Which is meant, of the two hours when the clocks go back."
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="The decimal mark in 1,234, where the file does not show it."
    )

    @property
    def mapping(self) -> dict[str, str]:
        """The column given for each field; an empty name means that the field is not read."""
        return as_mapping(self.column)

    @field_validator("column")
    @classmethod
    def _known_fields(cls, pairs: list[str]) -> list[str]:
        return _checked(pairs, (*COLUMN_FIELDS, f"{VALUES_PREFIX}NAME"))

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone such as Europe/Paris") from None
        return name


class SheetSettings(Settings):
    """Reading the post-test."""

    posttest_items: list[str] = Field(
        default=[],
        description="The item columns, such as q1,q2 or 'q*'. Default: every column of marks.",
    )
    max_marks: list[str] = Field(
        default=[],
        description="5 for every item, or q1=2,q2=5. Default: as on the sheet, or else 1.",
    )
