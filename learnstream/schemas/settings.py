"""Settings of the engine. Each is a flag, or `LEARNSTREAM_` and its name in the environment."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from learnstream.schemas.errors import describe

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
        default="calibrated",
        description="calibrated, mastery, similarity or streak. Repeat it, or any of its "
        "settings, as COURSE=VALUE for one course.",
    )


class EngineSettings(PolicySettings):
    """Which models serve, and under which policy.

    The policy and each of its settings may be a list, in which `COURSE=VALUE` is for one course.

    >>> settings = EngineSettings(policy=["mastery", "art=streak"], streak=4)
    >>> settings.policy, settings.for_course("art").policy, settings.for_course("art").streak
    ('mastery', 'streak', 4)
    """

    model: list[Path] = Field(
        default=[],
        description="A bundle; repeat for several courses. The default, `starter`, serves any.",
    )
    predictor: str = Field(default="best", description="best, bkt, pfm, logistic or lstm.")
    learn: bool = Field(
        default=True, description="Learn items and skills from answers as they come."
    )
    by_course: dict[str, PolicySettings] = Field(default={}, exclude=True)
    """The courses that have settings of their own. It is no flag."""

    @model_validator(mode="before")
    @classmethod
    def _split_by_course(cls, given: dict[str, Any]) -> dict[str, Any]:
        usual, own = dict[str, Any](), dict[str, dict[str, Any]]()
        for name in given.keys() & PolicySettings.model_fields.keys():
            for course, value in _with_courses(given[name]):
                if course == "":
                    raise ValueError(f"{name}: write COURSE=VALUE, or the value alone")
                (usual if course is None else own.setdefault(course, {}))[name] = value
        rest = {name: given[name] for name in given.keys() - PolicySettings.model_fields.keys()}
        for course, settings in own.items():
            try:
                chosen = PolicySettings(**usual | settings)
            except ValidationError as error:
                raise ValueError(f"course {course!r}: {describe(error)}") from None
            rest["by_course"] = rest.get("by_course", {}) | {course: chosen}
        return rest | usual

    def for_course(self, course: str) -> Self:
        """These settings, with that course's policy as the only one."""
        own = self.by_course[course].model_dump() if course in self.by_course else {}
        return self.model_copy(update=own | {"by_course": {}})


def _with_courses(given: Any) -> list[tuple[str | None, Any]]:
    """Each value with the course that it is for, or None for all the others."""
    if isinstance(given, Mapping):
        return [*given.items()]
    pairs: list[tuple[str | None, Any]] = []
    for one in given if isinstance(given, list | tuple) else [given]:
        course, equals, value = one.rpartition("=") if isinstance(one, str) else ("", "", one)
        pairs.append((course if equals else None, value))
    return pairs
