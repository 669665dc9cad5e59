import math

from learnstream.engine.timeline import LONGEST_GAP_SECONDS, Clock, advance
from tests.engine.helpers import after

CENTURY = 100 * 365 * 24 * 3600


def gaps(*seconds):
    clock, found = Clock(), []
    for moment in seconds:
        clock, gap, _ = advance(clock, None if moment is None else after(moment))
        found.append(None if math.isnan(gap) else gap)
    return found


def test_the_first_event_and_events_without_a_time_have_no_gap():
    assert gaps(0, None, 30) == [None, None, 30]


def test_a_late_event_counts_as_no_gap_and_does_not_stretch_the_next():
    assert gaps(100, 40, 110) == [None, 0, 10]


def test_one_timestamp_from_the_far_future_does_not_stop_the_clock():
    assert gaps(0, CENTURY, 10, 25) == [None, LONGEST_GAP_SECONDS, 0, 15]
