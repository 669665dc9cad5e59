"""Events as rows of numbers, and the ways in which rows are grouped."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROW = np.dtype(
    [
        ("time", "i8"),  # microseconds since 1970, or NO_TIME
        ("place", "f8"),  # what rows are sorted by,
        ("order", "f8"),  # and what breaks its ties; NaN where the source gives nothing
        ("stem", "u8"),  # the first part of a derived id, or a hash of a given one
        ("rank", "u4"),  # the second part of a derived id
        ("number", "u4"),  # the row as its user would count it
        ("student", "i4"),
        ("who", "i4"),
        ("what", "i4"),
        ("values", "i4"),  # a piece of the spool's temporary file, or 0
        ("given_id", "i4"),  # the same
        ("occasion", "u2"),  # a checksum of what tells equal answers apart, where a source has it
        ("native", "?"),  # a line of native JSON
    ],
    align=True,
)
Rows = NDArray[np.void]
"""An array of `ROW`."""


def joined(blocks: Sequence[Rows]) -> Rows:
    """The blocks as one array."""
    return blocks[0] if len(blocks) == 1 else np.concatenate([np.zeros(0, ROW), *blocks], dtype=ROW)


def by_student(students: NDArray[np.integer]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Indexes with each student's together and in order; and which of them begin a student."""
    # Short whole numbers are sorted several times faster.
    short = students.astype(np.min_scalar_type(students.max(initial=0)))
    indexes = np.argsort(short, kind="stable")
    return indexes, np.diff(students[indexes], prepend=-1) != 0


def equal_rows(*columns: NDArray[Any]) -> Iterator[list[int]]:
    """The indexes of each set of two or more rows that agree in these columns of whole numbers."""
    mixed = np.zeros(len(columns[0]), "u8")
    for column in columns:
        mixed = (mixed + column.astype("u8")) * np.uint64(0x9E3779B97F4A7C15)
    # Most logs have none, and sorting one column shows that quickly.
    ordered = np.sort(mixed)
    indexes = np.flatnonzero(np.isin(mixed, ordered[1:][ordered[1:] == ordered[:-1]]))
    indexes = indexes[np.lexsort([column[indexes] for column in columns])]
    differs = np.any([np.diff(column[indexes]) != 0 for column in columns], axis=0)
    bounds, listed = [0, *(np.flatnonzero(differs) + 1).tolist(), len(indexes)], indexes.tolist()
    return (listed[start:end] for start, end in pairwise(bounds) if end - start > 1)
