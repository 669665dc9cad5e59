"""The long fault run, `make faults`. A seed fixes the faults and their order, not their timing."""

import argparse
import json
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

from deploy.stack.kafka import Kafka
from deploy.stack.redis import Redis
from tests.faults.faults import FAULTS
from tests.faults.trial import Trial
from tests.support.installation import Installation

_SHARE_OVERLAPPING = 0.25


def schedule(count, seed):
    """Every fault in a shuffled order, again and again; and whether to wait for its recovery."""
    random, names = Random(seed), []
    while len(names) < count:
        names += random.sample(sorted(FAULTS), len(FAULTS))
    return [(name, random.random() > _SHARE_OVERLAPPING) for name in names[:count]]


def run(directory, options):
    began, planned = time.monotonic(), schedule(options.faults, options.seed)
    with Kafka(directory / "kafka") as kafka, Redis(directory / "redis") as redis:
        installation = Installation(directory, kafka=kafka.address, redis=redis.url)
        with Trial(installation, redis, kafka, seed=options.seed, rate=options.rate) as trial:
            published = trial.load.published
            for number, (name, settle) in enumerate(planned, 1):
                seconds = time.monotonic() - began
                print(
                    f"{seconds:6.0f} s {len(published):8} events {number:4} {name}", file=sys.stderr
                )
                FAULTS[name](trial)
                if settle:
                    trial.recovers()
                due = options.events * number / options.faults
                trial.wait(lambda due=due: len(published) >= due, "more play")
            verdict = trial.verdict()
    return {
        "seed": options.seed,
        "seconds": round(time.monotonic() - began),
        "faults": len(planned),
        "each fault": dict(sorted(Counter(name for name, _ in planned).items())),
        **verdict.counts,
        "problems": verdict.problems,
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--events", type=int, default=500_000, help="at least this many")
    parser.add_argument("--rate", type=int, default=600, help="events a second")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    directory = Path(tempfile.mkdtemp(prefix="learnstream-faults-"))
    print(f"Logs and data are in {directory}, and stay there if the run fails.", file=sys.stderr)
    report = run(directory, options)
    print(json.dumps(report, indent=1))
    if report["problems"]:
        sys.exit(1)
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
