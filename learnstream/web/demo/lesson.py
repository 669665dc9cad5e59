"""A simulated class that plays against a gateway, which chooses each student's next question."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import islice
from statistics import fmean
from typing import Any

from learnstream.remote import Connection, Remote
from learnstream.schemas.errors import OperationError
from learnstream.schemas.events import DEFAULT_COURSE, Event, dump_with_course
from learnstream.schemas.posttest import PostTestResult
from learnstream.simulation import SKILLS, SimulatedStudent, enrol
from learnstream.simulation.game import TEST
from learnstream.web.demo import ITEM_SKILLS, UNIT_TEST

_EVENTS_A_REQUEST = 2000
_ROUND_SECONDS = 4
_STUDENTS_KEPT = 48
_PENDING_SECONDS = 180
# A lesson began this long ago. Play up to the present passes at once, to give something to see.
_LIVE_HEAD_START, _WHOLE_LESSON = timedelta(minutes=40), timedelta(hours=12)
_CANDIDATES = [{"item": item, "skills": skills} for item, skills in ITEM_SKILLS.items()]


@dataclass
class _Player:
    """A simulated student, and what their game has heard about them."""

    student: SimulatedStudent
    events: int = 0
    stops: dict[str, str] = field(default_factory=dict)
    expected_score: float | None = None

    @cached_property
    def posttest(self) -> PostTestResult:
        """They sit it when this is first read."""
        return self.student.take_posttest()

    def turn(self, engine: Connection) -> list[Event]:
        """Play up to the answer to the next question; nothing if none is left to ask."""
        student, now = self.student, datetime.now(UTC)
        at = min(student.now, now)
        item = engine.next(student.student_id, candidates=_CANDIDATES, at=at).item
        if item is None:
            return []
        events: list[Event] = [] if self.events else [student.profile()]
        events += student.play_up_to(*ITEM_SKILLS[item], item)
        self.events += len(events)
        # Live play is sped up, so a student's own clock runs ahead of the real one.
        return [
            event.model_copy(update={"timestamp": now})
            if event.timestamp and event.timestamp > now
            else event
            for event in events
        ]

    def hear(self, news: dict[str, Any]) -> None:
        """Take in a prediction or a whole state."""
        for skill, status in news.get("skills", {}).items():
            self.stops.pop(skill, None)
            if status["stop"]:
                self.stops[skill] = status["reason"]
        if posttest := news.get("posttest"):
            self.expected_score = posttest["expected_score"]


class Lesson:
    """One simulated class at play. Each lesson enrols students that the gateway has not seen."""

    def __init__(self, remote: Remote, students: int, *, live: bool) -> None:
        self._remote, self._began = remote, datetime.now(UTC)
        self._engine = Connection(remote, DEFAULT_COURSE)
        earlier = sum(
            group["students"]
            for group in remote.call("/v1/class/groups")["groups"]
            if group["course"] == DEFAULT_COURSE and (group["name"] or "").startswith("sim-")
        )
        head_start = _LIVE_HEAD_START if live else _WHOLE_LESSON
        enrolled = enrol(earlier + students, start=self._began - head_start)
        self.groups = tuple(dict.fromkeys(one.group for one in enrolled if one.group))
        self._players = {one.student_id: _Player(one) for one in enrolled[earlier:]}
        self._live = live
        self.first_events: list[Event] = []
        """Those of the first few students."""
        self._firsts = {*islice(self._players, _STUDENTS_KEPT)}

    async def play(self) -> None:
        """Return when no student has a question left."""
        players = list(self._players.values())
        while await self._round([one for one in players if one.student.now < self._began]):
            pass
        while await self._round(players):
            await asyncio.sleep(_ROUND_SECONDS if self._live else 0)

    async def play_on(self) -> None:
        """Keep asking for ever, so that a student whose practice is resumed plays again."""
        while True:
            await self._round(list(self._players.values()))
            await asyncio.sleep(_ROUND_SECONDS)

    async def _round(self, players: list[_Player]) -> bool:
        events = [
            event for one in players for event in await asyncio.to_thread(one.turn, self._engine)
        ]
        self.first_events += (one for one in events if one.student_id in self._firsts)
        for start in range(0, len(events), _EVENTS_A_REQUEST):
            await self._send(events[start : start + _EVENTS_A_REQUEST])
        return bool(events)

    def results(self) -> list[dict[str, Any]]:
        """Each student's marks on the unit test, which they take when their play ends."""
        names, now = [item.name for item in TEST], datetime.now(UTC)
        return [
            {
                "type": "result",
                "event_id": "unit-test",
                "student_id": name,
                "test": UNIT_TEST["test"],
            }
            | {
                "timestamp": min(one.student.now, now),
                "marks": dict(zip(names, one.posttest.shares, strict=True)),
            }
            for name, one in self._players.items()
        ]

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
            records = map(dump_with_course, events)
            results = await asyncio.to_thread(self._remote.post, records, live=True)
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
        (player.expected_score, player.posttest.total or 0.0)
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
