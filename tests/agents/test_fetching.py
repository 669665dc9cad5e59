import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from learnstream.agents.fetching import SMALL_SHARE, Fetcher, shares
from learnstream.agents.partitions import AssignedPartitions
from learnstream.hosts.cluster.journal import Switch
from learnstream.hosts.cluster.kafka.chunks import Cursor
from learnstream.hosts.cluster.kafka.client import CHUNK_RECORDS, KafkaClient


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


def test_records_wait_until_they_are_taken_and_a_seek_drops_those_fetched_ahead(stack):
    place = (stack.topics.gameplay, 0)
    cursors = {place: Cursor(*place, "id", start=0, done=0)}

    async def offsets_taken(fetcher):
        while not fetcher.waiting():
            fetcher.keep(await fetcher.receive(cursors))
        (chunk,) = fetcher.take(cursors, [place[0]])
        assert [record.offset for record in chunk.records] == [*range(chunk.start, chunk.end)]
        return chunk.start, chunk.end

    async def run():
        async with KafkaClient.open(stack.kafka) as kafka, asyncio.timeout(100):
            kafka.layout = kafka.admin.prepare(1)
            await kafka.send({place: [(None, b"record")] * 3000})
            fetcher = Fetcher(kafka.connection)
            assert await offsets_taken(fetcher) == (0, SMALL_SHARE)
            assert await offsets_taken(fetcher) == (SMALL_SHARE, 2 * SMALL_SHARE)
            cursors[place].seek(2990)
            assert await offsets_taken(fetcher) == (2990, 3000)

            await kafka.send({place: [(b"one student", b"record")] * 3000})
            start, end = await offsets_taken(fetcher)
            assert end - start < SMALL_SHARE / 2, "one student's flood comes in smaller chunks"

    asyncio.run(run())


def test_a_new_record_is_fetched_while_an_agent_works_through_a_flood(stack):
    flooded, quiet = (stack.topics.gameplay, 0), (stack.topics.gameplay, 1)
    assignment = SimpleNamespace(tps=[flooded, quiet], active=True)
    membership, taken = SimpleNamespace(assignment=assignment, check=AsyncMock()), []

    async def take_a_turn(assigned):
        for delivery in await assigned.fetch(membership):
            taken.extend(chunk.partition for chunk in delivery.take() for _ in chunk.records)

    async def run():
        async with KafkaClient.open(stack.kafka) as kafka, asyncio.timeout(100):
            kafka.layout = kafka.admin.prepare(2)
            await kafka.send({flooded: [(b"one student", b"record")] * 20_000})
            assigned = AssignedPartitions(kafka, Switch(0, {}, 2), lambda _: 0, False)
            while not taken:
                await take_a_turn(assigned)
            await kafka.send({quiet: [(b"another", b"record")]})
            while 1 not in taken:
                await take_a_turn(assigned)
                await kafka.ends([quiet])  # As an agent waits for the broker in each turn.

    asyncio.run(run())
    assert taken.index(1) < 19_000
