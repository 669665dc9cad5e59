"""Which models and policy are active. Only `rebuild` changes that."""

from collections.abc import Iterable
from typing import Any

import msgspec

from learnstream.engine.engine import Engine
from learnstream.schemas.errors import InputError, OperationError

Description = dict[str, Any]


class Switch(msgspec.Struct, frozen=True):
    """Number 0 is what the first worker served, and each rebuild adds one."""

    number: int
    engine: Description
    partitions: int

    def generation(self, erasures: int) -> int:
        return 1 + self.number + erasures


def describe(engine: Engine) -> Description:
    """The engine's description as it reads back from storage, so that the two compare equal."""
    return msgspec.json.decode(msgspec.json.encode(engine.describe()), type=Description)


def check_active(active: Description, engine: Engine) -> None:
    """Raise unless this engine gives the same outputs as the active one."""
    if differences := "; ".join(engine.differences(active)):
        raise OperationError(
            f"other models or settings are active: {differences}. Start with the active ones, or "
            "switch every student to these by running `learnstream rebuild` with the same options"
        )


def check_courses_kept(courses: Iterable[str], engine: Engine) -> None:
    """Raise if a switch to this engine would leave the students of a course without a model."""
    if dropped := sorted({course for course in courses if not engine.serves(course)}):
        raise InputError(
            f"no --model serves course {', '.join(map(repr, dropped[:10]))}, which has students; "
            "give a bundle for each course, or --drop-courses to stop serving these"
        )


def name_bundles(description: Description) -> str:
    """The bundles of a description, for a person."""
    named = [f"bundle {id_} for {course!r}" for course, id_ in description["bundles"].items()]
    return " and ".join(named) or f"the starter bundle {description['starter']}"
