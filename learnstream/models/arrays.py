"""Array types and the few numeric helpers that all models share."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Rows = NDArray[Any]
"""An array of numpy records."""
Row = Any
"""One record, whose fields a kernel reads as attributes."""
Buffer = Any
"""Rows as plain bytes, which cost a single event far less than numpy's arrays do."""

Numbers = TypeVar("Numbers", float, Floats)
"""One number in a kernel, or an array of them outside."""

_NEVER_CERTAIN = 1e-6
PUBLISHED_DECIMALS = 6


def sigmoid(logits: Numbers) -> Numbers:
    """Written with tanh, which cannot overflow."""
    chances: Numbers = 0.5 + 0.5 * np.tanh(0.5 * logits)
    return chances


def logit(chances: Numbers) -> Numbers:
    """The inverse of `sigmoid`, kept finite at 0 and 1."""
    clipped = np.minimum(np.maximum(chances, _NEVER_CERTAIN), 1 - _NEVER_CERTAIN)
    logits: Numbers = np.log(clipped / (1 - clipped))
    return logits


def ints(values: Iterable[int]) -> Ints:
    """An index array, also when there are no values."""
    return np.fromiter(values, np.intp)


def published(values: Floats) -> Any:
    """Nested lists of the numbers as outputs carry them."""
    return values.astype(np.float64).round(PUBLISHED_DECIMALS).tolist()


def rows_from_bytes(rows: list[bytes], dtype: type[np.floating[Any]], width: int) -> Floats:
    """Stack stored rows into a new, writable matrix."""
    return np.frombuffer(bytearray().join(rows), dtype).reshape(len(rows), width)


def rows_to_bytes(matrix: Floats) -> list[bytes]:
    """Each row of a matrix as it is stored."""
    if not matrix.size:
        return [b""] * len(matrix)
    rows: list[bytes] = np.ascontiguousarray(matrix).view(f"V{matrix[0].nbytes}").ravel().tolist()
    return rows
