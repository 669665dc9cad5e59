"""The latest decisions from the decisions topic, for streams to follow and to resume in."""

import re
from collections import deque
from itertools import takewhile
from secrets import token_hex
from typing import NamedTuple

from learnstream.engine.engine import Engine
from learnstream.engine.state import StudentState
from learnstream.runtime.announcing import correction
from learnstream.runtime.host import Announcement, Audience
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Decision, Reason

_KEPT = 50_000


class _Entry(NamedTuple):
    position: int
    key: bytes
    course: str
    student_id: str
    group: str | None
    record: bytes


class RecentDecisions:
    """A cursor is this object's identity and a position, so no other gateway can mistake it."""

    def __init__(self) -> None:
        self._identity, self._end = token_hex(4), 0
        self._entries: deque[_Entry] = deque()

    @property
    def cursor(self) -> str:
        return f"{self._identity}-{self._end}"

    def add(self, key: bytes, decision: Decision, record: bytes) -> None:
        self._end += 1
        self._entries.append(
            _Entry(self._end, key, decision.course, decision.student_id, decision.group, record)
        )
        while self._entries[0].position <= self._end - _KEPT:
            self._entries.popleft()

    def forget(self, keys: set[bytes]) -> None:
        """Drop the decisions that an erasure has removed from the topic."""
        self._entries = deque(entry for entry in self._entries if entry.key not in keys)

    def after(self, cursor: str | None, audience: Audience) -> list[Announcement] | None:
        """None if the cursor is not ours, or is older than what is kept."""
        known = re.fullmatch(rf"{self._identity}-([0-9]{{1,18}})", cursor or "")
        if not known or not self._end - _KEPT <= (position := int(known[1])) <= self._end:
            return None
        newer = takewhile(lambda entry: entry.position > position, reversed(self._entries))
        return [
            Announcement(f"{self._identity}-{entry.position}", entry.record)
            for entry in reversed(list(newer))
            if entry.course == audience.course
            and audience.student_id in (None, entry.student_id)
            and (audience.groups is None or entry.group in audience.groups)
        ]


class _EarlierStop(NamedTuple):
    """What a listener may have been told under an earlier model."""

    generation: int = 0
    seq: int = 0
    event_id: str = ""
    reason: Reason | None = "limit"


def current_decisions(
    engine: Engine, key: StudentKey, state: StudentState, *, resuming: bool
) -> list[Decision]:
    """A listener that was away during a rebuild is also told which skills are not stopped."""
    decisions = engine.decisions(key, state)
    if resuming and state.generation > 1:
        undecided = (name for name, skill in state.skills.items() if skill.decision is None)
        lifted = (correction(engine, key, state, name, _EarlierStop()) for name in undecided)
        decisions += filter(None, lifted)
    return sorted(decisions, key=lambda decision: decision.seq)
