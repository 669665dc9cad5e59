"""A course as its authors give it, and what a change of it does."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from learnstream.schemas import limits
from learnstream.schemas.events import Identifier, Skills, Timestamp


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Item(_Strict):
    """A question of the course."""

    item: Identifier
    skills: Skills = Field(default=(), description="For each answer to it that names none.")
    difficulty: float | None = Field(
        default=None, ge=0, le=1, description="The share of first attempts that are wrong."
    )
    choices: int | None = Field(
        default=None, ge=2, le=limits.MAX_CHOICES, description="Null if the answer is free."
    )
    retired: bool = Field(default=False, description="Not offered; its answers still count.")


class Prerequisite(_Strict):
    """A skill, and one that comes before it."""

    skill: Identifier
    requires: Identifier


class ScoredItem(_Strict):
    """A question of a test."""

    item: Identifier
    skills: Skills = Field(default=(), description="Default: those of the course's item so named.")
    marks: float = Field(default=1, ge=1 / limits.MAX_MARKS, le=limits.MAX_MARKS)


class Assessment(_Strict):
    """A test of the course."""

    test: Identifier
    at: Timestamp | None = Field(default=None, description="When it is taken.")
    items: Annotated[list[ScoredItem], Field(min_length=1, max_length=limits.MAX_TEST_ITEMS)]


class Course(_Strict):
    """A course. A change replaces the parts that it names, and leaves the others."""

    items: Annotated[list[Item], Field(max_length=limits.MAX_ITEMS, fail_fast=True)] = []
    prerequisites: Annotated[
        list[Prerequisite], Field(max_length=limits.MAX_PREREQUISITES, fail_fast=True)
    ] = []
    tests: Annotated[list[Assessment], Field(max_length=limits.MAX_TESTS, fail_fast=True)] = []
    placement: bool = Field(
        default=False, description="Whether `next` passes over skills that are very likely known."
    )


class CourseChange(BaseModel):
    """What a change did to a course, or in a dry run would do."""

    changed: list[str] = Field(description="The parts that differ.")
    added: list[str] = Field(description="Items that were not listed.")
    removed: list[str] = Field(description="Items no longer listed. Their answers still count.")
    retired: list[str]
    retagged: list[str] = Field(description="Items whose skills differ, also for past answers.")
    edited: list[str] = Field(description="Items that differ in any other way.")
    added_prerequisites: list[Prerequisite]
    removed_prerequisites: list[Prerequisite]
    notes: list[str] = Field(description="What looks like a mistake, and is allowed.")
    etag: str = Field(description="The course's from now on, for `If-Match`.")
