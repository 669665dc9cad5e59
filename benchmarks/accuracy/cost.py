"""What `learnstream train` costs, as a user runs it, from start to exit."""

import sys
from functools import cache
from pathlib import Path

import polars as pl

from benchmarks.accuracy.data import BUILD, Files, files
from benchmarks.accuracy.results import Result, load, save
from benchmarks.meter import measure
from learnstream.models.bundle import Bundle
from learnstream.models.bundle_files import load_bundle


def train(name: str) -> Result:
    """Train on all the training students, and keep the bundle for the parts that score it."""
    return _timed(files(name), BUILD / "bundles" / name)


@cache
def trained(name: str) -> Bundle:
    if load(f"train.{name}") is None:
        save(f"train.{name}", train(name))
    return load_bundle(BUILD / "bundles" / name)


def train_on_a_tenth(name: str) -> Result:
    """Every tenth student, for the growth of time and memory."""
    whole, folder = files(name), BUILD / "tenth" / name
    folder.mkdir(parents=True, exist_ok=True)
    kept = _table(whole.events)["student_id"].unique(maintain_order=True).gather_every(10)
    tenth = {}
    for table, path in whole._asdict().items():
        if path:
            tenth[table] = folder / f"{table}.csv"
            _table(path).filter(pl.col("student_id").is_in(kept.implode())).write_csv(tenth[table])
    return _timed(Files(**tenth), folder / "bundle")


def _table(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, infer_schema=False)


def _timed(given: Files, out: Path) -> Result:
    command = [sys.executable, "-m", "learnstream", "train", *given.arguments(), f"--out={out}"]
    students = _table(given.events)["student_id"]
    return measure(command) | {"students": students.n_unique(), "events": len(students)}
