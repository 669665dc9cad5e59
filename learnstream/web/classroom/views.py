"""The replies that the class page draws."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from learnstream.schemas.explanation import Part
from learnstream.schemas.forecasts import Check, StudentForecast
from learnstream.schemas.outputs import PostTestForecast, Reason, SkillStatus

Order = Literal["name", "need", "score", "idle"]
ConcernKind = Literal["stuck", "struggling", "low", "falling"]
Progress = Literal[
    "stuck", "struggling", "lapsed", "due", "practising", "stopped", "placed", "mastered"
]
"""Where a student is with a skill, the most pressing first. `progress.py` has the rules."""


class Person(BaseModel):
    """A student, with their name if `--roster` gives one."""

    student_id: str
    name: str | None
    namesake: bool = Field(description="Whether another student in the view has that name.")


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
    mastered: int = Field(description="Skills ever mastered, however they stand now.")
    due: int
    placed: int = Field(description="Skills that placement takes as known. They are not begun.")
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


class Counts(BaseModel):
    """How some students stand on one skill."""

    students: int
    mastered: int = Field(description="Includes those who are due for review, but no lapse.")
    placed: int
    stuck: int
    struggling: int


class SkillColumn(Counts):
    """How the class stands on one skill."""

    name: str
    lately: Counts = Field(description="Those who practised it in the class's last four weeks.")
    practised_at: datetime | None
    behind: list[Person] = Field(description="A few of those who are stuck or struggling lately.")


class Fading(BaseModel):
    """The chance of a right answer on a typical item of a skill."""

    today: float
    was: float | None = Field(description="Just after the latest answer on it.")


class Review(BaseModel):
    """How many students are due to review a skill, or have lapsed on it."""

    skill: str
    students: int
    chance: Fading | None = Field(description="Their mean. Null if a sample held none of them.")


class MissedQuestion(BaseModel):
    """How many students got an item of the course wrong at their latest first attempt."""

    item: str
    skills: list[str]
    students: int
    missed: int


class TestItem(BaseModel):
    """How the class would do on one item of a test."""

    name: str
    chance: float = Field(description="The mean share of its marks that students would win.")
    likely_to_miss: int = Field(description="Students who would win under half.")


class ClassView(BaseModel):
    """A group, or all of a course's students. `rows` is one page of those that match the search."""

    students: int
    not_started: int
    working: int = Field(description="Students with an event in the last 45 minutes.")
    active_at: datetime | None
    maximum_score: float | None = Field(description="Null where the bundle has no post-test.")
    mean_score: float | None
    needing_help: int
    in_trouble_now: int = Field(description="Those of them, listed first, whose answers show it.")
    help: list[Glance] = Field(
        description="Up to 100 with a concern of the last 45 minutes, or a lasting one."
    )
    earlier: list[Glance] = Field(description="Up to 30 others with one from the last 7 days.")
    earlier_count: int
    skills: list[SkillColumn] = Field(description="Up to 200, those to reteach first.")
    skill_count: int
    due_students: int
    reviews: list[Review] = Field(description="Up to 200, by the wrong answers expected today.")
    review_count: int
    reviews_sampled: int = Field(description="How many of `due_students` the chances are from.")
    questions: list[MissedQuestion] = Field(description="Empty without `--item-skills`.")
    question_count: int
    items: list[TestItem] = Field(description="The hardest first.")
    rows: list[Row]
    matches: int
    page: int
    pages: int


class Practiser(Person):
    """One student on one skill."""

    standing: Progress
    practised_at: datetime | None
    lately: bool
    recent: list[bool]
    chance: Fading | None = Field(description="Given where it is due or lapsed.")


class SkillView(BaseModel):
    """One skill, and each student who has practised it."""

    skill: SkillColumn
    students: list[Practiser] = Field(description="The most pressing first.")
    questions: list[MissedQuestion]
    question_count: int


class TestRow(Person):
    """One student on one test."""

    forecast: StudentForecast


class TestView(BaseModel):
    """One of the course's tests: the forecast for those with no result, and the others' results."""

    test: str
    at: datetime | None
    out_of: float
    waiting: int = Field(description="Students who have started, and have no result.")
    sampled: int = Field(description="How many of them the forecast is from.")
    expected_score: float | None = Field(description="At the test's date, or today if later.")
    items: list[TestItem] = Field(description="The hardest first.")
    check: Check | None
    rows: list[TestRow] = Field(description="The lowest first; only for one test or one student.")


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
    earned: bool = Field(description="Whether it was ever mastered.")
    status: SkillStatus
    chance: Fading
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
