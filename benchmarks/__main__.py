"""`make bench`: measure on private servers, print a table, and write build/bench.json."""

import argparse
import asyncio
import gc
import importlib
import inspect
import json
import logging
import sys
import tempfile
import time
import traceback
from pathlib import Path

import rich

from benchmarks.speed import report
from benchmarks.speed.parts import PARTS
from benchmarks.speed.setup import Setup, Skipped

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
RESULTS = BUILD / "bench.json"
PAGES = (ROOT / "docs/performance.md", ROOT / "benchmarks/speed/README.md")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="*",
        choices=PARTS,
        help="the parts to run; the figures of the others stay as the last run left them",
    )
    parser.add_argument("--bundle", type=Path, help="a bundle trained on the simulated game")
    parser.add_argument("--data", type=Path, help="the folder of the public data sets")
    parser.add_argument(
        "--docs",
        action="store_true",
        help="fill in docs/performance.md and benchmarks/speed/README.md",
    )
    options = parser.parse_args()

    # Topics that were only just created make aiokafka complain, and then work.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    BUILD.mkdir(exist_ok=True)
    is_partial = options.only is not None
    figures = json.loads(RESULTS.read_text()) if is_partial and RESULTS.exists() else {}
    with (
        tempfile.TemporaryDirectory(dir=BUILD) as scratch,
        Setup(Path(scratch), BUILD, options.data, options.bundle) as setup,
    ):
        parts = options.only if is_partial else PARTS
        failed = [part for part in parts if not _run(part, setup, figures)]

    targets = {key: own for part in PARTS for key, own in _targets(part).items()}
    rich.print(report.table(figures, targets))
    if options.docs and (absent := [key for page in PAGES for key in report.fill(page, figures)]):
        print(f"Not measured, so left as they were: {', '.join(absent)}", file=sys.stderr)
    if problems := report.missed(figures, targets) + failed:
        sys.exit(f"Missed or failed: {', '.join(problems)}")


def _run(part: str, setup: Setup, figures: dict[str, float]) -> bool:
    """Add the part's figures, and save them all. False if it failed, which stops no other part."""
    print(f"Measuring {part}", file=sys.stderr)
    began, measure = time.monotonic(), getattr(_module(part), PARTS[part].partition(":")[2])
    try:
        if inspect.iscoroutinefunction(measure):
            gc.disable()  # A pause to collect this process's garbage would be counted as latency.
            figures |= asyncio.run(measure(setup))
        else:
            figures |= measure(setup)
    except Skipped as why:
        print(f"  skipped: {why}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
        return False
    finally:
        gc.enable()
        gc.collect()
        setup.end_part()
    RESULTS.write_text(json.dumps(figures, indent=1) + "\n")
    print(f"  {time.monotonic() - began:.0f} s", file=sys.stderr)
    return True


def _module(part: str) -> object:
    return importlib.import_module(f"benchmarks.speed.{PARTS[part].partition(':')[0]}")


def _targets(part: str) -> report.Targets:
    return getattr(_module(part), "TARGETS", {})


if __name__ == "__main__":
    main()
