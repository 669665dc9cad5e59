"""A student's history: their events put in time order and corrected, and the state that gives."""

from collections.abc import Iterable, Iterator
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from learnstream.engine.dating import CLOCK_ERROR_SECONDS, Dating, seconds_of
from learnstream.engine.dating import Arrival as Arrival
from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learnt
from learnstream.engine.merging import is_copy, origin
from learnstream.engine.outcomes import Applied
from learnstream.engine.state import StudentState
from learnstream.engine.timeline import (
    Timeline,
    id_checksum,
    is_correction,
    moved_by,
    with_attempt_numbered,
    with_grade,
    with_skills_renamed,
)
from learnstream.schemas.event_structs import (
    EnrolStruct,
    EventStruct,
    PlayStruct,
    RenameStruct,
    ResultStruct,
)
from learnstream.schemas.identity import StudentKey
from learnstream.tutoring.contents import NO_CONTENTS, Contents

_EVENTS_AT_ONCE = 2048

_Step = PlayStruct | EnrolStruct | ResultStruct


class Placed(NamedTuple):
    """A step of a history: the time that it is sorted by, the corrected event, and its arrival."""

    moment: float
    event: _Step
    at: float | None


class History:
    """One student's journal entries, without repeated ids, as they count.

    An undated event stays after all that arrived before it, and ties keep their order of arrival.
    """

    def __init__(self, arrivals: Iterable[Arrival]) -> None:
        self.placed: list[Placed] = []
        """Play, enrolments and results in time order, with the voids and regrades applied."""
        self.dating = dating = Dating()
        dated = [Arrival(dating(one), one.at) for one in arrivals]
        moments, ordered, self.latest_play = _in_time_order(dated)
        awaited = _follow_merges(ordered)
        voided = _voided([event for event, _ in ordered])
        standing = [event for event, _ in ordered if event.event_id not in voided]
        grades, regrading = _grades(standing)
        renamed = _present_names(event for event in standing if event.type == "rename")
        # A result that mends another's date may be dated before it, so these go by arrival.
        results = {
            one.test: one.event_id
            for one, _ in dated
            if one.type == "result" and one.event_id not in voided
        }
        for moment, (event, at) in zip(moments, ordered, strict=True):
            if event.event_id in voided:
                continue
            if event.type == "enrol" or event.type == "result":
                if event.type == "enrol" or results[event.test] == event.event_id:
                    self.placed.append(Placed(moment, event, at))
            elif not is_correction(event) and event.event_id not in regrading:
                if event.type == "response" and event.event_id in grades:
                    event = replace(event, correct=grades[event.event_id])
                self.placed.append(Placed(moment, event, at))
        self.steps, timeline = numbered(self.placed, Timeline(renamed=renamed))
        self.arrivals = [one.at for one in self.placed]
        self.events = [*_play_of(self.steps)]
        """The play alone, which is what the models read."""
        latest, lag = next(iter(dating.students.values()), (0.0, None))
        is_on_the_clock = any(
            seconds_of(event) == latest for event in reversed(self.steps) if event.type != "enrol"
        )
        self.timeline = replace(
            timeline,
            awaited=tuple(sorted(map(id_checksum, awaited))),
            lag=lag,
            moved=b"".join(moved_by(event) for event, _ in ordered),
            latest=0.0 if is_on_the_clock else latest,
        )
        """What later events must be checked against."""


def numbered(placed: Iterable[Placed], timeline: Timeline) -> tuple[list[_Step], Timeline]:
    """The steps with their attempts numbered and their skills renamed, and the timeline after."""
    steps, attempts, graded = list[_Step](), timeline.attempts, timeline.graded
    for _, event, _ in placed:
        if event.type != "enrol" and event.type != "result":
            if event.type == "response" and event.attempt_id:
                graded = with_grade(graded, event.attempt_id) or graded
            event, attempts = with_attempt_numbered(event, attempts)
            event = with_skills_renamed(event, timeline.renamed)
        steps.append(event)
    return steps, replace(timeline, attempts=attempts, graded=graded)


def state_of(
    engine: Engine,
    key: StudentKey,
    arrivals: Iterable[Arrival],
    learnt: Learnt | None,
    contents: Contents = NO_CONTENTS,
) -> StudentState:
    """The state that a student's whole history gives."""
    history, state = History(arrivals), StudentState()
    for reached, _ in _stepped(engine, key, history, learnt, contents):
        state = reached
    return replace(state, timeline=history.timeline)


def trajectory(
    engine: Engine,
    key: StudentKey,
    arrivals: Iterable[Arrival],
    learnt: Learnt | None = None,
    contents: Contents = NO_CONTENTS,
) -> Iterator[tuple[Arrival, Applied]]:
    """Each event of the student's corrected history, with the outputs that it gives now."""
    for _, steps in _stepped(engine, key, History(arrivals), learnt, contents):
        yield from steps


def corrected_log(log: Iterable[EventStruct]) -> Iterator[PlayStruct]:
    """The play of `corrected_steps`."""
    return _play_of(corrected_steps(log))


def _play_of(steps: Iterable[_Step]) -> Iterator[PlayStruct]:
    return (one for one in steps if one.type != "enrol" and one.type != "result")


def corrected_steps(log: Iterable[EventStruct]) -> Iterator[_Step]:
    """A log of many students as it counts. It is read up to three times, so it is no iterator.

    A student with corrections, late events or unnumbered attempts gets their corrected history,
    in the places that their events had. Everyone else's events pass unchanged, repeats included.
    """
    own: dict[StudentKey, dict[str, EventStruct]] = {key: {} for key in _needing_correction(log)}
    for event in log if own else ():
        if (by_id := own.get((event.course, event.student_id))) is not None:
            by_id.setdefault(event.event_id, event)
    histories = {key: iter(History(map(Arrival, own[key].values())).steps) for key in own}
    for event in log:
        if history := histories.get((event.course, event.student_id)):
            yield from islice(history, 1)
        elif not is_correction(event):
            yield event


def _needing_correction(log: Iterable[EventStruct]) -> set[StudentKey]:
    found: set[StudentKey] = set()
    latest: dict[StudentKey, float] = {}
    for event in log:
        key, moment = (event.course, event.student_id), seconds_of(event)
        if (
            is_correction(event)
            or event.type == "result"
            or (event.type == "response" and (event.attempt is None or event.attempt_id))
        ):
            found.add(key)
        elif moment is not None:
            if moment > (highest := latest.get(key, 0.0)):
                latest[key] = moment
            elif moment < highest - CLOCK_ERROR_SECONDS:
                found.add(key)
    return found


def _in_time_order(arrivals: Iterable[Arrival]) -> tuple[list[float], list[Arrival], float]:
    """The times that they are sorted by, the events, and the latest time of any play."""
    # Undated play goes by the play before it alone, so that a correction's date moves none of it.
    placed, latest, latest_play = [], 0.0, 0.0
    for event, at in arrivals:
        if event.type == "enrol":  # Its date only ranks it among enrolments.
            placed.append((latest_play, Arrival(event, at)))
            continue
        corrects = is_correction(event)
        moment = seconds_of(event) or (latest if corrects else latest_play)
        latest = max(latest, moment)
        if not corrects:
            latest_play = max(latest_play, moment)
        elif event.sender_timestamp:  # Mending a fast clock must not put it before an earlier one.
            moment = latest
        placed.append((moment, Arrival(event, at)))
    placed.sort(key=itemgetter(0))
    return [moment for moment, _ in placed], [arrival for _, arrival in placed], latest_play


def _voided(events: list[EventStruct]) -> set[str]:
    """A teacher's void spares enrolments, or one sent ahead would keep a student in her class."""
    enrolments = {event.event_id for event in events if event.type == "enrol"}
    return {
        event.target
        for event in events
        if event.type == "void"
        and not (event.target in enrolments and (event.made_by or "").startswith("teacher"))
    }


def _follow_merges(arrivals: list[Arrival]) -> set[str]:
    """Aim corrections of another account's events at their copies. Gives the targets not found.

    Those stay awaited, since the student may yet send an event of their own under such an id.
    """
    ids = dict.fromkeys(event.event_id for event, _ in arrivals)
    copies = {origin(one): one for one in ids if is_copy(one)}
    missing = set()
    for place, (event, at) in enumerate(arrivals):
        if (event.type == "void" or event.type == "regrade") and event.target not in ids:
            missing.add(event.target)
            if copy := copies.get(origin(event.target)):
                arrivals[place] = Arrival(replace(event, target=copy), at)
    return missing


def _grades(events: Iterable[EventStruct]) -> tuple[dict[str, bool], dict[str, str]]:
    """The last mark of each regraded id; and for each answer that only regrades, its attempt's."""
    marks: list[tuple[str, bool]] = []
    firsts: dict[str, str] = {}
    regrading: dict[str, str] = {}
    for event in events:
        if event.type == "regrade":
            marks.append((event.target, event.correct))
        elif event.type == "response" and event.attempt_id:
            first = firsts.setdefault(event.attempt_id, event.event_id)
            if first != event.event_id:
                regrading[event.event_id] = first
                marks.append((first, event.correct))
    return {regrading.get(target, target): correct for target, correct in marks}, regrading


def _present_names(renames: Iterable[RenameStruct]) -> dict[str, str]:
    names: dict[str, str] = {}
    for rename in renames:
        moved = {old: rename.to if new == rename.skill else new for old, new in names.items()}
        names = {rename.skill: rename.to} | moved
    return names


def _stepped(
    engine: Engine, key: StudentKey, history: History, learnt: Learnt | None, contents: Contents
) -> Iterator[tuple[StudentState, list[tuple[Arrival, Applied]]]]:
    state = StudentState()
    for start in range(0, len(history.steps), _EVENTS_AT_ONCE):
        part = slice(start, start + _EVENTS_AT_ONCE)
        step = engine.step(
            {key: state}, history.steps[part], learnt, history.arrivals[part], contents=contents
        )
        state = step.states.get(key, state)
        pairs = zip(
            map(Arrival, history.steps[part], history.arrivals[part]), step.outcomes, strict=True
        )
        yield state, [(one, outcome) for one, outcome in pairs if isinstance(outcome, Applied)]
