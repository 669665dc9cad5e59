"""Checks that the journal is still the one that Redis was built from, and keeps all it is given."""

from learnstream.hosts.cluster.journal import Switch, fingerprint
from learnstream.hosts.cluster.kafka.chunks import Chunk
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.kafka.topics import same_topic
from learnstream.hosts.cluster.redis.records import Head
from learnstream.schemas.errors import OperationError

_REMEDY = (
    "Restore the topic from a backup and delete this prefix's keys in Redis, "
    "or start afresh with another --prefix and publish the logs again"
)


def lost_journal(kafka: KafkaClient, what: str) -> OperationError:
    return OperationError(f"the journal {kafka.topics.journal} {what}. {_REMEDY}")


def check_retention(kafka: KafkaClient) -> None:
    if kafka.journal.cleanup != "compact":
        raise OperationError(
            f"the journal {kafka.topics.journal} has cleanup.policy={kafka.journal.cleanup}, under "
            "which history expires; set cleanup.policy=compact on it with kafka-configs"
        )


def check_partitions(kafka: KafkaClient, switch: Switch) -> None:
    if kafka.journal.partitions != switch.partitions:
        raise OperationError(
            f"the journal {kafka.topics.journal} had {switch.partitions} partitions and now has "
            f"{kafka.journal.partitions}, which would split students' histories. Run `learnstream "
            "export`, start workers with another --prefix, and publish the export there"
        )


def check_identity(kafka: KafkaClient, head: Head) -> None:
    if not same_topic(head.journal_id, kafka.journal.id):
        raise lost_journal(kafka, "was recreated since Redis was built from it")


def check_start(kafka: KafkaClient, partition: int, first: int, needed: int) -> None:
    """Raise if the partition's first offset is past the one that is needed."""
    if first > needed:
        raise lost_journal(
            kafka, f"was trimmed: partition {partition} now starts at offset {first}"
        )


async def check_untrimmed(kafka: KafkaClient) -> None:
    for (_, partition), first in (await kafka.starts(kafka.places(kafka.topics.journal))).items():
        check_start(kafka, partition, first, 0)


def check_fingerprint(kafka: KafkaClient, chunk: Chunk, head: Head) -> None:
    """Raise if the chunk holds another record where the head has the last that it applied."""
    if head.fingerprint and chunk.start <= head.fingerprint[0]:
        # The record is absent if it was erased, and then proves nothing.
        for record in chunk.records:
            if record.offset == head.fingerprint[0] and fingerprint(record) != head.fingerprint:
                raise lost_journal(
                    kafka,
                    f"holds another record at offset {record.offset} of partition "
                    f"{chunk.partition} than the one that was applied",
                )
