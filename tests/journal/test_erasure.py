"""What an erasure shuts out."""

from datetime import UTC, datetime

import pytest

from learnstream.journal.records import admits
from tests.engine.helpers import answers


@pytest.mark.parametrize(
    ("dated", "admitted"),
    [(None, False), (999, False), (1000, False), (1001, True), (2200, True), (9000, False)],
)
def test_only_events_dated_between_the_erasure_and_their_arrival_are_admitted(dated, admitted):
    (event,) = answers("1", timestamp=dated and datetime.fromtimestamp(dated, UTC))
    assert admits(event, erased_at=1000, arrived_at=2000) is admitted
