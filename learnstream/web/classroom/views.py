"""The replies that the class page draws."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from learnstream.schemas.explanation import Part
from learnstream.schemas.outputs import PostTestForecast, Reason, SkillStatus

Order = Literal["name", "need", "score"]
ConcernKind = Literal["stuck", "struggling", "low", "falling"]
Progress = Literal["stuck", "struggling", "due", "practising", "stopped", "mastered"]
"""Where a student is with a skill, the most pressing first. `progress.py` has the rules."""


class Person(BaseModel):
    """A student, with their name if `--roster` gives one."""

    student_id: str
    name: str | None


class Concern(BaseModel):
    """One reason to go and see a student."""

    kind: ConcernKind
    text: str
    at: datetime | None = Field(description="The latest event that showed it.")


class Glance(Person):
    """One student, at a glance."""

    group: str | None
    seq: int
    started: bool = Field(description="False for one who is only enrolled or on the roster.")
    active_at: datetime | None
    recent: list[bool] = Field(description="The latest first attempts, oldest first.")
    begun: int = Field(description="Skills practised, of which some are mastered and some stuck.")
    mastered: int
    stuck: int
    expected_score: float | None
    concerns: list[Concern]


class Cell(BaseModel):
    """One student on one skill, and how many of their latest answers on it were right."""

    standing: Progress
    right: int
    asked: int


class Row(Glance):
    """One student in the table, with the skills that are its columns."""

    cells: dict[str, Cell]
    skills: dict[str, SkillStatus] = Field(description="Empty if `statuses` is false.")


class SkillColumn(BaseModel):
    """How the class stands on one skill."""

    name: str
    students: int
    mastered: int = Field(description="Includes those who are due for review.")
    stuck: int
    struggling: int
    practised_at: datetime | None
    behind: list[Person] = Field(description="A few of those who are stuck or struggling.")


class Review(BaseModel):
    """How many students are due to review a skill."""

    skill: str
    students: int


class MissedQuestion(BaseModel):
    """How many students got an item of the course wrong at their latest first attempt."""

    item: str
    skills: list[str]
    students: int
    missed: int


class TestItem(BaseModel):
    """How the class would do on one item of the post-test."""

    name: str
    chance: float = Field(description="The mean share of its marks that students would win.")
    likely_to_miss: int = Field(description="Students who would win under half.")


class ClassView(BaseModel):
    """A group, or all of a course's students. `rows` is one page of those that match the search."""

    students: int
    working: int = Field(description="Students with an event in the last 45 minutes.")
    active_at: datetime | None
    maximum_score: float | None = Field(description="Null where the bundle has no post-test.")
    mean_score: float | None
    needing_help: int
    help: list[Glance] = Field(
        description="Up to 100 with a concern of the last 45 minutes, or a lasting one."
    )
    earlier: list[Glance] = Field(description="Up to 30 others with one from the last 7 days.")
    skills: list[SkillColumn] = Field(description="Up to 200, those to reteach first.")
    skill_count: int
    due_students: int
    reviews: list[Review]
    questions: list[MissedQuestion] = Field(description="Empty without `--item-skills`.")
    items: list[TestItem] = Field(description="The hardest first.")
    rows: list[Row]
    matches: int
    page: int
    pages: int


class Practiser(Person):
    """One student on one skill."""

    standing: Progress
    practised_at: datetime | None
    recent: list[bool]


class SkillView(BaseModel):
    """One skill, and each student who has practised it."""

    skill: SkillColumn
    students: list[Practiser] = Field(description="The most pressing first.")
    questions: list[MissedQuestion]


class Answer(BaseModel):
    """A first attempt, or a resume where `correct` is null, and the skill just after it."""

    at: datetime
    correct: bool | None
    p_correct: float
    reason: Reason | None


class SkillStory(BaseModel):
    """One student's way through one skill."""

    name: str
    standing: Progress
    status: SkillStatus
    practised_at: datetime | None
    why: str | None = Field(description="The one reason for the present stop.")
    stopped_at: datetime | None
    stopped_seq: int | None
    answers: list[Answer]
    stops: list[str] = Field(description="Each stop and its end in plain words, oldest first.")
    stop_times: list[datetime | None]


class Trajectory(Glance):
    """One student over time."""

    answers: list[tuple[datetime, bool]] = Field(description="Every first attempt, oldest first.")
    skills: list[SkillStory] = Field(description="The latest practised first.")
    rests_on: str = Field(description="The figure of a skill's `status` that the policy goes by.")
    maximum_score: float | None
    posttest: PostTestForecast | None
    scores: list[tuple[int, float]] = Field(description="(seq, expected score), thinned.")
    score_times: list[datetime]
    explanation: list[Part] = Field(description="What the expected score is the sum of.")


class Group(BaseModel):
    """A group of a course. Students who are in none have a null `name`."""

    course: str
    name: str | None
    students: int


class Viewer(BaseModel):
    """Who is signed in: the teacher of these groups or, with none, someone who sees them all."""

    groups: list[str]


class Directory(BaseModel):
    """What the caller can look at."""

    now: datetime
    notice: str | None
    game: str | None = Field(description="In the demo, the address of a game to join in with.")
    viewer: Viewer | None = Field(description="Null where tokens are off.")
    default_course: str
    groups: list[Group]
