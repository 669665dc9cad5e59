"""The topics of an installation: creating them, and finding how they are set. Every call blocks."""

import time
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple
from uuid import UUID

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
)
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, OffsetSpec
from confluent_kafka.cimpl import NewPartitions, NewTopic

from learnstream.broker.admin import OUTAGE_SECONDS, PASSING_ERRORS, SILENCE_SECONDS, Admin
from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.errors import OperationError

LARGEST_RECORD_BYTES = 4 * 1024 * 1024
NO_ID = str(UUID(int=0))
"""The id of every topic on a broker that has no topic ids, as before Kafka 2.8."""

_WEEK_MS = 7 * 24 * 3600 * 1000
_USUAL_REPLICAS = 3
_CLEANUP, _LAG = "cleanup.policy", "max.compaction.lag.ms"
_EXPIRING = {_CLEANUP: "delete", "retention.ms": _WEEK_MS, "segment.ms": _WEEK_MS // 7}
# Without a longest lag, a quiet topic is never compacted and erased records stay on disk.
_COMPACTED = {_CLEANUP: "compact", _LAG: _WEEK_MS}
_CONFIGS: dict[str, Mapping[str, object]] = {
    "gameplay": _EXPIRING,
    "responses": _EXPIRING,
    "journal": _COMPACTED,
    "predictions": _EXPIRING,
    "decisions": _COMPACTED,
    # A dead letter holds a whole input record, in base64.
    "dead_letters": _EXPIRING | {"max.message.bytes": LARGEST_RECORD_BYTES},
    "evidence": _EXPIRING | {"retention.ms": _WEEK_MS // 7},
    "revocations": _COMPACTED,
}
_REFUSED = (KafkaError.INVALID_CONFIG, KafkaError.POLICY_VIOLATION)
_UNSEEN = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_AUTHORIZATION_FAILED)
_PROMPTLY: dict[str, Any] = {"request_timeout": SILENCE_SECONDS}


class Topic(NamedTuple):
    """A topic as Kafka has it. `id` changes when the topic is deleted and created again."""

    id: str
    partitions: int
    replicas: int
    cleanup: str
    largest_batch: int
    compacts_promptly: bool


class Committed(NamedTuple):
    """A group's offset. Workers note the topic's id with it, and Kafka's own tools do not."""

    offset: int
    topic_id: str


Layout = dict[str, Topic]


def group_id(settings: KafkaSettings) -> str:
    return f"{settings.prefix}.workers"


def same_topic(noted_id: str, present_id: str) -> bool:
    """Whether nothing shows a topic to be a new one. Upgrading Kafka can give it a first id."""
    return noted_id == present_id or (bool(noted_id) and NO_ID in (noted_id, present_id))


class TopicAdmin:
    """Manages the topics. `replicas` is the number wanted; by default one a broker, up to three."""

    def __init__(self, settings: KafkaSettings, replicas: int | None = None) -> None:
        self._settings, self._topics, self._replicas = settings, settings.topics, replicas
        self._admin = Admin(settings)
        self._ask, self._client = self._admin.ask, self._admin.client

    def close(self) -> None:
        self._admin.close()

    def ids(self) -> dict[str, str]:
        """The id of each topic that exists. It costs less than `layout`."""
        return {name: _id_of(topic) for name, topic in self._described().items()}

    def layout(self) -> Layout:
        """The topics that exist."""
        described = self._described()
        resources = [ConfigResource("TOPIC", name) for name in described]
        found: dict[Any, Any] = described and self._ask(
            lambda: _results(self._client.describe_configs(resources, **_PROMPTLY), _UNSEEN)
        )
        return {
            resource.name: _topic(described[resource.name], config)
            for resource, config in found.items()
        }

    def prepare(self, partitions: int) -> Layout:
        """Create the missing topics; `partitions` applies unless the journal exists."""
        layout = self.layout()
        if journal := layout.get(self._topics.journal):
            partitions = journal.partitions
        if missing := [name for name in self._topics if name not in layout]:
            self._create(missing, partitions, self._await_brokers())
        deadline = time.monotonic() + 2 * SILENCE_SECONDS  # Each broker hears of them in its time.
        while missing := [name for name in self._topics if name not in layout]:
            if time.monotonic() > deadline:
                raise OperationError(
                    f"the settings of {', '.join(missing)} cannot be read; "
                    "give this Kafka user Describe and DescribeConfigs on the topics"
                )
            time.sleep(0.05)
            layout = self.layout()
        return layout

    def fit_decisions(self, partitions: int) -> None:
        """Give the decisions topic compaction, and at least this many partitions."""
        name, client = self._topics.decisions, self._client

        def alter(key: str, excused: Iterable[int]) -> None:
            entry = ConfigEntry(
                key, str(_COMPACTED[key]), incremental_operation=AlterConfigOpType.SET
            )
            wanted = [ConfigResource("TOPIC", name, incremental_configs=[entry])]
            self._ask(
                lambda: _results(client.incremental_alter_configs(wanted, **_PROMPTLY), excused)
            )

        alter(_CLEANUP, ())
        alter(_LAG, _REFUSED)
        more, enough = [NewPartitions(name, partitions)], [KafkaError.INVALID_PARTITIONS]
        self._ask(lambda: _results(client.create_partitions(more, **_PROMPTLY), enough))

    def too_few_replicas(self, layout: Layout) -> list[str]:
        """A sentence on the topics that have fewer replicas than are wanted, if any do."""
        wanted = self._wanted_replicas()
        few = {name: topic.replicas for name, topic in layout.items() if topic.replicas < wanted}
        sentence = (
            f"too few replicas: {', '.join(few)} have as few as {min(few.values(), default=0)} "
            f"where {wanted} are wanted, so a lost broker can lose accepted events. Add replicas "
            "with kafka-reassign-partitions, and then raise min.insync.replicas"
        )
        return [sentence] if few else []

    def limitations(self, layout: Layout) -> list[str]:
        """Sentences on what this Kafka does not offer. Work goes on without it."""
        found = []
        compacted = [name for name, topic in layout.items() if topic.cleanup == "compact"]
        if slow := [name for name in compacted if not layout[name].compacts_promptly]:
            found.append(
                f"{' and '.join(slow)} have no {_LAG} of a week or less. An erased student is gone "
                "from all that learnstream serves, but stays on Kafka's disks until it compacts"
            )
        if any(topic.id == NO_ID for topic in layout.values()):
            found.append(
                "this Kafka has no topic ids, so a recreated topic can go unnoticed; "
                "never delete one that workers read"
            )
        return found

    def starts(self, partitions: Iterable[tuple[str, int]]) -> dict[tuple[str, int], int]:
        return self._admin.offsets(partitions, OffsetSpec.earliest())

    def ends(self, partitions: Iterable[tuple[str, int]]) -> dict[tuple[str, int], int]:
        return self._admin.offsets(partitions, OffsetSpec.latest())

    def held_back(self, partitions: Collection[tuple[str, int]]) -> int:
        """How many records lie at or past the start of a transaction that is still open."""
        ends, committed = self.ends(partitions), IsolationLevel.READ_COMMITTED
        stable = self._admin.offsets(partitions, OffsetSpec.latest(), isolation_level=committed)
        return sum(max(ends[at] - stable[at], 0) for at in partitions)

    def _described(self) -> dict[str, Any]:
        names = TopicCollection(list(self._topics))
        return self._ask(
            lambda: _results(self._client.describe_topics(names, **_PROMPTLY), _UNSEEN)
        )

    def _brokers(self) -> int:
        topic = self._topics.gameplay
        return len(self._ask(lambda: self._client.list_topics(topic, SILENCE_SECONDS)).brokers)

    def _wanted_replicas(self) -> int:
        return self._replicas or min(self._brokers(), _USUAL_REPLICAS)

    def _await_brokers(self) -> int:
        """The number of replicas, once that many brokers have registered."""
        deadline, replicas = time.monotonic() + OUTAGE_SECONDS, self._wanted_replicas()
        while (brokers := self._brokers()) < replicas:
            if time.monotonic() > deadline:
                raise OperationError(
                    f"--replicas is {replicas}, and Kafka at {self._settings.kafka} has only "
                    f"{brokers} brokers; start the others, or lower it"
                )
            time.sleep(0.5)
        return replicas

    def _create(self, names: list[str], partitions: int, replicas: int) -> None:
        roles = dict(zip(self._topics, self._topics._fields, strict=True))
        safety = {"min.insync.replicas": max(replicas - 1, 1)}

        def error_at(name: str, config: Mapping[str, str], trial: bool) -> KafkaError | None:
            # There is one learner, and gateways must agree on who used a link first.
            own = 1 if roles[name] in ("evidence", "revocations") else partitions
            new = [NewTopic(name, own, replicas, config=dict(config))]

            def question() -> KafkaError | None:
                (answer,) = self._client.create_topics(
                    new, validate_only=trial, **_PROMPTLY
                ).values()
                error = _error_of(answer)
                if error and error.code() in PASSING_ERRORS:
                    raise KafkaException(error)
                return None if error and error.code() == KafkaError.TOPIC_ALREADY_EXISTS else error

            return self._ask(question)

        for name in names:
            config = {key: str(value) for key, value in {**_CONFIGS[roles[name]], **safety}.items()}
            error = error_at(name, config, trial=False)
            if error and error.code() in _REFUSED:
                # Managed Kafkas refuse some settings. Only the cleanup policy is essential.
                needed = {_CLEANUP: config[_CLEANUP]}
                taken = {
                    key: value
                    for key, value in config.items()
                    if not error_at(name, needed | {key: value}, trial=True)
                }
                error = error_at(name, needed | taken, trial=False)
            if error:
                raise OperationError(
                    f"Kafka did not create {name} ({error.str()}); "
                    "create it as docs/operations.md describes"
                )


def _error_of(answer: Future[Any]) -> KafkaError | None:
    raised = answer.exception()
    return raised.args[0] if raised else None


def _results(answers: Mapping[Any, Future[Any]], excused: Iterable[int]) -> dict[Any, Any]:
    """The answers, without those that failed with an excused code."""
    return {
        name: answer.result()
        for name, answer in answers.items()
        if not ((error := _error_of(answer)) and error.code() in excused)
    }


def _id_of(described: Any) -> str:
    own = described.topic_id
    high, low = own.get_most_significant_bits(), own.get_least_significant_bits()
    return str(UUID(int=(high % 2**64) << 64 | low % 2**64))


def _topic(described: Any, config: Mapping[str, ConfigEntry]) -> Topic:
    values = {key: entry.value for key, entry in config.items() if entry.value}
    return Topic(
        _id_of(described),
        len(described.partitions),
        min(len(partition.replicas) for partition in described.partitions),
        values.get(_CLEANUP, "delete"),
        int(values.get("max.message.bytes", 1_000_000)),
        _LAG in values and int(values[_LAG]) <= _WEEK_MS,
    )
