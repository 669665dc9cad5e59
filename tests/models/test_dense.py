"""The compiled building blocks agree with numpy."""

import numba
import numpy as np
import pytest

from learnstream.models.dense import add_product, tanh_in_place, tiled

compiled_product = numba.njit(lambda total, vector, matrix: add_product(total, vector, matrix))


@pytest.mark.parametrize("shape", [(16, 64), (19, 96), (5, 32), (24, 40), (7, 0), (0, 0)])
def test_a_tiled_product_is_exact_for_any_shape_and_writes_nothing_else(shape):
    random, (rows, columns) = np.random.default_rng(0), shape
    matrix, vector = (np.float32(random.normal(size=size)) for size in (shape, rows))
    matrix[:8, 32:] = 0
    room = np.ones(columns + 64, np.float32)
    compiled_product(room[:columns], vector, tiled(matrix))
    assert room[:columns] == pytest.approx(1 + vector @ matrix, abs=1e-5)
    assert (room[columns:] == 1).all()


def test_the_quick_tanh_is_right_to_a_millionth_everywhere():
    values = np.float32([*np.linspace(-12, 12, 10_001), -3e38, 3e38, 1e-30])
    exact = np.tanh(values.astype(float))
    tanh_in_place(values)
    assert values == pytest.approx(exact, abs=1e-6)
