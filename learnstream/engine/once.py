"""Stepping forward through a journal: each event id once, and only what is in time order.

A late event or a correction changes no model. It leaves its student *unsettled*, until the host
has `history.derive` work that student out again.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, TypeVar

import msgspec
from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.engine.learning.learner import Learner
from learnstream.engine.learning.learnt import Learnt
from learnstream.engine.outcomes import Applied, Refused, Step, repeat_outcome
from learnstream.engine.state import StudentState
from learnstream.engine.timeline import (
    CLOCK_ERROR_SECONDS,
    Timeline,
    dated_by_arrival,
    id_checksum,
    is_correction,
    with_attempt_numbered,
    with_grade,
    with_skills_renamed,
)
from learnstream.schemas.canonical import edited
from learnstream.schemas.event_structs import AnyEvent, AnyPlay, ResumeStruct
from learnstream.schemas.identity import StudentKey

Name = TypeVar("Name", bound=Hashable)

_NEW_STUDENT, _NEW_TIMELINE = StudentState(), Timeline()
_NOT_A_FIRST_ATTEMPT = 2


class StepOnce(msgspec.Struct, Generic[Name]):
    """A step whose outcome is None for a repeat, with the marks to store beside the states."""

    states: dict[StudentKey, StudentState]
    outcomes: list[Applied | Refused | None]
    seen: dict[Name, bytes]
    evidence: list[bytes]


def is_unsettled(state: StudentState) -> bool:
    """Whether the student has late events or corrections that only a derivation will show."""
    return state.timeline is not None and state.timeline.unsettled > 0


def step_once(
    engine: Engine,
    states: Mapping[StudentKey, StudentState],
    events: Sequence[AnyEvent],
    marks: Sequence[tuple[Name, bytes]],
    seen: Mapping[Name, bytes | None],
    arrivals: Sequence[float] | None = None,
    learnt: Learnt | Learner | None = None,
) -> StepOnce[Name]:
    """Step the events whose names are not in `seen`.

    Each event's mark is a name for its student and id together, and its content digest. Its
    arrival is the Unix time that the journal holds for it; events from a file have none.
    `learnt` is as in `Engine.step`.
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
        else:
            outcomes[place] = repeat_outcome(earlier, content)
    if len(new) < len(events):
        events = [events[place] for place in new]
        arrivals = arrivals and [arrivals[place] for place in new]
    step = _step_in_order(engine, states, events, arrivals, learnt)
    for number, outcome in enumerate(step.outcomes):
        outcomes[new[number]] = outcome
    return StepOnce(step.states, outcomes, newly_seen, step.evidence)


def _step_in_order(
    engine: Engine,
    states: Mapping[StudentKey, StudentState],
    events: Sequence[AnyEvent],
    arrivals: Sequence[float] | None,
    learnt: Learnt | Learner | None,
) -> Step:
    places: dict[StudentKey, _Place] = {}
    played: list[AnyPlay] = []
    late: list[int] = []
    for number, event in enumerate(events):
        key = event.course, event.student_id
        if (place := places.get(key)) is None:
            state = states.get(key, _NEW_STUDENT)
            place = places[key] = _Place(state.clock.latest, state.timeline)
        play, is_late = place.admit(event, arrivals[number] if arrivals else None)
        if is_late:
            late.append(number)
        played.append(play)
    step = engine.step(states, played, learnt, arrivals)
    for number in late:
        if isinstance(outcome := step.outcomes[number], Applied):
            outcome.record.late = True
    for key, place in places.items():
        if place.timeline and key in step.states:
            step.states[key] = replace(step.states[key], timeline=place.timeline)
    return step


class _Place(msgspec.Struct, gc=False):
    """Where one student stands in time while a batch is read."""

    latest: float
    timeline: Timeline | None

    def admit(self, event: AnyEvent, arrived_at: float | None) -> tuple[AnyPlay, bool]:
        """What the batch step is to be given for the event, and whether the event is late."""
        if is_correction(event):
            return self._held(event), False
        moment = self.latest
        if event.timestamp:
            moment = event.timestamp.timestamp()
            if arrived_at is not None and moment > arrived_at + CLOCK_ERROR_SECONDS:
                return self.admit(dated_by_arrival(event, arrived_at), None)
            if moment < self.latest - CLOCK_ERROR_SECONDS:
                return self._held(event), True
        if timeline := self.timeline:
            if timeline.awaited and id_checksum(event.event_id) in timeline.awaited:
                return self._held(event), False
            event = with_skills_renamed(event, timeline.renamed)
        if event.type == "response" and event.attempt_id:
            timeline = timeline or _NEW_TIMELINE
            if (graded := with_grade(timeline.graded, event.attempt_id)) is None:
                return self._held(event), False
            timeline = self.timeline = replace(timeline, graded=graded)
        if event.type == "response" and event.attempt is None:
            timeline = timeline or _NEW_TIMELINE
            event, attempts = with_attempt_numbered(event, timeline.attempts)
            self.timeline = replace(timeline, attempts=attempts)
        if moment > self.latest:
            self.latest = moment
        return event, False

    def _held(self, event: AnyEvent) -> AnyPlay:
        """A stand-in that takes a sequence number and gets a prediction, but decides nothing."""
        timeline = self.timeline or _NEW_TIMELINE
        self.timeline = replace(timeline, unsettled=timeline.unsettled + 1)
        if event.type == "response":
            retry = edited(event, attempt=_NOT_A_FIRST_ATTEMPT, group=None, timestamp=None)
            return with_skills_renamed(retry, timeline.renamed)
        return ResumeStruct(
            event_id=event.event_id, student_id=event.student_id, course=event.course, skills=()
        )
