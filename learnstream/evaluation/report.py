"""What an evaluation found. This is the output of `evaluate --json`."""

from pydantic import BaseModel, Field

from learnstream.schemas.outputs import Reason


class Estimated(BaseModel):
    """Metrics are null where they are undefined, as AUC is when every answer is right."""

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
    item_auc: float | None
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


class AnswerFindings(BaseModel):
    """Empty for logs without answers."""

    predictors: dict[str, AnswerScores] = {}
    policies: dict[str, PolicyScores] = {}


class PostTestFindings(BaseModel):
    """Empty without a post-test. The last two parts need the paper's networks."""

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
    notes: list[str]


class Report(PostTestFindings, AnswerFindings, Subject):
    """All the figures of one evaluation."""
