"""Forecasts for a course's tests, and how they compare with the results."""

from pydantic import AwareDatetime, BaseModel, Field


class Marks(BaseModel):
    """A student's result."""

    event_id: str
    score: float
    out_of: float = Field(description="The most marks on the items that were marked.")
    marks: dict[str, float] = Field(description="Empty if only the total is known.")


class StudentForecast(BaseModel):
    """How a student should do on a test. With a result, it is the forecast from just before."""

    course: str
    student_id: str
    test: str
    at: AwareDatetime | None = Field(description="When the test is taken.")
    expected_score: float
    out_of: float
    interval: tuple[float, float] = Field(description="Holds the real score for 80% of students.")
    items: dict[str, float] = Field(description="The expected share of each item's marks.")
    explanation: str
    result: Marks | None = None


class Accuracy(BaseModel):
    """Some students' forecasts beside their results, in marks, on the items that each one sat."""

    students: int
    expected_score: float
    score: float
    error: float = Field(description="The mean distance between the two.")
    coverage: float = Field(description="The share of scores within their 80% interval.")
    surprises: list["Surprise"] = Field(description="The largest first.")


class Surprise(BaseModel):
    """An item on which students did better or worse than chance explains."""

    item: str
    students: int
    expected: float = Field(description="The share of its marks.")
    actual: float


class Check(BaseModel):
    """What was forecast just before one test, beside what happened."""

    test: str
    overall: Accuracy
    groups: dict[str, Accuracy] = Field(description="By the students' present group.")
    notes: list[str]
