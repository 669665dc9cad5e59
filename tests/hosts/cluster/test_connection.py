"""The connection to Kafka, on the event loop that workers and gateways use."""

import asyncio
import os
import socket

import pytest

from learnstream.hosts import tuning
from learnstream.hosts.cluster.kafka.client import FETCH_BYTES, KafkaClient
from learnstream.schemas.errors import OperationError


def on_kafka(stack, partitions, test):
    async def run():
        async with KafkaClient.open(stack.kafka) as kafka, asyncio.timeout(100):
            kafka.layout = kafka.admin.prepare(partitions)
            await test(kafka, kafka.places(kafka.topics.gameplay))

    tuning.run(run())


async def break_connections(kafka):
    """Returns in the first turn of the loop after their transports have failed."""
    connections = kafka.connection._client._conns.values()
    transports = [one._writer.transport for one in connections if one.connected()]
    for transport in transports:
        with socket.socket(fileno=os.dup(transport.get_extra_info("socket").fileno())) as own:
            own.shutdown(socket.SHUT_WR)
        transport.write(b"lost")
    while not all(transport.is_closing() for transport in transports):
        await asyncio.sleep(0)


def test_a_request_is_sent_again_however_soon_it_follows_a_broken_connection(stack):
    async def test(kafka, places):
        await kafka.send({places[0]: [(None, b"record")]})
        for turns in range(6):
            await break_connections(kafka)
            for _ in range(turns):
                await asyncio.sleep(0)
            records, _ = await kafka.connection.read_at(places[0], [0], FETCH_BYTES)
            assert [record.value for record in records] == [b"record"]

    on_kafka(stack, 1, test)


def test_appends_go_on_after_kafka_has_refused_one(stack):
    async def test(kafka, places):
        for stored in range(1, 4):
            assert await kafka.send({places[0]: [(None, b"record")]}) == {places[0]: stored}
            with pytest.raises(OperationError, match="MessageSizeTooLarge"):
                await kafka.send({places[0]: [(None, bytes(2 * FETCH_BYTES))]})

    on_kafka(stack, 1, test)


def test_a_reply_does_not_grow_with_the_number_of_partitions_that_are_behind(stack):
    async def test(kafka, places):
        await kafka.send(dict.fromkeys(places, [(None, b"x" * 1000)] * 1000))
        leader, offsets = kafka.connection.leader(places[0]), dict.fromkeys(places, 0)
        fetched = await kafka.connection.fetch(leader, offsets, FETCH_BYTES, 0)
        assert [own.end for own in fetched.values()] == [1000] * 12
        assert FETCH_BYTES < sum(len(own.data) for own in fetched.values()) < 4 * FETCH_BYTES

    on_kafka(stack, 12, test)


def test_a_reply_is_filled_in_the_order_asked_so_that_no_topic_starves_another(stack):
    async def test(kafka, places):
        (idle, *flooded), waiting = places, (kafka.topics.responses, 0)
        await kafka.send(dict.fromkeys([*flooded, waiting], [(None, b"x" * 1000)] * 1000))
        offsets = dict.fromkeys([idle, waiting, *flooded], 0)
        fetched = await kafka.connection.fetch(
            kafka.connection.leader(idle), offsets, FETCH_BYTES, 0
        )
        assert fetched.keys() == offsets.keys()
        assert len(fetched[waiting].data) > 1000 * 1000

    on_kafka(stack, 6, test)
