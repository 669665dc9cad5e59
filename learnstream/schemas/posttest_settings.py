"""Settings of the post-test model's training."""

from typing import Literal, get_args

from pydantic import Field, field_validator

from learnstream.schemas.settings import Settings

Loss = Literal["single-task", "multi-task", "uncertainty"]
Attention = Literal["none", "simple", "matrix"]

DEFAULT_MODEL = "default"
VARIANTS: dict[str, tuple[Loss, Attention]] = {
    loss if attention == "none" else f"{loss}-{attention}": (loss, attention)
    for loss in get_args(Loss)
    for attention in get_args(Attention)
}
"""The nine networks of Geden et al. (AAAI 2020), by name."""


class PostTestSettings(Settings):
    """The post-test model."""

    posttest_model: str = Field(
        default=DEFAULT_MODEL,
        description="default, or one of the paper's networks: single-task, multi-task or "
        "uncertainty, with -simple or -matrix added for attention.",
    )
    posttest_grid: bool = Field(
        default=False,
        description="Choose the network's sizes and dropout from the paper's grid of 18.",
    )
    posttest_whole_play: bool = Field(
        default=False,
        description="Train the network as the paper does, on whole, unaltered plays alone.",
    )
    posttest_epochs: int = Field(
        default=500, ge=1, description="Most passes over the plays; training usually stops sooner."
    )

    @field_validator("posttest_model")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name != DEFAULT_MODEL and name not in VARIANTS:
            raise ValueError(f"must be one of {', '.join([DEFAULT_MODEL, *VARIANTS])}")
        return name
