"""Bare aiokafka over the same two hops, with the records left unread: the floor."""

import asyncio
import sys

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from benchmarks.speed.wire import send_in_batches
from learnstream.schemas.topics import Topics


async def main(kafka: str, prefix: str) -> None:
    topics = Topics.under(prefix)
    onward = {topics.gameplay: topics.journal, topics.journal: topics.predictions}
    async with (
        AIOKafkaProducer(bootstrap_servers=kafka) as producer,
        AIOKafkaConsumer(
            *onward, bootstrap_servers=kafka, group_id=prefix, auto_offset_reset="earliest"
        ) as consumer,
    ):
        while True:
            for source, records in (await consumer.getmany(timeout_ms=1000)).items():
                pairs = [(record.key, record.value) for record in records]
                await send_in_batches(producer, onward[source.topic], source.partition, pairs)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:3]))
