"""`learnstream export`."""

import sys
from collections.abc import Iterable

from learnstream.cli.messages import say
from learnstream.cli.operating import DataFolder, on_kafka
from learnstream.schemas.connection import KafkaSettings


def export(kafka: KafkaSettings, data: DataFolder = None) -> None:
    """Print the journal's events as JSON Lines, in order, for `replay` and `train`."""
    written = 0

    def write(events: Iterable[bytes]) -> None:
        nonlocal written
        for event in events:
            sys.stdout.buffer.write(event + b"\n")
            written += 1

    if data:
        from learnstream.runtime.sqlite.operations import export_events

        write(export_events(data))
    else:
        from learnstream.runtime.cluster.histories import export_events as export_journal

        on_kafka(kafka, lambda log: export_journal(log, write))
    sys.stdout.flush()
    say(f"Exported {written} events.")
