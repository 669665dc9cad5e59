"""What an erasure shuts out."""

from datetime import UTC, datetime

import pytest

from learnstream.engine.history import Arrival
from learnstream.journal.records import Erasure, Past, admits, erased_checksums, reach
from tests.engine.helpers import answers


@pytest.mark.parametrize(
    ("dated", "admitted"),
    [(None, False), (999, False), (1000, False), (1001, True), (2200, True), (9000, False)],
)
def test_only_events_dated_between_the_erasure_and_their_arrival_are_admitted(dated, admitted):
    (event,) = answers("1", timestamp=dated and datetime.fromtimestamp(dated, UTC))
    assert admits(event, erased_at=1000, arrived_at=2000) is admitted


@pytest.mark.parametrize("fast_by", [308, 86_400, 10 * 365 * 86_400])
def test_a_fast_clocks_event_stays_out_when_its_time_comes_and_locks_nobody_out(fast_by):
    def arriving(seconds):
        (event,) = answers("1", timestamp=datetime.fromtimestamp(seconds, UTC))
        return event

    erased = [Arrival(arriving(1000 + fast_by), 1000)]
    at = reach(1001, erased)
    past = Past((Erasure(0, at, erased_checksums(at, erased)),))
    for later in (10, fast_by, 2 * fast_by):
        assert not past.admits(Arrival(erased[0].event, 1000 + later))
        assert past.admits(Arrival(arriving(1001 + later), 1001 + later))
