"""Stepping many students at once: every student's first event together, then every second one."""

from itertools import pairwise

import numpy as np

from learnstream.engine.arrays import Ints


def in_waves(students: Ints) -> tuple[Ints, list[slice]]:
    """An order of the events, and the slices of that order in which no student appears twice.

    >>> order, waves = in_waves(np.array([0, 0, 1]))
    >>> [order[wave].tolist() for wave in waves]
    [[0, 2], [1]]
    """
    by_student = students.argsort(kind="stable")
    grouped = students[by_student]
    turn = np.arange(len(students)) - grouped.searchsorted(grouped)
    edges = [0, *np.bincount(turn).cumsum().tolist()]
    return by_student[turn.argsort(kind="stable")], [slice(*edge) for edge in pairwise(edges)]
