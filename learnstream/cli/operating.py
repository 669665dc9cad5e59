"""What `export`, `rebuild`, `erase` and `status` share. They take a cluster or a data folder."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from learnstream.schemas.connection import KafkaSettings, RedisSettings

if TYPE_CHECKING:
    from learnstream.runtime.cluster.kafka.log import Log
    from learnstream.runtime.cluster.redis.store import Store

DataFolder = Annotated[
    Path | None,
    typer.Option(
        help="The folder of an embedded `serve`, in place of Kafka and Redis.",
        envvar="LEARNSTREAM_DATA",
        show_envvar=False,
    ),
]

_Result = TypeVar("_Result")


def on_kafka(kafka: KafkaSettings, operation: Callable[["Log"], Awaitable[_Result]]) -> _Result:
    import asyncio
    import logging

    from learnstream.runtime.cluster.kafka.log import Log

    async def run() -> _Result:
        async with Log.open(kafka) as log:
            return await operation(log)

    logging.basicConfig(level=logging.CRITICAL)  # Failures arrive as errors with a remedy.
    return asyncio.run(run())


def open_store(kafka: KafkaSettings, redis: RedisSettings) -> "Store":
    from learnstream.runtime.cluster.redis.client import RedisClient
    from learnstream.runtime.cluster.redis.store import Store

    return Store(RedisClient(redis), kafka.prefix)
