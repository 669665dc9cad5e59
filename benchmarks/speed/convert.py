"""`learnstream convert` on a simulated table of answers, at two sizes."""

import sys

import numpy as np
import polars as pl

from benchmarks import meter
from benchmarks.speed.setup import Setup

TARGETS = {"convert_10m_rows_mb": ("<=", 4000)}
SIZES = {"1m": 1_000_000, "10m": 10_000_000}
_ANSWERS_EACH, _ITEMS, _SKILLS = 200, 5000, 100
_YEAR_SECONDS = 365 * 24 * 3600


def measure(setup: Setup) -> dict[str, float]:
    figures, table = {}, setup.scratch / "answers.csv"
    for name, rows in SIZES.items():
        _answers(rows).write_csv(table, datetime_format="%Y-%m-%dT%H:%M:%SZ")
        used = meter.measure([sys.executable, "-m", "learnstream", "convert", str(table)])
        figures[f"convert_{name}_rows_cpu_s"] = used["cpu_seconds"]
        figures[f"convert_{name}_rows_mb"] = used["megabytes"]
    return figures


def _answers(rows: int) -> pl.DataFrame:
    """With no ids and out of order, so that both must be worked out."""
    random = np.random.default_rng(0)
    items = random.integers(_ITEMS, size=rows)
    seconds = random.integers(_YEAR_SECONDS, size=rows).astype("timedelta64[s]")
    columns = {
        "student_id": random.integers(rows // _ANSWERS_EACH, size=rows),
        "item": items,
        "skills": items % _SKILLS,
        "correct": random.integers(2, size=rows),
        "timestamp": np.datetime64("2025-01-01", "ms") + seconds,
    }
    return pl.DataFrame(columns)
