"""Regression columns that give each skill its own weights."""

from typing import Any

import numpy as np
from scipy import sparse

from learnstream.engine.arrays import Floats
from learnstream.engine.skills.model import Questions


def by_skill(questions: Questions, per_pair: Floats, skill_rows: int) -> Any:
    """For each question, its pairs' features, each in the columns of the pair's skill.

    The weights of these columns reshape to one row for each skill.
    """
    width = per_pair.shape[1]
    columns = questions.skills[:, None] * width + np.arange(width)
    starts = np.concatenate([[0], questions.skill_counts().cumsum() * width])
    shape = (len(questions.items), skill_rows * width)
    return sparse.csr_array((per_pair.ravel(), columns.ravel(), starts), shape)


def mean_by_skill(questions: Questions, per_pair: Floats, skill_rows: int) -> Any:
    """`by_skill` for a model that averages over a question's skills."""
    counts = questions.skill_counts()[questions.owners, None]
    return by_skill(questions, per_pair / counts, skill_rows)
