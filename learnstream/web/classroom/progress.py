"""The rules that name a student's progress on a skill, such as stuck or struggling."""

from collections.abc import Container, Mapping
from datetime import UTC, datetime
from math import isnan, nan
from struct import Struct
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from learnstream.engine.state import SkillState
from learnstream.models.arrays import Bools, Ints
from learnstream.models.practice import Practice
from learnstream.schemas.outputs import Reason
from learnstream.tutoring import life
from learnstream.web.classroom.views import Progress

PROGRESS: tuple[Progress, ...] = get_args(Progress)
STUCK, STRUGGLING, LAPSED, DUE, PRACTISING, STOPPED, PLACED, MASTERED = range(len(PROGRESS))

Pairs = NDArray[np.void]
"""One record for each student and skill that is practised or placed. Unknown times are NaN."""
PAIR = np.dtype(
    [
        ("attempts", "i4"),
        ("history", "i8"),
        ("reason", "i1"),
        ("at", "f8"),
        ("decided_at", "f8"),
        ("review_at", "f8"),
        ("set_aside_at", "f8"),
        ("earned", "?"),
        ("lapsed", "?"),
        ("placed", "?"),
        ("resumed", "?"),
        ("stuck", "?"),
        ("retried", "?"),
        ("forgets", "?"),
    ]
)
_pack_pair = Struct("=iqbdddd???????").pack

REASONS = {reason: code for code, reason in enumerate([None, *get_args(Reason)])}


def pairs_of(
    skills: Mapping[str, SkillState], placed: Container[str], declares_mastery: bool
) -> bytes:
    """A `PAIR` for each skill."""
    return b"".join(
        [
            _pack_pair(
                skill.attempts,
                skill.history,
                REASONS[last.reason if (last := skill.decision) else None],
                nan if skill.practised_at is None else skill.practised_at,
                nan if last is None or last.at is None else last.at,
                nan if skill.review_at is None else skill.review_at,
                skill.set_aside_at or skill.decided_at or nan,
                declares_mastery and life.is_met(skill),
                skill.lapsed,
                name in placed,
                skill.tally.resumes > 0,
                life.is_stuck(skill),
                skill.setbacks > 1,
                life.keeps_fading(skill),
            )
            for name, skill in skills.items()
        ]
    )


class StruggleRule(NamedTuple):
    """Struggling: a run of answers is mostly wrong, and has not ended in two right ones."""

    window: int
    fewest_answers: int
    most_right: float

    def holds(self, practice: Practice) -> Bools:
        asked = np.minimum(practice.attempts, self.window)
        mostly_wrong = practice.rights_in_last(self.window) <= self.most_right * asked
        return (asked >= self.fewest_answers) & mostly_wrong & ~practice.ends_in_streak(2)


ON_ONE_SKILL = StruggleRule(window=10, fewest_answers=5, most_right=0.4)
ACROSS_SKILLS = StruggleRule(window=12, fewest_answers=8, most_right=1 / 3)


def progress_codes(pairs: Pairs, now: float) -> Ints:
    """Each pair's place in `PROGRESS`."""
    practice, reason = Practice(pairs["attempts"], pairs["history"]), pairs["reason"]
    mastered = reason == REASONS["mastered"]
    first_that_holds = [
        (DUE, mastered & (pairs["review_at"] <= now)),
        (MASTERED, mastered),
        (STUCK, pairs["stuck"]),
        (STRUGGLING, ON_ONE_SKILL.holds(practice)),
        (LAPSED, pairs["lapsed"]),
        (DUE, pairs["earned"]),
        (STOPPED, reason != REASONS[None]),
        (PLACED, pairs["placed"]),
    ]
    codes, conditions = zip(*first_that_holds, strict=True)
    progress: Ints = np.select(conditions, codes, PRACTISING)
    return progress


def latest_answers(attempts: int, history: int, most: int) -> list[bool]:
    """The last answers of a record, oldest first."""
    return [bool(history >> age & 1) for age in reversed(range(min(attempts, most)))]


def moment(seconds: float | None) -> datetime | None:
    """Unix time as a date. None and NaN are unknown."""
    return None if seconds is None or isnan(seconds) else datetime.fromtimestamp(seconds, UTC)
