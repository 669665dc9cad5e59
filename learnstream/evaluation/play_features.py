"""A whole play as one row of numbers, for the static baselines."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from learnstream.engine.timeline import Clock, advance
from learnstream.models.arrays import Floats
from learnstream.schemas.event_structs import ActionStruct, PlayStruct, ResponseStruct

Summary = dict[tuple[str, ...], float]
"""Features by name. A name begins with its kind."""

_MOST_COLUMNS_OF_A_KIND = 200
_LONGEST_PAUSE_SECONDS = 1800.0


def summarise(events: Sequence[PlayStruct]) -> Summary:
    """The paper's features, counts of each action over play time, and the profile.

    Targets, locations and answers are counted likewise, and numeric values summed: a model should
    not beat the baselines only by seeing more. Without timestamps, counts stand undivided.
    """
    moves = [event for event in events if event.type == "action" or event.type == "response"]
    minutes = _minutes_played(events)
    counts = Counter(name for move in moves for name in _counted(move))
    summary: Summary = {name: count / (minutes or 1) for name, count in counts.items()}
    summary["length", "minutes"] = math.log1p(minutes)
    profile: dict[str, float | str] = {}
    for event in events:
        if event.type == "profile":
            profile |= event.values
    for name, answer in profile.items():
        if isinstance(answer, str):
            summary["choice", name, answer] = 1.0
        else:
            summary["profile", name] = answer
    return summary | _sums(moves)


class Columns:
    """The features that the training students have. A missing profile value is NaN, not zero."""

    def __init__(self, summaries: Sequence[Summary]) -> None:
        students = Counter(name for summary in summaries for name in summary)
        by_kind: dict[str, list[tuple[str, ...]]] = {}
        for name in sorted(students, key=lambda name: (-students[name], name)):
            by_kind.setdefault(name[0], []).append(name)
        # Sums by target suit a game of a few stages, and are noise in one of many objects.
        if len(by_kind.get("sum by target", ())) > _MOST_COLUMNS_OF_A_KIND:
            del by_kind["sum by target"]
        self._names = [name for own in by_kind.values() for name in own[:_MOST_COLUMNS_OF_A_KIND]]
        self.from_profile = np.array([name[0] in ("profile", "choice") for name in self._names])

    def matrix(self, summaries: Sequence[Summary]) -> Floats:
        absent = [(name, math.nan if name[0] == "profile" else 0.0) for name in self._names]
        return np.array([[summary.get(*column) for column in absent] for summary in summaries])


def _counted(move: ActionStruct | ResponseStruct) -> Iterator[tuple[str, ...]]:
    if move.location:
        yield "location", move.location
    if move.type == "action":
        yield "action", move.action
        if move.target:
            yield "target", move.target
    else:
        outcome = "right" if move.correct else "wrong"
        yield "answer", outcome
        yield from (("skill", skill, outcome) for skill in move.skills)


def _sums(moves: Sequence[ActionStruct | ResponseStruct]) -> Summary:
    """On a log scale, since durations and counts have long tails."""
    sums: defaultdict[tuple[str, ...], float] = defaultdict(float)
    for move in moves:
        for name, value in move.values.items():
            if not isinstance(value, str):
                sums["sum", name] += value
                if move.type == "action" and move.target:
                    sums["sum by target", name, move.target] += value
    return {name: math.copysign(math.log1p(abs(total)), total) for name, total in sums.items()}


def _minutes_played(events: Sequence[PlayStruct]) -> float:
    """Time between sessions is not play."""
    clock, seconds = Clock(), 0.0
    for event in events:
        clock, gap, _ = advance(clock, event.timestamp)
        seconds += gap if gap <= _LONGEST_PAUSE_SECONDS else 0.0
    return seconds / 60
