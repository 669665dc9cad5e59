"""What either host must know of release 0.1.0, whose stores were in format 1."""

from collections.abc import Iterable

from learnstream.engine.dating import CLOCK_ERROR_SECONDS, seconds_of
from learnstream.engine.description import Description
from learnstream.engine.engine import Engine
from learnstream.engine.history import Arrival

FIXED_STARTER = "f197e7f06eac"
"""The id of that release's starter, a BKT that learnt nothing."""


def upgrades(engine: Engine, stored: Description) -> bool:
    """Whether the engine differs from the stored one only in having today's starter."""
    todays = stored | {"starter": Engine().describe()["starter"]}
    return stored["starter"] == FIXED_STARTER and not engine.differences(todays)


def came_in_time_order(history: Iterable[Arrival]) -> bool:
    """Whether format 1, which took events as they came, gave the state that their history gives."""
    latest = 0.0
    for event, arrived_at in history:
        if (moment := seconds_of(event)) is not None:
            if max(latest - moment, moment - (arrived_at or moment)) > CLOCK_ERROR_SECONDS:
                return False
            latest = max(latest, moment)
    return True
