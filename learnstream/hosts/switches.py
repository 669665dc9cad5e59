"""Which models and policy are active. Only `rebuild` changes that."""

from collections.abc import Iterable

import msgspec

from learnstream.engine.description import Description as Description
from learnstream.engine.engine import Engine
from learnstream.engine.outcomes import Applied
from learnstream.hosts.memory import MemoryHost
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.event_structs import PlayStruct

Chances = dict[tuple[str, str, str], float]
"""What was predicted for answers, by course, student and event id."""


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


def chances_of(replay: MemoryHost, log: Iterable[PlayStruct]) -> Chances:
    """Play the log, and keep what was predicted for each answer."""
    return {
        (event.course, event.student_id, event.event_id): outcome.record.response.predicted
        for event, outcome in replay.run(log)
        if isinstance(outcome, Applied) and outcome.record.response
    }
