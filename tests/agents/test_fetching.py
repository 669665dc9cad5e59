import pytest

from learnstream.agents.fetching import SMALL_SHARE, shares
from learnstream.runtime.cluster.kafka.log import CHUNK_RECORDS


def partitions(topic, count, unread):
    return {(topic, number): unread for number in range(count)}


@pytest.mark.parametrize("flooded", [1, 3, 4, 24])
def test_a_quiet_partition_is_read_at_once_however_many_are_flooded(flooded):
    given = shares(partitions("flooded", flooded, 100_000) | partitions("quiet", 1, 5))
    assert given["quiet", 0] >= 5
    assert sum(given.values()) <= CHUNK_RECORDS + SMALL_SHARE


def test_busy_partitions_do_not_starve_one_that_is_behind():
    busy = partitions("busy", 64, SMALL_SHARE)
    given = shares(busy | partitions("flooded", 1, 100_000))
    assert list(given) == [*list(busy)[:4], ("flooded", 0)]


def test_in_a_general_backlog_the_longest_waiting_partition_gets_a_whole_chunk():
    assert shares(partitions("flooded", 8, 100_000)) == {("flooded", 0): CHUNK_RECORDS}
