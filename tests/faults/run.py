"""A run of faults, on servers of its own. A seed fixes their order, but not their timing."""

import sys
import time
from collections import Counter
from itertools import cycle
from random import Random

from deploy.stack.kafka import Kafka
from deploy.stack.redis import Redis
from tests.faults.faults import FAULTS
from tests.faults.trial import Trial
from tests.support.installation import Installation

_SHARE_OVERLAPPING = 0.25


def run(directory, *, faults, events, rate, seed, model):
    """The report's `problems` are empty if nothing went wrong."""
    began, planned = time.monotonic(), _schedule(faults, seed)
    with Kafka(directory / "kafka") as kafka, Redis(directory / "redis") as redis:
        installation = Installation(directory, kafka=kafka.address, redis=redis.url)
        with Trial(installation, redis, kafka, seed=seed, rate=rate, model=model) as trial:
            for number, (name, awaits_recovery) in enumerate(planned, 1):
                seconds, sent = time.monotonic() - began, len(trial.load.published)
                print(f"{seconds:5.0f} s {sent:8} events {number:4} {name}", file=sys.stderr)
                FAULTS[name](trial)
                if awaits_recovery:
                    trial.recovers()
                trial.play_until(events * number / faults)
            verdict = trial.verdict()
    return {
        "seed": seed,
        "seconds": round(time.monotonic() - began),
        "faults": len(planned),
        "each fault": dict(sorted(Counter(name for name, _ in planned).items())),
        **verdict.counts,
        "problems": verdict.problems,
    }


def _schedule(count, seed):
    """Every fault in a shuffled order, again and again. Some strike before the last has healed."""
    random, names = Random(seed), []
    # Each of these takes as long to heal as ten of the others, so they come in one round of three.
    quick = FAULTS.keys() - {"broker killed", "broker restarted", "Redis wiped"}
    rounds = cycle([FAULTS, quick, quick])
    while len(names) < count:
        kinds = sorted(next(rounds))
        names += random.sample(kinds, len(kinds))
    return [(name, random.random() > _SHARE_OVERLAPPING) for name in names[:count]]
