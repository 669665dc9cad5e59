"""Settings of the engine. Each is a flag, or `LEARNSTREAM_` and its name in the environment."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

HISTORY_LENGTH = 62
"""How many of a skill's latest answers a state keeps for the policies."""


class Settings(BaseModel):
    """A group of options. A command that takes one gets a flag for each of its fields."""

    # The input may hold a password.
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class MasterySettings(Settings):
    """The mastery policy."""

    mastery_threshold: float = Field(
        default=0.95, gt=0, lt=1, description="mastery: stop above this P(mastered)."
    )


class SimilaritySettings(Settings):
    """The similarity policy, and plateau."""

    epsilon: float = Field(
        default=0.01, gt=0, lt=1, description="similarity, plateau: a smaller move is no change."
    )
    delta: float = Field(
        default=0.95, gt=0, lt=1, description="similarity, plateau: how sure no change must be."
    )
    lookahead: int = Field(
        default=1, ge=1, le=6, description="similarity, plateau: questions to look ahead."
    )


class StreakSettings(Settings):
    """The streak policy."""

    streak: int = Field(
        default=3,
        ge=1,
        le=HISTORY_LENGTH,
        description="Right answers in a row that stop `streak` and rule out wheel_spinning.",
    )


class CalibratedSettings(SimilaritySettings, StreakSettings):
    """The calibrated policy."""

    mastered_attempts: int = Field(default=3, ge=1, description="mastered: fewest attempts.")
    mastered_items: int = Field(
        default=3, ge=1, le=4, description="mastered: different items right, if the skill has them."
    )
    mastered_forecast: float = Field(
        default=0.85, gt=0, le=1, description="mastered: lowest forecast of the next five answers."
    )
    mastered_streak: int = Field(
        default=10, ge=1, le=HISTORY_LENGTH, description="mastered: right answers in a row."
    )
    mastered_streak_forecast: float = Field(
        default=0.8,
        ge=0,
        le=1,
        description="mastered: under this forecast, a streak that follows a wrong answer "
        f"must be twice as long (at most {HISTORY_LENGTH}).",
    )
    spinning_window: int = Field(
        default=10, ge=1, le=HISTORY_LENGTH, description="wheel_spinning: attempts looked at."
    )
    spinning_rights: int = Field(
        default=4, ge=0, description="wheel_spinning: most right answers among them."
    )
    spinning_forecast: float = Field(
        default=0.5, gt=0, le=1, description="wheel_spinning: a forecast this high rules it out."
    )
    plateau_attempts: int = Field(default=10, ge=1, description="plateau: fewest attempts.")
    attempt_limit: int = Field(default=50, ge=1, description="limit: attempts that end practice.")
    withdraw_after: int = Field(
        default=2, ge=1, description="calibrated: contrary answers in a row that withdraw a stop."
    )


class PolicySettings(CalibratedSettings, MasterySettings):
    """When to stop practice."""

    policy: str = Field(
        default="calibrated", description="calibrated, mastery, similarity or streak."
    )


class EngineSettings(PolicySettings):
    """Which models serve, and under which policy."""

    model: list[Path] = Field(
        default=[],
        description="A bundle; repeat for several courses. The default, `starter`, serves any.",
    )
    predictor: str = Field(default="best", description="best, bkt, pfm, logistic or lstm.")
    learn: bool = Field(
        default=True, description="Learn items and skills from answers as they come."
    )
