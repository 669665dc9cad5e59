"""`convert` and `replay` on a simulated table of answers, against polars on the same table."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import meter
from benchmarks.speed.setup import Setup

TARGETS = {
    "convert_ratio": ("<=", 8),
    "replay_ratio": ("<=", 20),
    "convert_10m_rows_mb": ("<=", 4000),
}
SIZES = {"1m": 1_000_000, "10m": 10_000_000}
_ANSWERS_EACH, _ITEMS, _SKILLS = 200, 5000, 100
_YEAR_SECONDS = 365 * 24 * 3600
_ROUNDS = 3
# On one thread polars uses the least CPU. Its start is left out, and ours is not.
_POLARS = """
import os, sys, time
os.environ["POLARS_MAX_THREADS"] = "1"
import polars as pl
began = time.process_time()
pl.read_csv(sys.argv[1], try_parse_dates=True).sort("timestamp").write_ndjson(os.devnull)
print(time.process_time() - began)
"""


def measure(setup: Setup) -> dict[str, float]:
    figures, table = {}, setup.scratch / "answers.csv"
    # The smallest table comes last, since the ratios are measured on it.
    for name, rows in reversed(SIZES.items()):
        _answers(rows).write_csv(table, datetime_format="%Y-%m-%dT%H:%M:%SZ")
        used = _run("convert", table)
        figures[f"convert_{name}_rows_cpu_s"] = used["cpu_seconds"]
        figures[f"convert_{name}_rows_mb"] = used["megabytes"]
    rounds = [(_polars(table), _run("convert", table)["cpu_seconds"]) for _ in range(_ROUNDS)]
    polars, convert = np.median(rounds, axis=0).tolist()
    replay = _run("replay", table)["cpu_seconds"]
    return figures | {
        "polars_1m_rows_cpu_s": polars,
        "convert_1m_rows_cpu_s": convert,
        "replay_1m_rows_cpu_s": replay,
        "convert_ratio": convert / polars,
        "replay_ratio": replay / polars,
    }


def _run(command: str, table: Path) -> dict[str, float]:
    return meter.measure([sys.executable, "-m", "learnstream", command, str(table)])


def _polars(table: Path) -> float:
    """CPU seconds to parse the table, sort it by time and write it as JSON Lines."""
    return float(subprocess.check_output([sys.executable, "-c", _POLARS, table]))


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
