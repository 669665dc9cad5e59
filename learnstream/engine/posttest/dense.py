"""Compiled building blocks of a network, for one row of float32 at a time.

They are loops that the compiler turns into vector instructions. A library call for each would
cost more than its arithmetic.
"""

import numpy as np

from learnstream.engine.arrays import Floats
from learnstream.engine.compiled import formula

_HALF = np.float32(0.5)
_SATURATED = np.float32(9)
# The continued fraction of tanh, cut after 12 terms, as a ratio of polynomials in x².
_ABOVE = tuple(np.array([78, 75075, 18378360, 1571349780, 45831035250, 316234143225], np.float32))
_BELOW = tuple(
    np.array([1, 3003, 1351350, 192972780, 9820936125, 151242416325, 316234143225], np.float32)
)


@formula
def add_product(total: Floats, vector: Floats, matrix: Floats) -> None:
    """`total += vector @ matrix`. Zeros in the vector cost next to nothing."""
    whole = len(vector) - len(vector) % 4
    # Four rows at a time, so that `total` is read and written a quarter as often.
    for row in range(0, whole, 4):
        a, b, c, d = vector[row], vector[row + 1], vector[row + 2], vector[row + 3]
        if a or b or c or d:
            for column in range(len(total)):
                total[column] += (a * matrix[row, column] + b * matrix[row + 1, column]) + (
                    c * matrix[row + 2, column] + d * matrix[row + 3, column]
                )
    for row in range(whole, len(vector)):
        a = vector[row]
        for column in range(len(total)):
            total[column] += a * matrix[row, column]


@formula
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


@formula
def lstm_step(gates: Floats, hidden: Floats, cell: Floats) -> None:
    """One step of `torch.nn.LSTM`, in place. `gates` is `W x + U h + b`, and is used up."""
    units = len(cell)
    entering, keeping = gates[:units], gates[units : 2 * units]
    candidate, leaving = gates[2 * units : 3 * units], gates[3 * units :]
    # A sigmoid is (1 + tanh(x / 2)) / 2.
    for unit in range(units):
        entering[unit] *= _HALF
        keeping[unit] *= _HALF
        leaving[unit] *= _HALF
    tanh_in_place(gates)
    for unit in range(units):
        kept = (_HALF + _HALF * keeping[unit]) * cell[unit]
        cell[unit] = hidden[unit] = kept + (_HALF + _HALF * entering[unit]) * candidate[unit]
    tanh_in_place(hidden)
    for unit in range(units):
        hidden[unit] *= _HALF + _HALF * leaving[unit]
