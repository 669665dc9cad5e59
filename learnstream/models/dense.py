"""Compiled building blocks of a network, for one row of float32 at a time.

They are loops that the compiler turns into vector instructions. A library call for each would
cost more than its arithmetic.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from learnstream.models.arrays import Floats, Ints
from learnstream.models.compiled import arithmetic

_ROWS, _COLUMNS = 8, 32
_CACHE_LINE = 64
_HALF = np.float32(0.5)
_SATURATED = np.float32(9)
# The continued fraction of tanh, cut after 12 terms, as a ratio of polynomials in x².
_ABOVE = tuple(np.array([78, 75075, 18378360, 1571349780, 45831035250, 316234143225], np.float32))
_BELOW = tuple(
    np.array([1, 3003, 1351350, 192972780, 9820936125, 151242416325, 316234143225], np.float32)
)


def aligned(array: Floats) -> Floats:
    """A float32 copy that begins on a cache line, so that no vector load straddles two."""
    room = np.empty(4 * array.size + _CACHE_LINE, np.uint8)
    first = -room.ctypes.data % _CACHE_LINE
    copy = room[first : first + 4 * array.size].view(np.float32).reshape(array.shape)
    copy[:] = array
    return copy


class Tiled(NamedTuple):
    """A matrix cut into tiles, less those of zeros, as between the members of an ensemble."""

    tiles: Floats
    corners: Ints
    """Each tile's first row and column."""
    rest: Floats
    """The last rows, which fill no tile. All rows, if the columns do not."""


def tiled(matrix: Floats) -> Tiled:
    """The matrix as `add_product` takes it."""
    down, across = len(matrix) // _ROWS, matrix.shape[1] // _COLUMNS
    if matrix.shape[1] % _COLUMNS:
        down = 0
    whole = matrix[: down * _ROWS, : across * _COLUMNS]
    tiles = whole.reshape(down, _ROWS, across, _COLUMNS).swapaxes(1, 2)
    used = tiles.any(axis=(2, 3))
    corners = np.ascontiguousarray(np.argwhere(used) * (_ROWS, _COLUMNS))
    return Tiled(aligned(tiles[used]), corners, aligned(matrix[down * _ROWS :]))


@intrinsic
def _add_tile(_typing: Any, total: Any, vector: Any, tile: Any) -> Any:
    """`total[:_COLUMNS] += vector[:_ROWS] @ tile`, in vector registers.

    Written as a loop it takes twice as long, as the compiler must check the arrays for overlap.
    """

    def build(context: Any, builder: Any, signature: Any, arrays: Any) -> None:
        wide, number = ir.VectorType(ir.FloatType(), _COLUMNS), ir.IntType(32)
        sums_at, weights_at, rows_at = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args, arrays, strict=True)
        )
        sums_at, rows_at = (builder.bitcast(at, wide.as_pointer()) for at in (sums_at, rows_at))
        sums, everywhere = builder.load(sums_at, align=4), ir.VectorType(number, _COLUMNS)(None)
        for row in map(number, range(_ROWS)):
            weight = builder.load(builder.gep(weights_at, [row]))
            first = builder.insert_element(wide(None), weight, number(0))
            weights = builder.shuffle_vector(first, first, everywhere)
            values = builder.load(builder.gep(rows_at, [row]), align=4)
            product = builder.fmul(weights, values, flags=["contract"])
            sums = builder.fadd(sums, product, flags=["contract"])
        builder.store(sums, sums_at, align=4)

    return types.void(total, vector, tile), build


@arithmetic
def copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    """`target[: len(source)] = source`, which numba would do through a temporary array."""
    for place in range(len(source)):
        target[place] = source[place]


@arithmetic
def add_rows(total: Floats, vector: Floats, matrix: Floats) -> None:
    """`total += vector @ matrix`, for a vector that is mostly zeros."""
    for row in range(len(vector)):
        weight = vector[row]
        if weight != 0:
            for column in range(len(total)):
                total[column] += weight * matrix[row, column]


@arithmetic
def add_product(total: Floats, vector: Floats, matrix: Tiled) -> None:
    """`total += vector @ matrix`. Both must be contiguous float32, and of the matrix's size."""
    for tile in range(len(matrix.tiles)):
        row, column = matrix.corners[tile, 0], matrix.corners[tile, 1]
        _add_tile(total[column:], vector[row:], matrix.tiles[tile])  # type: ignore[call-arg]
    add_rows(total, vector[len(vector) - len(matrix.rest) :], matrix.rest)


@arithmetic
def tanh_in_place(values: Floats) -> None:
    """The tanh of each value, right to within a millionth."""
    for place in range(len(values)):
        value = min(max(values[place], -_SATURATED), _SATURATED)
        square, above, below = value * value, np.float32(0), np.float32(0)
        for term in _ABOVE:
            above = above * square + term
        for term in _BELOW:
            below = below * square + term
        values[place] = value * above / below


def by_unit(gates: Floats) -> Floats:
    """Columns in the order of `torch.nn.LSTM`, as `lstm_step` takes them.

    A unit's four gates lie together, and so each member of an ensemble has one span of columns.
    Three are halved, since a sigmoid is (1 + tanh(x / 2)) / 2.
    """
    by_gate = gates.reshape(*gates.shape[:-1], 4, gates.shape[-1] // 4)
    scaled: Floats = by_gate.swapaxes(-1, -2) * [0.5, 0.5, 1, 0.5]
    return scaled.reshape(gates.shape)


@arithmetic
def lstm_step(gates: Floats, hidden: Floats, cell: Floats) -> None:
    """One step of an LSTM, in place. `gates` is `by_unit(W x + U h + b)`, and is used up."""
    tanh_in_place(gates)
    for unit in range(len(cell)):
        entering, keeping, candidate = gates[4 * unit], gates[4 * unit + 1], gates[4 * unit + 2]
        kept = (_HALF + _HALF * keeping) * cell[unit]
        cell[unit] = hidden[unit] = kept + (_HALF + _HALF * entering) * candidate
    tanh_in_place(hidden)
    for unit in range(len(cell)):
        hidden[unit] *= _HALF + _HALF * gates[4 * unit + 3]
