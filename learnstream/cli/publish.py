"""`learnstream publish`."""

from learnstream.cli.messages import say
from learnstream.cli.reading import LogFiles, ProfileFile, events_from
from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.reading import ReadSettings


def publish(
    files: LogFiles, reading: ReadSettings, kafka: KafkaSettings, profile: ProfileFile = None
) -> None:
    """Send logs to the workers. Sending a file twice changes nothing."""
    from learnstream.client import Publisher

    events = events_from(files, reading, profile, sending=True)
    with Publisher(kafka) as publisher:
        count = publisher.publish(events)
    say(f"Published {count} events to {kafka.topics.gameplay}.")
