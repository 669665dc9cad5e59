"""Creating and inspecting the topics, with kafka-python's admin client. Every call blocks."""

from collections.abc import Iterable
from typing import NamedTuple

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource, OffsetSpec

from learnstream.broker import CONNECT_SECONDS, explained
from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.errors import OperationError

LARGEST_RECORD_BYTES = 4 * 1024 * 1024

_WEEK_MS = 7 * 24 * 3600 * 1000
_MOST_REPLICAS = 3
_EXPIRING = {"cleanup.policy": "delete", "retention.ms": _WEEK_MS, "segment.ms": _WEEK_MS // 7}
# Without a longest lag, a quiet topic is never compacted and erased records stay on disk.
_COMPACTED = {"cleanup.policy": "compact", "max.compaction.lag.ms": _WEEK_MS}
_CONFIGS = {
    "gameplay": _EXPIRING,
    "responses": _EXPIRING,
    "journal": _COMPACTED,
    "predictions": _EXPIRING,
    "decisions": _COMPACTED,
    # A dead letter holds a whole input record, in base64.
    "dead_letters": _EXPIRING | {"max.message.bytes": LARGEST_RECORD_BYTES},
}


class Topic(NamedTuple):
    """`id` changes when a topic is deleted and created again."""

    id: str
    partitions: int
    replicas: int
    cleanup: str
    largest_batch: int


class Committed(NamedTuple):
    """A group's offset. Workers note the topic's id with it, and Kafka's own tools do not."""

    offset: int
    topic_id: str


Layout = dict[str, Topic]


def group_id(settings: KafkaSettings) -> str:
    return f"{settings.prefix}.workers"


class TopicAdmin:
    """The topics of one installation."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings, self._topics = settings, settings.topics
        with explained(settings):
            self._admin = KafkaAdminClient(
                **settings.client_options(),
                bootstrap_timeout_ms=CONNECT_SECONDS * 1000,
                request_timeout_ms=20_000,
                reconnect_backoff_max_ms=1000,
            )

    def close(self) -> None:
        self._admin.close()

    def layout(self) -> Layout:
        """The topics that exist."""
        with explained(self._settings):
            described = self._admin.describe_topics(list(self._topics))
            found = [topic for topic in described if topic["partitions"]]
            resources = [
                ConfigResource("TOPIC", topic["name"], ["cleanup.policy", "max.message.bytes"])
                for topic in found
            ]
            configs = self._admin.describe_configs(resources, config_filter="all") if found else {}
        return {
            topic["name"]: Topic(
                str(topic["topic_id"]),
                len(topic["partitions"]),
                len(topic["partitions"][0]["replica_nodes"]),
                config["cleanup.policy"]["value"],
                int(config["max.message.bytes"]["value"]),
            )
            for topic in found
            if (config := configs["topic"][topic["name"]])
        }

    def prepare(self, partitions: int) -> Layout:
        """Create the missing topics; `partitions` applies unless the journal exists."""
        layout = self.layout()
        if journal := layout.get(self._topics.journal):
            partitions = journal.partitions
        if missing := [name for name in self._topics if name not in layout]:
            self._create(missing, partitions)
            layout = self.layout()
        if missing := [name for name in self._topics if name not in layout]:
            raise OperationError(
                f"the settings of {', '.join(missing)} cannot be read; "
                "give this Kafka user DescribeConfigs on the topics"
            )
        return layout

    def fit_decisions(self, partitions: int) -> None:
        name = self._topics.decisions
        config = {key: str(value) for key, value in _COMPACTED.items()}
        with explained(self._settings):
            self._admin.alter_configs([ConfigResource("TOPIC", name, config)])
            # It may have enough already, or another worker may be doing the same.
            self._admin.create_partitions({name: partitions}, raise_errors=False)
            self._admin.wait_for_topics([name])

    def starts(self, partitions: Iterable[tuple[str, int]]) -> dict[tuple[str, int], int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST)

    def ends(self, partitions: Iterable[tuple[str, int]]) -> dict[tuple[str, int], int]:
        return self._offsets(partitions, OffsetSpec.LATEST)

    def committed(self) -> dict[tuple[str, int], Committed]:
        """The workers' offsets."""
        group = group_id(self._settings)
        with explained(self._settings):
            offsets = self._admin.list_group_offsets(group)[group]
        return {
            partition: Committed(found.offset, found.metadata or "")
            for partition, found in offsets.items()
            if found.offset >= 0
        }

    def workers(self) -> int:
        group = group_id(self._settings)
        with explained(self._settings):
            return len(self._admin.describe_groups([group])[group]["members"])

    def _offsets(
        self, partitions: Iterable[tuple[str, int]], spec: OffsetSpec
    ) -> dict[tuple[str, int], int]:
        wanted = {TopicPartition(*partition): spec for partition in partitions}
        with explained(self._settings):
            found = self._admin.list_partition_offsets(wanted) if wanted else {}
        return {partition: place.offset for partition, place in found.items()}

    def _create(self, names: list[str], partitions: int) -> None:
        roles = dict(zip(self._topics, self._topics._fields, strict=True))
        with explained(self._settings):
            replicas = min(len(self._admin.describe_cluster()["brokers"]), _MOST_REPLICAS)
            safety = {"min.insync.replicas": max(replicas - 1, 1)}
            wanted = {
                name: {
                    "num_partitions": partitions,
                    "replication_factor": replicas,
                    "configs": {
                        key: str(value) for key, value in (_CONFIGS[roles[name]] | safety).items()
                    },
                }
                for name in names
            }
            for result in self._admin.create_topics(wanted, raise_errors=False)["topics"]:
                if result["error_code"] not in (0, errors.TopicAlreadyExistsError.errno):
                    raise OperationError(
                        f"Kafka did not create {result['name']} ({result['error_message']}); "
                        "create it as docs/operations.md describes"
                    )
            self._admin.wait_for_topics(names, timeout_ms=60_000)
