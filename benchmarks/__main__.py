"""`make bench`: measure on private servers, print a table, and write build/bench.json."""

import argparse
import asyncio
import gc
import json
import logging
import sys
import tempfile
from pathlib import Path

import rich

from benchmarks.speed import bkt, convert, latency, targets, throughput
from benchmarks.speed.load import train_default_bundle
from benchmarks.speed.pipeline import Setup
from deploy.stack.kafka import Kafka
from deploy.stack.redis import Redis

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
ON_KAFKA = {
    "stream": throughput.against_the_textbook,
    "latency": latency.against_the_relay,
    "history": throughput.as_history_grows,
    "population": throughput.as_students_grow,
    "two-workers": throughput.between_two_workers,
    "flood": latency.beside_a_flood,
}
PARTS = [*ON_KAFKA, "bkt"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=[*PARTS, "convert"],
        default=PARTS,
        help="parts to run; by default all but convert",
    )
    parser.add_argument("--bundle", type=Path, help="a bundle trained on the simulated game")
    parser.add_argument(
        "--answers",
        type=Path,
        default=ROOT.parent / "shared/data/statics/train.csv.gz",
        help="the log that BKT is fitted on",
    )
    options = parser.parse_args()
    if "bkt" in options.only and not options.answers.exists():
        parser.error(f"{options.answers} is missing; give another log with --answers")

    # Topics that were only just created make aiokafka complain, and then work.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    BUILD.mkdir(exist_ok=True)
    figures: dict[str, float] = {}
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        if "bkt" in options.only:
            print("Measuring bkt", file=sys.stderr)
            figures |= bkt.against_pybkt(options.answers, BUILD, Path(scratch))
        if "convert" in options.only:
            figures |= convert.as_rows_grow(Path(scratch))
        if parts := [part for part in options.only if part in ON_KAFKA]:
            figures |= _on_kafka(parts, options.bundle, Path(scratch))
    rich.print(targets.table(figures))
    (BUILD / "bench.json").write_text(json.dumps(figures, indent=1) + "\n")
    if missed := targets.missed(figures):
        sys.exit(f"Missed: {', '.join(missed)}")


def _on_kafka(parts: list[str], bundle: Path | None, scratch: Path) -> dict[str, float]:
    bundle = bundle or train_default_bundle(scratch / "bundle")
    figures: dict[str, float] = {}
    with Kafka(scratch / "kafka") as kafka:
        for part in parts:
            print(f"Measuring {part}", file=sys.stderr)
            # A pause to collect this process's garbage would be counted as latency.
            gc.collect()
            gc.disable()
            with Redis(scratch / part) as redis:
                setup = Setup(kafka.address, redis.url, bundle.resolve(), scratch)
                figures |= asyncio.run(ON_KAFKA[part](setup))
    return figures


if __name__ == "__main__":
    main()
