"""Who has been idle since a date. An erasure is for good, so any doubt keeps the student."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from learnstream.engine.dating import CLOCK_ERROR_SECONDS, Dating, seconds_of
from learnstream.engine.history import Arrival
from learnstream.schemas.identity import StudentKey

_AMENDMENTS = ("void", "regrade", "rename", "result")


class Retention(NamedTuple):
    """A rule that keeps those who have had an event since a Unix time."""

    since: float
    by_timestamps: bool = False
    """Whether an old timestamp outweighs a recent arrival. It may be a clock that was reset."""

    def is_idle(self, history: Iterable[Arrival]) -> bool:
        """Whether this is the history of a student to erase."""
        activity = Activity(self)
        activity.add(history)
        return not all(activity.students().values())


class Activity:
    """Reads a journal in order, and finds whom a rule keeps."""

    def __init__(self, rule: Retention) -> None:
        self._rule, self._dating = rule, Dating()
        self._played: dict[StudentKey, bool] = {}
        self._amended: dict[StudentKey, bool] = {}

    def add(self, arrivals: Iterable[Arrival]) -> None:
        for arrival in arrivals:
            event = arrival.event
            found = self._amended if event.type in _AMENDMENTS else self._played
            if not found.get(key := (event.course, event.student_id)):
                found[key] = self._is_recent(arrival)

    def students(self) -> dict[StudentKey, bool]:
        """Whether each is kept. Amendments are others' work, and count only if there is no more."""
        return self._amended | self._played

    def _is_recent(self, arrival: Arrival) -> bool:
        (since, by_timestamps), stated = self._rule, seconds_of(arrival.event)
        # This guards against a wrong clock on the server. A date still ahead tells nothing.
        if stated is not None and since <= stated <= time.time() + CLOCK_ERROR_SECONDS:
            return True
        moment = seconds_of(self._dating(arrival)) if by_timestamps else None
        moment = moment or arrival.at
        return moment is None or moment >= since
