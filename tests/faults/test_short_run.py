"""The short fault run: each fault once, on one broker. `make faults` is the long one."""

import pytest

from learnstream.web.demo import BUNDLE
from tests.faults.faults import FAULTS
from tests.faults.run import run

pytestmark = pytest.mark.integration


@pytest.mark.timeout(1200)
def test_nothing_is_lost_or_counted_twice_under_any_fault(tmp_path):
    report = run(
        tmp_path, faults=len(FAULTS), events=5000, rate=120, seed=0, model=[BUNDLE], brokers=1
    )
    assert report["problems"] == {}
    assert report["each fault"].keys() == FAULTS.keys()
    assert report["decisions"] > 100
    assert report["answers learnt from"] > 1000
    assert len(report["changes of the course"]) == 4 and report["enrolments"] > 0
    assert report["derivations"] > 30
    assert report["masteries kept through a derivation"] > 0
    assert report["repeated predictions"] > 0
