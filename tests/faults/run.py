"""A run of faults, on servers of its own. A seed fixes their order, but not their timing."""

import sys
import time
from collections import Counter
from contextlib import contextmanager
from itertools import cycle
from random import Random

from deploy.stack.kafka import Kafka, three_brokers
from tests.faults.faults import FAULTS
from tests.faults.trial import Trial
from tests.support.cluster import three_node_cluster
from tests.support.installation import Installation

_SHARE_OVERLAPPING = 0.25


def run(directory, *, faults, events, rate, seed, model, brokers):
    """The report's `problems` are empty if nothing went wrong."""
    began, planned = time.monotonic(), _schedule(faults, seed)
    with _kafka(directory / "kafka", brokers) as nodes, three_node_cluster(directory) as shards:
        addresses = ",".join(node.address for node in nodes)
        installation = Installation(
            directory, kafka=addresses, redis=shards[0].url, redis_cluster=True, replicas=brokers
        )
        # The default policy reads the learnt parameters, so a derivation could lose a mastery.
        options = {"seed": seed, "rate": rate, "model": model, "policy": "calibrated"}
        with Trial(installation, shards, nodes, **options) as trial:
            for number, (name, awaits_recovery) in enumerate(planned, 1):
                seconds, sent = time.monotonic() - began, len(trial.load.published)
                print(f"{seconds:5.0f} s {sent:8} events {number:4} {name}", file=sys.stderr)
                FAULTS[name](trial)
                if awaits_recovery:
                    trial.recovers()
                trial.play_until(events * number / faults)
            verdict = trial.verdict()
            trial.wipe_and_compare(verdict)
    return {
        "seed": seed,
        "brokers": brokers,
        "seconds": round(time.monotonic() - began),
        "faults": len(planned),
        "each fault": dict(sorted(Counter(name for name, _ in planned).items())),
        **verdict.counts,
        "problems": verdict.problems,
    }


@contextmanager
def _kafka(directory, brokers):
    with three_brokers(directory) if brokers == 3 else Kafka(directory) as started:
        yield started if brokers == 3 else [started]


def _schedule(count, seed):
    """Every fault in a shuffled order, again and again. Some strike before the last has healed."""
    random, names = Random(seed), []
    # Each of these takes as long to heal as ten of the others, so they come in one round of three.
    quick = FAULTS.keys() - {"broker restarted", "Redis wiped"}
    rounds = cycle([FAULTS, quick, quick])
    while len(names) < count:
        kinds = sorted(next(rounds))
        names += random.sample(kinds, len(kinds))
    return [(name, random.random() > _SHARE_OVERLAPPING) for name in names[:count]]
