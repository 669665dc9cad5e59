"""A whole play as one row of numbers, for the static baselines."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from learnstream.engine.arrays import Floats
from learnstream.engine.clock import Clock, advance
from learnstream.schemas.events import Event

Summary = dict[tuple[str, ...], float]
"""Features by name. A name begins with its kind."""

_MOST_COLUMNS_OF_A_KIND = 200
_LONGEST_PAUSE_SECONDS = 1800.0


def summarise(events: Sequence[Event]) -> Summary:
    """The paper's features, counts of each action over play time, and the profile.

    Numeric values are summed too, since some games log totals and few separate actions.
    Without timestamps, counts stand undivided.
    """
    counts: Counter[tuple[str, ...]] = Counter()
    sums: Summary = {}
    profile: dict[str, float | str] = {}
    for event in events:
        if event.type == "profile":
            profile |= event.values
        elif event.type != "resume":
            target = event.target if event.type == "action" else None
            what = ("action", event.action) if event.type == "action" else ("answer", event.correct)
            counts["rate", *map(str, what)] += 1
            for name, value in event.values.items():
                if not isinstance(value, str):
                    for key in (("sum", name), ("sum by target", name, target or "")):
                        sums[key] = sums.get(key, 0.0) + value
    minutes = _minutes_played(events)
    summary = {key: count / (minutes or 1) for key, count in counts.items()}
    summary |= {key: math.copysign(math.log1p(abs(total)), total) for key, total in sums.items()}
    summary["length", "minutes"] = math.log1p(minutes)
    for name, answer in profile.items():
        is_text = isinstance(answer, str)
        summary |= (
            {("choice", name, str(answer)): 1} if is_text else {("profile", name): float(answer)}
        )
    return summary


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


def _minutes_played(events: Sequence[Event]) -> float:
    """Time between sessions is not play."""
    clock, seconds = Clock(), 0.0
    for event in events:
        clock, gap, _ = advance(clock, event.timestamp)
        seconds += gap if gap <= _LONGEST_PAUSE_SECONDS else 0.0
    return seconds / 60
