"""How a command chooses its host, and runs an operation on it."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from learnstream.hosts.opening import Cluster, HostSettings, open_host
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.errors import InputError

if TYPE_CHECKING:
    from learnstream.hosts.host import Host
    from learnstream.tutoring.editing import Flags

DataFolder = Annotated[
    Path | None,
    typer.Option(
        help="The folder of an embedded `serve`, in place of Kafka and Redis.",
        envvar="LEARNSTREAM_DATA",
        show_envvar=False,
    ),
]

_Result = TypeVar("_Result")


def given_by(context: typer.Context, option: str) -> str | None:
    """Where an option's value came from: COMMANDLINE, ENVIRONMENT or DEFAULT."""
    source = context.get_parameter_source(option)
    return source.name if source else None


def chosen_host(
    context: typer.Context, kafka: KafkaSettings, redis: RedisSettings, data: Path | None
) -> HostSettings:
    """The folder or the cluster. A flag beats the environment, where Kafka wins, as for `serve`."""
    kafka_from, data_from = given_by(context, "kafka"), given_by(context, "data")
    if kafka_from == data_from == "COMMANDLINE":
        raise InputError("give --data for an embedded gateway or --kafka for a cluster, not both")
    if data and (data_from == "COMMANDLINE" or kafka_from == "DEFAULT"):
        return data
    return Cluster(kafka, redis)


def operate(
    settings: HostSettings,
    operation: Callable[["Host"], Awaitable[_Result]],
    flags: "Flags | None" = None,
) -> _Result:
    import asyncio
    import logging

    from threadpoolctl import threadpool_limits

    async def run(host: "Host") -> _Result:
        async with host.connected():
            return await operation(host)

    # Failures arrive as errors with a remedy. What flags do to a course is only logged.
    logging.basicConfig(level=logging.CRITICAL, format="%(message)s")
    logging.getLogger("learnstream.tutoring.editing").setLevel(logging.WARNING)
    host = open_host(settings, flags=flags)
    with threadpool_limits(1):
        return asyncio.run(run(host))
