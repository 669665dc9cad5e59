"""What the class page keeps of a state, and the rules that say who is stuck or struggling."""

import sys
from datetime import UTC, datetime
from math import isnan, nan
from struct import Struct
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from learnstream.engine.arrays import Bools, Ints
from learnstream.engine.practice import Practice
from learnstream.engine.state import StudentState
from learnstream.schemas.outputs import Reason
from learnstream.web.classroom.views import Standing

STANDINGS: tuple[Standing, ...] = get_args(Standing)
STUCK, STRUGGLING, DUE, PRACTISING, STOPPED, MASTERED = range(len(STANDINGS))

Pairs = NDArray[np.void]
"""One record for each student and skill that they have practised. Unknown times are NaN."""
_FIELDS = {
    "attempts": "i",
    "history": "q",
    "reason": "b",
    "at": "d",
    "decided_at": "d",
    "review_at": "d",
    "item_bytes": "B",
}
PAIR = np.dtype(list(_FIELDS.items()))

_PACK = Struct("=" + "".join(_FIELDS.values())).pack
_REASONS = {reason: code for code, reason in enumerate([None, *get_args(Reason)])}


class Slump(NamedTuple):
    """A run of answers that is mostly wrong, and has not ended in two right ones."""

    window: int
    fewest_answers: int
    most_right: float

    def holds(self, practice: Practice) -> Bools:
        asked = np.minimum(practice.attempts, self.window)
        mostly_wrong = practice.rights_in_last(self.window) <= self.most_right * asked
        return (asked >= self.fewest_answers) & mostly_wrong & ~practice.ends_in_streak(2)


ON_ONE_SKILL = Slump(window=10, fewest_answers=5, most_right=0.4)
ACROSS_SKILLS = Slump(window=12, fewest_answers=8, most_right=1 / 3)


class Summary(NamedTuple):
    """All that a class view needs of one state. It holds at any time, and under any parameters."""

    student_id: str
    group: str | None
    seq: int
    active_at: float | None
    practised_at: float | None
    attempts: int
    history: int
    play: bytes
    peak: float | None
    skills: tuple[str, ...]
    pairs: bytes
    """A `PAIR` for each of `skills`."""
    items: bytes
    """The `SkillState.items` of each of `skills`, end to end."""


def summarise(student_id: str, state: StudentState) -> Summary:
    """The summary of a student's state."""
    skills = state.skills
    if not all(skill.attempts or skill.is_practised for skill in skills.values()):
        skills = {name: skill for name, skill in skills.items() if skill.is_practised}
    # Half a million pairs pass through here, and `struct` packs them thrice as fast as numpy.
    pairs = [
        _PACK(
            skill.attempts,
            skill.history,
            _REASONS[(last := skill.decision) and last.reason],
            skill.practised_at or nan,
            (last and last.at) or nan,
            skill.review_at or nan,
            len(skill.items),
        )
        for skill in skills.values()
    ]
    return Summary(
        student_id,
        state.group,
        state.seq,
        state.active_at,
        state.practised_at,
        state.attempts,
        state.history,
        state.play,
        state.peak,
        tuple(map(sys.intern, skills)),
        b"".join(pairs),
        b"".join([skill.items for skill in skills.values()]),
    )


def standings(pairs: Pairs, now: float) -> Ints:
    """Each pair's place in `STANDINGS`."""
    practice, reason = Practice(pairs["attempts"], pairs["history"]), pairs["reason"]
    mastered = reason == _REASONS["mastered"]
    asked = np.minimum(practice.attempts, ON_ONE_SKILL.window)
    half_wrong = 2 * practice.rights_in_last(ON_ONE_SKILL.window) <= asked
    first_that_holds = {
        DUE: mastered & (pairs["review_at"] <= now),
        MASTERED: mastered,
        STUCK: (reason == _REASONS["wheel_spinning"]) | (reason == _REASONS["limit"]) & half_wrong,
        STRUGGLING: ON_ONE_SKILL.holds(practice),
        STOPPED: reason != _REASONS[None],
    }
    return np.select(list(first_that_holds.values()), list(first_that_holds), PRACTISING)


def latest_answers(attempts: int, history: int, most: int) -> list[bool]:
    """The last answers of a record, oldest first."""
    return [bool(history >> age & 1) for age in reversed(range(min(attempts, most)))]


def moment(seconds: float | None) -> datetime | None:
    """Unix time as a date. None and NaN are unknown."""
    return None if seconds is None or isnan(seconds) else datetime.fromtimestamp(seconds, UTC)
