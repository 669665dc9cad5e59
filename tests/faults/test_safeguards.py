"""The fault suite can fail: it catches each safeguard of the commit being switched off."""

import pytest

from tests.faults.faults import FAULTS
from tests.faults.trial import Trial


@pytest.mark.parametrize(
    ("safeguard", "fault", "problem"),
    [
        ("compare-and-set", "freeze before commit", "wrong students"),
        ("seek back", "Redis loses its last writes", "wrong students"),
        ("outbox", "kill -9 after commit", "missing predictions"),
    ],
)
def test_a_missing_safeguard_is_caught(install, private_redis, safeguard, fault, problem):
    with Trial(install(redis=private_redis.url), [private_redis], without=safeguard) as trial:
        FAULTS[fault](trial)
        assert problem in trial.verdict().problems
