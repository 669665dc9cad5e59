"""Settings of training."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from learnstream.schemas.posttest_settings import PostTestSettings
from learnstream.schemas.settings import Settings

BKT_PARAMETERS = ("prior", "learn", "guess", "slip", "forget")


class BKTSettings(Settings):
    """Bayesian knowledge tracing."""

    bkt_forgetting: bool = Field(default=False, description="Fit a chance of forgetting too.")
    bkt_per_item: bool = Field(default=False, description="Fit a guess and a slip for each item.")
    bkt_bound: list[str] = Field(
        default=[],
        description="Fix or bound a parameter of every skill: slip=0.1, or guess=0.1:0.3. "
        "Repeat for several.",
    )
    bkt_constrained: bool = Field(
        default=True,
        description="Keep guess and slip under 0.5 unless bounded otherwise, a right answer "
        "better evidence than a wrong one, and wrong answers from adding up to mastery.",
    )
    bkt_shrinkage: float = Field(
        default=5.0,
        ge=0,
        le=1e6,
        description="How many observations the pooled values count for in each skill's estimates.",
    )
    bkt_starts: int = Field(default=8, ge=1, le=1000, description="Starting points for EM.")

    def bkt_bounds(self) -> dict[str, tuple[float, float]]:
        """The lowest and highest value of each parameter that `bkt_bound` names."""
        return dict(map(_bound, self.bkt_bound))

    @model_validator(mode="after")
    def _bounds_can_hold(self) -> Self:
        lowest = dict.fromkeys(BKT_PARAMETERS, 0.0)
        lowest |= {name: low for name, (low, _) in self.bkt_bounds().items()}
        for first, second in (("guess", "slip"), ("learn", "forget")):
            if self.bkt_constrained and lowest[first] + lowest[second] > 1:
                raise ValueError(
                    f"bkt_bound: with {first} + {second} above 1, "
                    "a wrong answer would count for more than a right one"
                )
        return self


class TrainSettings(BKTSettings, PostTestSettings):
    """Training."""

    only: str | None = Field(
        default=None,
        description="The skill models to fit, such as bkt,pfm; posttest alone fits none. "
        "Default: bkt, pfm, logistic and lstm.",
    )
    seed: int = Field(
        default=0, ge=0, lt=2**32, description="The same seed and logs give the same bundle."
    )

    @field_validator("only", mode="before")
    @classmethod
    def _list_as_text(cls, names: object) -> object:
        return ",".join(map(str, names)) if isinstance(names, list | tuple) else names


def _bound(text: str) -> tuple[str, tuple[float, float]]:
    name, _, values = text.partition("=")
    if name.strip() not in BKT_PARAMETERS:
        raise ValueError(f"bkt_bound: {text!r} must begin with one of {', '.join(BKT_PARAMETERS)}")
    low, _, high = values.partition(":")
    try:
        bounds = float(low), float(high or low)
    except ValueError:
        raise ValueError(f"bkt_bound: write {text!r} like slip=0.1 or guess=0.1:0.3") from None
    if not 0 <= bounds[0] <= bounds[1] <= 1:
        raise ValueError(f"bkt_bound: {text!r} must lie from 0 to 1, the lower value first")
    return name.strip(), bounds
