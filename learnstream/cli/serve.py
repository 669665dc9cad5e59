"""`learnstream serve`."""

from pathlib import Path
from typing import Annotated

import typer

from learnstream.cli.messages import say
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.reading import RecordSettings
from learnstream.schemas.settings import EngineSettings
from learnstream.web.settings import ClusterSettings, GatewaySettings

_DataFolder = Annotated[
    Path,
    typer.Option(
        envvar="LEARNSTREAM_DATA",
        file_okay=False,
        help="Where the embedded gateway keeps its students.",
    ),
]


def serve(
    gateway: GatewaySettings,
    engine: EngineSettings,
    reading: RecordSettings,
    kafka: KafkaSettings,
    cluster: ClusterSettings,  # After `kafka`, so that its --kafka, with no default, is the flag.
    redis: RedisSettings,
    data: _DataFolder = Path("learnstream-data"),
) -> None:
    """Run the HTTP gateway and the class page: embedded, or with --kafka in front of a cluster."""
    import gc

    from threadpoolctl import threadpool_limits

    from learnstream.engine.engine import Engine
    from learnstream.formats.live import Rules
    from learnstream.formats.sheets.course import read_flags
    from learnstream.hosts import tuning
    from learnstream.hosts.opening import Cluster, open_host
    from learnstream.web.classroom.roster import Roster
    from learnstream.web.server import run_gateway

    settings = Cluster(kafka, redis, cluster.wait_seconds) if cluster.kafka else data
    rules = Rules.of(reading)
    flags = read_flags(
        reading, None, gateway.prerequisites, gateway.placement or None, gateway.tests
    )
    for note in flags.notes:
        say(note)
    roster = Roster(gateway.roster, reading)
    host = open_host(settings, Engine.from_settings(engine), flags)
    kept = f"Students are kept in {host.place}{', not in --data' if cluster.kafka else ''}"

    async def announce(address: str) -> None:
        gc.freeze()  # What start-up made stays for good, and each full collection would walk it.
        say(f"{kept}; tokens are {'required' if gateway.token_secret else 'off'}.")
        say(f"Serving on {address} (the class page; the API is described at /docs)")

    with threadpool_limits(1):
        tuning.run(run_gateway(host, gateway, rules, announce, roster=roster))
