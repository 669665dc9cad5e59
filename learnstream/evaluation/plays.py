"""Events by student, and folds of whole students: none is ever on both sides of a split."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from random import Random

from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import PlayStruct

Plays = Mapping[str, Sequence[PlayStruct]]
"""Each student's events in order, without repeats."""


def by_student(events: Iterable[PlayStruct]) -> Plays:
    plays = defaultdict(list)
    for event in events:
        plays[event.student_id].append(event)
    return dict(plays)


def events_of(plays: Plays) -> Iterator[PlayStruct]:
    return chain.from_iterable(plays.values())


def assign_folds(
    students: Collection[str], folds: int, seed: int, tested: Container[str] = ()
) -> dict[str, int]:
    """Each student's fold, from 1. Those who took the post-test are spread evenly.

    >>> sorted(assign_folds(["a", "b", "c"], 2, seed=0).values())
    [1, 1, 2]
    """
    if len(students) < folds:
        raise InputError(
            f"{folds} folds need at least {folds} students, and the logs have {len(students)}"
        )
    order = sorted(students)
    Random(seed).shuffle(order)
    order.sort(key=lambda student: student not in tested)
    return {student: place % folds + 1 for place, student in enumerate(order)}


def split(plays: Plays, folds: Mapping[str, int], fold: int) -> tuple[Plays, Plays]:
    """The students to train on, and the fold's own."""
    return (
        {student: events for student, events in plays.items() if folds[student] != fold},
        {student: events for student, events in plays.items() if folds[student] == fold},
    )
