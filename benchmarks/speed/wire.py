"""Writing to Kafka as cheaply as aiokafka allows, so that the load is never the bottleneck."""

import asyncio
from collections.abc import Iterable

from aiokafka import AIOKafkaProducer

Record = tuple[bytes, bytes]
"""(key, value)."""


async def send_in_batches(
    producer: AIOKafkaProducer, topic: str, partition: int, records: Iterable[Record]
) -> list[asyncio.Future[object]]:
    """Queue the records in order, and return their deliveries without waiting for them."""
    deliveries, batch = [], producer.create_batch()
    for key, value in records:
        if batch.append(key=key, value=value, timestamp=None) is None:
            deliveries.append(await producer.send_batch(batch, topic, partition=partition))
            batch = producer.create_batch()
            batch.append(key=key, value=value, timestamp=None)
    if batch.record_count():
        deliveries.append(await producer.send_batch(batch, topic, partition=partition))
    return deliveries
