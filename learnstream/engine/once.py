"""Applying each event id once per student, wherever the ids are kept."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from learnstream.engine.engine import Engine
from learnstream.engine.outcomes import CONFLICT, Applied, Refused
from learnstream.engine.state import StudentState
from learnstream.schemas.events import Event
from learnstream.schemas.identity import StudentKey

Name = TypeVar("Name", bound=Hashable)


class StepOnce(NamedTuple, Generic[Name]):
    """A step whose outcome is None for a repeat, with the marks to store beside the states."""

    states: dict[StudentKey, StudentState]
    outcomes: list[Applied | Refused | None]
    seen: dict[Name, bytes]


def step_once(
    engine: Engine,
    states: Mapping[StudentKey, StudentState],
    events: Sequence[Event],
    marks: Sequence[tuple[Name, bytes]],
    seen: Mapping[Name, bytes | None],
) -> StepOnce[Name]:
    """Step the events whose names are not in `seen`.

    Each event's mark is a name for its student and id together, and its content digest.
    """
    outcomes: list[Applied | Refused | None] = [None] * len(events)
    newly_seen: dict[Name, bytes] = {}
    new: list[int] = []
    for place, (name, content) in enumerate(marks):
        earlier = newly_seen.get(name) or seen.get(name)
        if earlier is None:
            new.append(place)
            # Nothing is kept for a course that is not served, so its events can be sent again.
            if engine.serves(events[place].course):
                newly_seen[name] = content
        elif earlier != content:
            outcomes[place] = CONFLICT
    step = engine.step(states, [events[place] for place in new])
    for place, outcome in zip(new, step.outcomes, strict=True):
        outcomes[place] = outcome
    return StepOnce(step.states, outcomes, newly_seen)
