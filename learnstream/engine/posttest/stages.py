"""Parameters that change with how much is known about a student."""

import numpy as np

from learnstream.engine.arrays import Floats


def stage_mix(stages: Floats, seen: Floats, completeness: Floats) -> Floats:
    """Weights that interpolate a table with a row for each stage without, then with, a profile.

    >>> stage_mix(np.array([0.0, 4.0]), seen=np.array([1.0]), completeness=np.ones((1, 1)))
    array([[0.  , 0.  , 0.75, 0.25]], dtype=float32)
    """
    numbers = np.arange(len(stages))
    near = np.maximum(1 - np.abs(np.interp(seen, stages, numbers)[:, None] - numbers), 0)
    with_profile = near * completeness
    return np.concatenate([near - with_profile, with_profile], axis=1, dtype=np.float32)
