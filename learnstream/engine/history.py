"""A student's history: their events put in time order and corrected, and the state that gives."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.engine.outcomes import Applied
from learnstream.engine.state import LastDecision, SkillState, StudentState
from learnstream.engine.timeline import (
    Timeline,
    dated_by_arrival,
    id_checksum,
    is_correction,
    seconds_of,
    with_attempt_numbered,
    with_skills_renamed,
)
from learnstream.schemas.attempts import RecentAttempts
from learnstream.schemas.canonical import edited
from learnstream.schemas.event_structs import AnyCorrection, AnyEvent, AnyPlay
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Decision

_EVENTS_AT_ONCE = 2048


class Arrival(NamedTuple):
    """An event in a journal, and the Unix time at which it came; None for one from a file."""

    event: AnyEvent
    at: float | None = None


class Corrections:
    """One student's voids, regrades and renames, given in time order, to apply to their play."""

    def __init__(self, corrections: Sequence[AnyCorrection] = ()) -> None:
        self._voided = {one.target for one in corrections if one.type == "void"}
        self._grades: dict[str, bool] = {}
        self._renamed: dict[str, str] = {}
        self._attempts: RecentAttempts = ()
        for one in corrections:
            if one.type == "regrade" and one.event_id not in self._voided:
                self._grades[one.target] = one.correct
            elif one.type == "rename" and one.event_id not in self._voided:
                earlier = self._renamed.items()
                moved = {old: one.to if new == one.skill else new for old, new in earlier}
                self._renamed = {one.skill: one.to} | moved
        self._awaited = (self._voided | self._grades.keys()) - {one.event_id for one in corrections}

    def applied_to(self, event: AnyPlay) -> AnyPlay | None:
        """The student's next event in time order as it counts; None if it is voided."""
        self._awaited.discard(event.event_id)
        if event.event_id in self._voided:
            return None
        if event.type == "response" and event.event_id in self._grades:
            event = edited(event, correct=self._grades[event.event_id])
        if self._renamed:
            event = with_skills_renamed(event, self._renamed)
        event, self._attempts = with_attempt_numbered(event, self._attempts)
        return event

    def timeline(self, derivations: int) -> Timeline:
        """What the events after those seen so far must be checked against."""
        awaited = frozenset(map(id_checksum, self._awaited))
        return Timeline(0, derivations, awaited, self._renamed, self._attempts)


class History:
    """One student's journal entries, without repeated ids, as they count.

    An undated event stays after all that arrived before it, and ties keep their order of arrival.
    """

    def __init__(self, arrivals: Iterable[Arrival]) -> None:
        placed, latest = [], 0.0
        for event, at in arrivals:
            event = dated_by_arrival(event, at)
            moment = seconds_of(event) or latest
            if not is_correction(event):
                latest = max(latest, moment)
            placed.append((moment, event, at))
        placed.sort(key=lambda entry: entry[0])
        self.corrections = Corrections(_corrections(event for _, event, _ in placed))
        self.events: list[AnyPlay] = []
        """What the models read, in time order."""
        self.arrivals: list[float | None] = []
        """When each of `events` came."""
        for _, event, at in placed:
            if not is_correction(event) and (counted := self.corrections.applied_to(event)):
                self.events.append(counted)
                self.arrivals.append(at)


class Derived(NamedTuple):
    """A student's state as their history gives it, and the decisions that are news."""

    state: StudentState
    decisions: list[Decision]


def derive(
    engine: Engine, key: StudentKey, state: StudentState, arrivals: Iterable[Arrival]
) -> Derived:
    """The state that the student's whole history gives, in the generation after that of `state`."""
    history, derived = History(arrivals), StudentState(generation=state.generation + 1)
    for reached, _ in _stepped(engine, key, history, derived):
        derived = reached
    derivations = state.timeline.derivations if state.timeline else 0
    # With every event that named a group voided, the teacher must still hear that stops are lifted.
    group = derived.group or state.group
    derived = replace(derived, group=group, timeline=history.corrections.timeline(derivations + 1))
    derived = _with_stops_lifted(engine, key, state, derived)
    news = [
        decision.model_copy(update={"group": group})
        for decision in engine.decisions(key, derived)
        if decision.reason != (was.reason if (was := state.skills.get(decision.skill)) else None)
    ]
    return Derived(derived, news)


def trajectory(
    engine: Engine, key: StudentKey, arrivals: Iterable[Arrival]
) -> Iterator[tuple[Arrival, Applied]]:
    """Each event of the student's corrected history, with the outputs that it gives now."""
    for _, steps in _stepped(engine, key, History(arrivals), StudentState()):
        yield from steps


def corrected_log(events: Iterable[AnyEvent], corrections: Iterable[AnyEvent]) -> Iterator[AnyPlay]:
    """A log of many students, which is in time order and has no repeats, as it counts.

    `corrections` is read first: the same log, or at least its voids, regrades and renames.
    """
    gathered: dict[StudentKey, list[AnyCorrection]] = {}
    for one in _corrections(corrections):
        gathered.setdefault((one.course, one.student_id), []).append(one)
    students = {key: Corrections(own) for key, own in gathered.items()}
    for event in events:
        if is_correction(event):
            continue
        key = event.course, event.student_id
        if key not in students and event.type == "response" and event.attempt is None:
            students[key] = Corrections()
        if counted := students[key].applied_to(event) if key in students else event:
            yield counted


def _corrections(events: Iterable[AnyEvent]) -> list[AnyCorrection]:
    return [event for event in events if is_correction(event)]


def _stepped(
    engine: Engine, key: StudentKey, history: History, state: StudentState
) -> Iterator[tuple[StudentState, list[tuple[Arrival, Applied]]]]:
    for start in range(0, len(history.events), _EVENTS_AT_ONCE):
        part = slice(start, start + _EVENTS_AT_ONCE)
        step = engine.step({key: state}, history.events[part])
        state = step.states.get(key, state)
        pairs = zip(
            map(Arrival, history.events[part], history.arrivals[part]), step.outcomes, strict=True
        )
        yield state, [(one, outcome) for one, outcome in pairs if isinstance(outcome, Applied)]


def _with_stops_lifted(
    engine: Engine, key: StudentKey, old: StudentState, new: StudentState
) -> StudentState:
    """Gives a decision that lifts the stop to each skill that had a decision and now has none.

    A skill with no answers left stays in the state for this alone, with no knowledge.
    """
    lifted = {
        name: was.decision
        for name, was in old.skills.items()
        if was.decision and not (name in new.skills and new.skills[name].decision)
    }
    forecasts = engine.predict(key, new, [(None, (name,)) for name in lifted]) if lifted else []
    skills = dict(new.skills)
    for (name, was), forecast in zip(lifted.items(), forecasts, strict=True):
        now = forecast.skills[name]
        lift = LastDecision(
            None, was.event_id, new.seq, now.attempts, now.p_correct, now.p_mastery, new.group
        )
        skills[name] = replace(skills.get(name, SkillState(knowledge=b"")), decision=lift)
    return replace(new, skills=skills)
