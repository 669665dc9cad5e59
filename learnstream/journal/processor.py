"""Stepping forward through a journal: each event id once for its student."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Generic, TypeVar

import msgspec

from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learner, Learnt
from learnstream.engine.outcomes import Applied, Refused, repeat_outcome
from learnstream.engine.state import StudentState
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.identity import StudentKey

Name = TypeVar("Name", bound=Hashable)


class StepOnce(msgspec.Struct, Generic[Name], gc=False):
    """A step whose outcome is None for a repeat, with the marks to store beside the states."""

    states: dict[StudentKey, StudentState]
    outcomes: Sequence[Applied | Refused | None]
    seen: dict[Name, bytes]
    evidence: list[bytes]


def step_once(
    engine: Engine,
    states: Mapping[StudentKey, StudentState],
    events: Sequence[EventStruct],
    marks: Iterable[tuple[Name, bytes]],
    seen: Mapping[Name, bytes | None],
    arrivals: Sequence[float] | None = None,
    learnt: Learnt | Learner | None = None,
) -> StepOnce[Name]:
    """Step the events whose names are not in `seen`.

    Each event's mark is a name for its student and id together, and its content digest. Its
    arrival is the Unix time that the journal holds for it; events from a file have none.
    `learnt` is as in `Engine.step`.
    """
    repeats: dict[int, Refused | None] = {}
    newly_seen: dict[Name, bytes] = {}
    for place, (name, content) in enumerate(marks):
        if earlier := newly_seen.get(name) or seen.get(name):
            repeats[place] = repeat_outcome(earlier, content)
        # Nothing is kept for a course that is not served, so its events can be sent again.
        elif engine.serves(events[place].course):
            newly_seen[name] = content
    if not repeats:
        step = engine.step(states, events, learnt, arrivals, journalled=True)
        return StepOnce(step.states, step.outcomes, newly_seen, step.evidence)
    new = [place for place in range(len(events)) if place not in repeats]
    arrivals = arrivals and [arrivals[place] for place in new]
    step = engine.step(states, [events[place] for place in new], learnt, arrivals, journalled=True)
    return StepOnce(step.states, among_repeats(step.outcomes, repeats), newly_seen, step.evidence)


def among_repeats(
    outcomes: Sequence[Applied | Refused | None], repeats: Mapping[int, Refused | None]
) -> list[Applied | Refused | None]:
    """The outcomes of the new events, with those of the repeats back in their places."""
    new, places = iter(outcomes), range(len(outcomes) + len(repeats))
    return [repeats[place] if place in repeats else next(new) for place in places]
