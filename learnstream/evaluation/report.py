"""What an evaluation found. This is the output of `evaluate --json`."""

from pydantic import BaseModel, Field

from learnstream.schemas.outputs import Reason


class Estimated(BaseModel):
    """Metrics with their intervals. One that is undefined is null, as AUC is if all are right."""

    intervals: dict[str, tuple[float, float] | None] = Field(
        description="By metric, the 95% bootstrap interval over students."
    )


class CalibrationBin(BaseModel):
    """Predictions within one tenth of the scale."""

    count: int
    predicted: float
    observed: float


class AnswerScores(Estimated):
    """One predictor's `response.predicted`, on first attempts."""

    answers: int
    auc: float | None
    log_loss: float | None
    brier: float | None
    accuracy: float | None
    bias: float | None = Field(
        default=None, description="The mean prediction less the share right."
    )
    calibration_error: float | None
    calibration: list[CalibrationBin]


class StopScores(Estimated):
    """The student-skill pairs that had a certain kind of stop, at the first such stop."""

    pairs: int
    share: float | None
    attempts: float | None = Field(description="Mean first attempts on the skill up to the stop.")
    next_answers: int = Field(description="Later answers on the skill, up to five for a pair.")
    next_five: float | None = Field(description="The share of those that were right.")


class PolicyScores(BaseModel):
    """What a policy would have decided along the logs."""

    pairs: int
    attempts_used: float = Field(description="The share of attempts made before any stop.")
    stopped: StopScores
    first_reasons: dict[Reason, float] = Field(description="Shares of all pairs, by first stop.")
    reasons: dict[Reason, StopScores] = Field(description="A pair can be under several reasons.")


class PostTestScores(Estimated):
    """One model's forecast of the post-test. Errors are in marks."""

    students: int = Field(description="Those who have a total.")
    r2: float | None
    mae: float | None
    rmse: float | None
    bias: float | None = Field(default=None, description="The mean forecast less the mean total.")
    item_auc: float | None
    pooled_item_auc: float | None = Field(default=None, description="Over all marks as one set.")
    r2_of_items_sat: float | None = Field(
        default=None, description="Of each student's marks on the items that they have a mark for."
    )
    brier: float | None
    coverage: float | None = Field(description="The share of totals inside the 80% interval.")
    calibration: list[CalibrationBin]


class EarlyScores(Estimated):
    """The served forecast after a share of each student's play."""

    share_of_play: float
    r2: float | None
    mae: float | None
    rmse: float | None
    coverage: float | None


class ItemCountScores(BaseModel):
    """Networks trained and scored on some of the test's items."""

    items: int
    relative_error: dict[str, float | None] = Field(
        description="Squared error of those items' total, over that of predicting the mean."
    )


class CurvePoint(BaseModel):
    """All students' nth first attempt on one skill."""

    opportunity: int
    students: int
    observed: float
    predicted: float


class DoubtfulItem(BaseModel):
    """An item whose answers look as if right and wrong were exchanged."""

    item: str
    students: int
    share_right: float
    discrimination: float | None


class GroupScores(BaseModel):
    """One group of students, under the chosen predictor and policy. A part may be null."""

    students: int
    answers: AnswerScores | None
    stops: PolicyScores | None
    posttest: PostTestScores | None


class AnswerFindings(BaseModel):
    """The figures about answers and stops; empty for logs without answers."""

    predictors: dict[str, AnswerScores] = {}
    policies: dict[str, PolicyScores] = {}
    curves: dict[str, list[CurvePoint]] = Field(
        default={}, description="Learning curves of the most practised skills."
    )
    doubtful_items: list[DoubtfulItem] = []


class PostTestFindings(BaseModel):
    """The figures about the post-test, if any. The last two parts need the paper's networks."""

    posttest: dict[str, PostTestScores] = {}
    early: list[EarlyScores] = []
    item_counts: list[ItemCountScores] = []
    loss_weights: dict[str, dict[str, float]] = Field(
        default={}, description="By model and item; the mean over folds."
    )


class Subject(BaseModel):
    """What was evaluated, and how."""

    course: str
    model: str | None = Field(description="The bundle's id; null when folds were trained.")
    folds: int | None
    seed: int
    students: int
    events: int
    predictor: str
    policy: str
    learning: bool = Field(description="Whether the model went on learning from these students.")
    notes: list[str]


class Report(PostTestFindings, AnswerFindings, Subject):
    """All the figures of one evaluation."""

    by: str | None = Field(default=None, description="The attribute that makes the groups.")
    groups: dict[str, GroupScores] = {}
