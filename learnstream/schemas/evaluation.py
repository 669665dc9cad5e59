"""Settings of an evaluation."""

from pydantic import Field

from learnstream.schemas.settings import Settings

USUAL_FOLDS = 5


class EvaluationSettings(Settings):
    """Evaluation."""

    folds: int | None = Field(
        default=None,
        ge=2,
        description="Split the students into this many folds, and train once for each. "
        f"Default, without --model: {USUAL_FOLDS}.",
    )
    variants: bool = Field(
        default=False,
        description="Also train the post-test paper's nine networks as it did, and networks on "
        "fewer items. This is slow.",
    )
    by: str | None = Field(
        default=None, description="A column of the attributes: give results for each of its values."
    )
    resamples: int = Field(
        default=1000, ge=0, le=100_000, description="Bootstrap resamples; 0 gives no intervals."
    )
