"""The replies that the class page draws."""

from typing import Literal

from pydantic import BaseModel, Field

from learnstream.schemas.outputs import PostTestForecast, Reason, SkillStatus

Order = Literal["name", "need"]


class Concern(BaseModel):
    """One reason to go and see a student."""

    kind: Literal["stuck", "low", "falling"]
    text: str


class Row(BaseModel):
    """One student, at a glance."""

    student_id: str
    group: str | None
    seq: int
    expected_score: float | None
    concerns: list[Concern]
    skills: dict[str, SkillStatus]


class SkillColumn(BaseModel):
    """How the class stands on one skill."""

    name: str
    students: int
    mastered: int
    stuck: int


class TestItem(BaseModel):
    """How the class would do on one item of the post-test."""

    name: str
    chance: float = Field(description="The mean share of its marks that students would win.")
    likely_to_miss: int = Field(description="Students who would win under half.")


class ClassView(BaseModel):
    """A group, or all of a course's students. `rows` is one page of those that match the search."""

    students: int
    maximum_score: float | None = Field(description="Null where the bundle has no post-test.")
    mean_score: float | None
    needing_help: int
    help: list[Row] = Field(description="Those in most need, first.")
    items: list[TestItem] = Field(description="The hardest first.")
    skills: list[SkillColumn] = Field(description="At most the 200 that most students have met.")
    skill_count: int
    rows: list[Row]
    matches: int
    page: int
    pages: int


class Answer(BaseModel):
    """A first attempt, or a resume where `correct` is null, and the skill just after it."""

    correct: bool | None
    p_correct: float
    reason: Reason | None


class SkillStory(BaseModel):
    """One student's way through one skill."""

    name: str
    status: SkillStatus
    answers: list[Answer]
    stops: list[str] = Field(description="Each stop and its end in plain words, oldest first.")


class Trajectory(BaseModel):
    """One student over time."""

    student_id: str
    group: str | None
    seq: int
    concerns: list[Concern]
    maximum_score: float | None
    posttest: PostTestForecast | None
    scores: list[tuple[int, float]] = Field(description="(seq, expected score), thinned.")
    skills: list[SkillStory]


class Group(BaseModel):
    """A group of a course. Students who are in none have a null `name`."""

    course: str
    name: str | None
    students: int


class Directory(BaseModel):
    """What the caller can look at."""

    notice: str | None
    default_course: str
    groups: list[Group]
