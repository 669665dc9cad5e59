"""Folds of whole students: no student is ever on both sides of a split."""

from collections.abc import Collection, Container, Mapping
from random import Random

from learnstream.evaluation.serving import Plays
from learnstream.schemas.errors import InputError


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
