"""Checks that the journal is still the one that Redis was built from, and keeps all it is given."""

from learnstream.runtime.cluster.kafka.log import Log
from learnstream.runtime.cluster.redis.records import Head
from learnstream.runtime.switches import Switch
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
    if head.journal_id != log.journal.id:
        raise lost_journal(log, "was recreated since Redis was built from it")
