"""Choosing the host."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from learnstream.schemas.connection import KafkaSettings, RedisSettings

if TYPE_CHECKING:
    from learnstream.engine.engine import Engine
    from learnstream.hosts.host import Host
    from learnstream.tutoring.editing import Flags


class Cluster(NamedTuple):
    """Kafka and Redis, and how long a gateway waits there for an event's outputs."""

    kafka: KafkaSettings
    redis: RedisSettings
    wait_seconds: float = 0.0


HostSettings = Path | Cluster
"""A data folder, or a cluster."""


def open_host(
    settings: HostSettings, engine: "Engine | None" = None, flags: "Flags | None" = None
) -> "Host":
    """The host with these settings. Only one that is to serve needs an engine."""
    from learnstream.tutoring.editing import NO_FLAGS

    if isinstance(settings, Path):
        from learnstream.hosts.sqlite.host import EmbeddedHost

        return EmbeddedHost(engine, settings, flags or NO_FLAGS)
    from learnstream.hosts.cluster.host import ClusterHost

    return ClusterHost(engine, *settings, flags or NO_FLAGS)
