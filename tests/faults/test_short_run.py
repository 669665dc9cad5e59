"""The short fault run. `make faults` is the long one."""

from tests.faults.faults import FAULTS
from tests.faults.trial import Trial


def survive(trial, names):
    for name in trial.random.sample(sorted(names), len(names)):
        print(name)
        FAULTS[name](trial)
        trial.recovers()
    verdict = trial.verdict()
    assert verdict.problems == {}
    assert verdict.counts["decisions"] > 0


def test_nothing_is_lost_or_counted_twice_under_every_fault(install, private_redis, private_kafka):
    installation = install(kafka=private_kafka.address, redis=private_redis.url)
    with Trial(installation, private_redis, private_kafka) as trial:
        survive(trial, FAULTS)
