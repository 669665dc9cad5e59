"""Checks that the journal is still the one that Redis was built from, and keeps all it is given."""

from learnstream.runtime.cluster.journal import Switch, fingerprint
from learnstream.runtime.cluster.kafka.chunks import Chunk
from learnstream.runtime.cluster.kafka.log import Log
from learnstream.runtime.cluster.kafka.topics import same_topic
from learnstream.runtime.cluster.redis.records import Head
from learnstream.schemas.errors import OperationError

_REMEDY = (
    "Restore the topic from a backup and delete this prefix's keys in Redis, "
    "or start afresh with another --prefix and publish the logs again"
)


def lost_journal(log: Log, what: str) -> OperationError:
    return OperationError(f"the journal {log.topics.journal} {what}. {_REMEDY}")


def check_retention(log: Log) -> None:
    if log.journal.cleanup != "compact":
        raise OperationError(
            f"the journal {log.topics.journal} has cleanup.policy={log.journal.cleanup}, under "
            "which history expires; set cleanup.policy=compact on it with kafka-configs"
        )


def check_partitions(log: Log, switch: Switch) -> None:
    if log.journal.partitions != switch.partitions:
        raise OperationError(
            f"the journal {log.topics.journal} had {switch.partitions} partitions and now has "
            f"{log.journal.partitions}, which would split students' histories. Run `learnstream "
            "export`, start workers with another --prefix, and publish the export there"
        )


def check_identity(log: Log, head: Head) -> None:
    if not same_topic(head.journal_id, log.journal.id):
        raise lost_journal(log, "was recreated since Redis was built from it")


def check_start(log: Log, partition: int, first: int, needed: int) -> None:
    """Raise if the partition's first offset is past the one that is needed."""
    if first > needed:
        raise lost_journal(log, f"was trimmed: partition {partition} now starts at offset {first}")


async def check_untrimmed(log: Log) -> None:
    for (_, partition), first in (await log.starts(log.places(log.topics.journal))).items():
        check_start(log, partition, first, 0)


def check_fingerprint(log: Log, chunk: Chunk, head: Head) -> None:
    """Raise if the chunk holds another record where the head has the last that it applied."""
    if head.fingerprint and chunk.start <= head.fingerprint[0]:
        # The record is absent if it was erased, and then proves nothing.
        for record in chunk.records:
            if record.offset == head.fingerprint[0] and fingerprint(record) != head.fingerprint:
                raise lost_journal(
                    log,
                    f"holds another record at offset {record.offset} of partition "
                    f"{chunk.partition} than the one that was applied",
                )
