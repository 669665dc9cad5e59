"""Recaps: derivations that are kept in memory, so that the next need redo only their end."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from learnstream.engine.dating import Lag, seconds_of
from learnstream.engine.engine import Engine
from learnstream.engine.history import Arrival, History, Placed, numbered
from learnstream.engine.learning import Learnt
from learnstream.engine.merging import is_copy
from learnstream.engine.state import StudentState
from learnstream.engine.timeline import Timeline, is_awaited, is_correction, with_grade
from learnstream.journal.courses import tagged_history
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.workload import work_of
from learnstream.tutoring.contents import Contents

LONG_HISTORY = 1024
"""Up to this many events, a history is derived whole, and others wait for that."""

_STEPS_APART = 256
_CHECKPOINTS = 16
_MOST_RECAPS = 16


class _Checkpoint(NamedTuple):
    steps: int
    state: StudentState
    timeline: Timeline


class Recap:
    """The `state` that a history gives, with its last few thousand steps and checkpoints in them.

    What comes before the checkpoint that `add` goes back to stays as earlier parameters gave it.
    """

    def __init__(
        self,
        engine: Engine,
        key: StudentKey,
        arrivals: Sequence[Arrival],
        learnt: Learnt,
        contents: Contents,
        version: object = None,
    ) -> None:
        history = History(tagged_history(contents, arrivals))
        self._engine, self._key, self._contents = engine, key, contents
        self._dating, self._timeline = history.dating, history.timeline
        self._placed, self._latest_play = history.placed, history.latest_play
        """The steps from the first checkpoint on."""
        self._checkpoints = [
            _Checkpoint(0, StudentState(), Timeline(renamed=history.timeline.renamed))
        ]
        self.is_long = len(arrivals) > LONG_HISTORY
        self.versions: list[tuple[int, Any]] = []
        """The host's name for the parameters that were used from each of these steps on."""
        self._step_from(0, learnt, version)

    def add(self, arrivals: Sequence[Arrival], learnt: Learnt, version: object = None) -> bool:
        """Take in the events that have come since.

        False if one is a correction, or is older than the checkpoints. The recap is then spoilt.
        """
        placed, first, timeline = self._placed, len(self._placed), self._timeline
        for arrival in tagged_history(self._contents, arrivals):
            event = self._dating(arrival)
            if is_correction(event) or event.type == "result":
                return False
            if is_awaited(event, timeline) or is_copy(event.event_id):
                return False
            if event.type == "response" and event.attempt_id:
                if (graded := with_grade(timeline.graded, event.attempt_id)) is None:
                    return False
                timeline = replace(timeline, graded=graded)
            moment = seconds_of(event) or self._latest_play
            self._latest_play = max(self._latest_play, moment)
            place = bisect_right(placed, moment, key=attrgetter("moment"))
            if not place and self._checkpoints[0].steps:
                return False
            placed.insert(place, Placed(moment, event, arrival.at))
            first = min(first, place)
            if seconds_of(event) == self._latest()[0]:
                timeline = replace(timeline, latest=0.0)
        self._timeline = replace(timeline, lag=self._latest()[1])
        self._step_from(self._checkpoints[0].steps + first, learnt, version)
        return True

    def _latest(self) -> tuple[float, Lag | None]:
        return self._dating.students.get(self._key, (0.0, None))

    def _step_from(self, step: int, learnt: Learnt, version: object) -> None:
        checkpoints = [one for one in self._checkpoints if one.steps <= step]
        (steps, state, timeline), first = checkpoints[-1], checkpoints[0].steps
        self.versions = [*(one for one in self.versions if one[0] < steps), (steps, version)]
        self.work = 0
        """Of the last pass."""
        for start in range(steps - first, len(self._placed), _STEPS_APART):
            part = self._placed[start : start + _STEPS_APART]
            events, timeline = numbered(part, timeline)
            states, came = {self._key: state}, [one.at for one in part]
            stepped = self._engine.step(states, events, learnt, came, contents=self._contents)
            state = stepped.states.get(self._key, state)
            self.work += sum(map(work_of, events))
            if len(part) == _STEPS_APART:
                reached = _Checkpoint(first + start + _STEPS_APART, state, timeline)
                checkpoints = [*checkpoints[-_CHECKPOINTS:], reached]
        del self._placed[: checkpoints[0].steps - first]
        self._checkpoints = checkpoints
        self._timeline = replace(self._timeline, attempts=timeline.attempts, graded=timeline.graded)
        self.state = replace(state, timeline=self._timeline)


class Kept(NamedTuple):
    """A recap of the journal as far as `position`. It holds while the host's `basis` is equal."""

    recap: Recap
    basis: object
    position: int


class Recaps:
    """Those of the long histories that were derived last."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Kept] = {}

    def take(self, student: Hashable, basis: object, until: int) -> Kept | None:
        """The student's recap, if it holds and has nothing from past that position."""
        kept = self._kept.pop(student, None)
        return kept if kept and kept.basis == basis and kept.position <= until else None

    def keep(self, student: Hashable, kept: Kept) -> None:
        if kept.recap.is_long:
            self._kept = dict([*self._kept.items(), (student, kept)][-_MOST_RECAPS:])

    def keep_only(self, holds: Callable[[Any, Kept], bool]) -> None:
        self._kept = {one: kept for one, kept in self._kept.items() if holds(one, kept)}
