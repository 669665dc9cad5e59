"""A simulated class that plays against a gateway, and leaves a skill when it is told to stop."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from learnstream.schemas.errors import OperationError
from learnstream.schemas.events import DEFAULT_COURSE, Event
from learnstream.simulation import SKILLS, SimulatedStudent, enrol
from learnstream.web.remote import Remote

_LESSON_EVENTS = 360
_EVENTS_A_REQUEST = 2000
_HEAD_START_ROUNDS = 30
_ROUND_SECONDS = 4
_PENDING_SECONDS = 180


@dataclass
class _Player:
    student: SimulatedStudent
    events: int = 0
    stops: dict[str, str] = field(default_factory=dict)
    expected_score: float | None = None

    @property
    def playing(self) -> bool:
        return self.events < _LESSON_EVENTS and len(self.stops) < len(SKILLS)

    def turn(self) -> list[Event]:
        """Play up to the next answer, whose reply may hold a stop."""
        events: list[Event] = [] if self.events else [self.student.profile()]
        while not events or events[-1].type != "response":
            events.append(self.student.step(self.stops))
        self.events += len(events)
        return events

    def hear(self, news: dict[str, Any]) -> None:
        """Take in a prediction or a whole state."""
        for skill, status in news.get("skills", {}).items():
            self.stops.pop(skill, None)
            if status["stop"]:
                self.stops[skill] = status["reason"]
        if posttest := news.get("posttest"):
            self.expected_score = posttest["expected_score"]


class Lesson:
    """Each run enrols students that the gateway has not seen."""

    def __init__(self, remote: Remote, students: int, *, live: bool) -> None:
        self._remote = remote
        earlier = sum(
            group["students"]
            for group in remote.groups()
            if group["course"] == DEFAULT_COURSE and (group["name"] or "").startswith("sim-")
        )
        enrolled = enrol(earlier + students)
        self.groups = tuple(dict.fromkeys(one.group for one in enrolled if one.group))
        self._players = {one.student_id: _Player(one) for one in enrolled[earlier:]}
        self._live = live

    async def play(self) -> None:
        """Live, the first half of the lesson passes at once, so there is something to see."""
        rounds = 0
        while playing := [player for player in self._players.values() if player.playing]:
            events = [event for player in playing for event in player.turn()]
            for start in range(0, len(events), _EVENTS_A_REQUEST):
                await self._send(events[start : start + _EVENTS_A_REQUEST])
            rounds += 1
            if self._live and rounds > _HEAD_START_ROUNDS:
                await asyncio.sleep(_ROUND_SECONDS)

    def summary(self) -> str:
        players = list(self._players.values())
        stops = Counter(reason for player in players for reason in player.stops.values())
        counts = [f"{count} {reason}" for reason, count in stops.most_common()]
        counts.append(f"{len(players) * len(SKILLS) - stops.total()} not stopped")
        spinning = Counter(
            player.student.learns for player in players if "wheel_spinning" in player.stops.values()
        )
        learners = Counter(player.student.learns for player in players)
        lines = [
            f"Simulated class: {len(players)} students, "
            f"{sum(player.events for player in players)} events. None of it is real data.",
            f"Skills at the end: {', '.join(counts)}.",
            f"Wheel-spinning on some skill: {spinning[False]} of the {learners[False]} students "
            f"who never learn, and {spinning[True]} of the {learners[True]} others.",
        ]
        return "\n".join(lines + _posttest_lines(players))

    async def _send(self, events: list[Event]) -> None:
        """A pending event is sent again; as a duplicate, it then brings the student's state."""
        give_up_at = time.monotonic() + _PENDING_SECONDS
        while events:
            if time.monotonic() > give_up_at:
                raise OperationError("events stay pending; check that the gateway's workers run")
            results = await asyncio.to_thread(self._remote.post, events)
            pending = []
            for event, result in zip(events, results, strict=True):
                if result["status"] == "rejected":
                    raise OperationError(f"the gateway rejected an event: {result['cause']}")
                if result["status"] == "pending":
                    pending.append(event)
                else:
                    self._players[event.student_id].hear(result["state"] or result["outputs"][0])
            if events := pending:
                await asyncio.sleep(1)


def _posttest_lines(players: list[_Player]) -> list[str]:
    pairs = [
        (player.expected_score, player.student.take_posttest().total or 0.0)
        for player in players
        if player.expected_score is not None
    ]
    if not pairs:
        return []
    mean = fmean(score for _, score in pairs)
    error = fmean(abs(expected - score) for expected, score in pairs)
    baseline = fmean(abs(mean - score) for _, score in pairs)
    return [
        f"Post-test: expected scores were off by {error:.1f} marks on average; "
        f"the class's mean would be off by {baseline:.1f}."
    ]
