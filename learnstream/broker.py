"""Raw records to and from Kafka, on kafka-python. Each failure says what to do about it."""

import socket
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from kafka import KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.cluster import collect_hosts
from pydantic import TypeAdapter, ValidationError

from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.errors import OperationError, describe

CONNECT_SECONDS = 10.0
"""The wait for a broker to answer."""
TOPIC_SECONDS = 20.0
"""The wait for a missing topic, which a worker that is just starting will create."""
OUTAGE_SECONDS = 60.0
"""The wait for a broker that went away in the middle of the work. A restart fits in it."""

_RECORDS_IN_FLIGHT = 2000
_POLL_SECONDS = 1.0
_METADATA_SECONDS = 10.0

Offsets = Mapping[TopicPartition, int]
Parsed = TypeVar("Parsed")


class Record(NamedTuple):
    """A record as it was read. A tombstone has no value."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None

    def parsed(self, schema: TypeAdapter[Parsed]) -> Parsed:
        """The value of a record that a worker wrote."""
        try:
            return schema.validate_json(self.value or b"")
        except ValidationError as error:
            raise OperationError(
                f"cannot read {self.topic}, partition {self.partition}, offset {self.offset} "
                f"({describe(error)}); only workers should write to this topic"
            ) from None


class Writer:
    """Appends records to one topic. Nothing is left waiting between calls, so nothing is lost."""

    def __init__(self, settings: KafkaSettings, topic: str) -> None:
        self._settings, self._topic = settings, topic
        self._producer: KafkaProducer | None = self._open()

    def write(self, records: Iterable[tuple[bytes | None, bytes]]) -> int:
        """Send (key, value) pairs, in order for each key; return once Kafka has stored them all."""
        producer = self._producer = self._producer or self._open()
        remaining = iter(records)
        stored = 0
        # kafka-python's buffer has no limit, and it reports failures only to those who ask.
        while window := list(islice(remaining, _RECORDS_IN_FLIGHT)):
            try:
                for receipt in [producer.send(self._topic, value, key) for key, value in window]:
                    receipt.get(timeout=OUTAGE_SECONDS + CONNECT_SECONDS)
                    stored += 1
            except errors.KafkaError as error:
                self.close()  # Some failures leave a producer refusing everything after them.
                raise OperationError(
                    f"Kafka at {self._settings.kafka} confirmed only the first {stored} records "
                    f"for {self._topic} ({error}). Send them all again: repeats change nothing"
                ) from error
        return stored

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            # Only a `write` that raised can have left records behind.
            with suppress(errors.KafkaTimeoutError):
                producer.close(timeout=CONNECT_SECONDS)

    def _open(self) -> KafkaProducer:
        # A producer cannot tell a missing topic from brokers that are out of reach.
        with closing(connect(KafkaConsumer, self._settings)) as consumer:
            _await_topics(consumer, self._settings, [self._topic])
        return connect(
            KafkaProducer,
            self._settings,
            enable_idempotence=True,
            max_block_ms=OUTAGE_SECONDS * 1000,
            request_timeout_ms=int(OUTAGE_SECONDS * 1000 / 2),  # Goes on the wire, so no float.
            delivery_timeout_ms=OUTAGE_SECONDS * 1000,
            batch_size=256 * 1024,
            max_request_size=2 * 1024 * 1024,
        )


class Reader:
    """Reads every partition of some topics. It joins no group, so it is listening once it exists.

    `opened_at` is where each partition ended at that moment.
    """

    def __init__(self, settings: KafkaSettings, topics: Sequence[str], *, from_start: bool) -> None:
        self._settings, self._topics = settings, topics
        self._fetched: deque[Record] = deque()
        self._consumer = connect(
            KafkaConsumer,
            settings,
            enable_auto_commit=False,
            auto_offset_reset="none",  # Records that expired unread are an error, not a jump.
            isolation_level="read_committed",  # As the workers read.
            fetch_max_bytes=4 * 1024 * 1024,
            metadata_max_age_ms=_METADATA_SECONDS * 1000,
        )
        with ExitStack() as on_failure, explained(settings):
            on_failure.callback(self.close)
            _await_topics(self._consumer, settings, topics)
            partitions = self._partitions()
            self._consumer.assign(partitions)
            self.opened_at: Offsets = self._consumer.end_offsets(partitions)
            starts = self._consumer.beginning_offsets(partitions) if from_start else self.opened_at
            for partition, offset in starts.items():
                self._consumer.seek(partition, offset)
            on_failure.pop_all()

    def next(self, timeout: float | None = None) -> Record | None:
        """The next record, or None if there was none for `timeout` seconds."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not self._fetched:
            self._fetch(max(0.0, min(_POLL_SECONDS, deadline - time.monotonic())))
            if not self._fetched and time.monotonic() >= deadline:
                return None
        return self._fetched.popleft()

    def backlog(self, ends: Offsets | None = None) -> Iterator[Record]:
        """The records up to `ends` (default: the present ends), and any fetched with them."""
        with explained(self._settings):
            ends = ends or self._consumer.end_offsets(list(self._consumer.assignment()))
        stalled_at = time.monotonic() + OUTAGE_SECONDS
        while self._fetched or not self._has_passed(ends):
            if record := self.next(_POLL_SECONDS):
                yield record
                stalled_at = time.monotonic() + OUTAGE_SECONDS
            elif time.monotonic() > stalled_at:
                raise OperationError(f"Kafka at {self._settings.kafka} stopped sending records")

    def close(self) -> None:
        self._consumer.close()

    def _fetch(self, seconds: float) -> None:
        with explained(self._settings):
            with suppress(errors.RetriableError):  # A restarting broker; `poll` waits for it.
                self._follow_added_partitions()
            for records in self._consumer.poll(timeout_ms=seconds * 1000).values():
                self._fetched.extend(
                    Record(got.topic, got.partition, got.offset, got.key, got.value)
                    for got in records
                )

    def _has_passed(self, ends: Offsets) -> bool:
        with explained(self._settings):
            return all(
                (self._consumer.position(partition, _POLL_SECONDS * 1000) or 0) >= end
                for partition, end in ends.items()
            )

    def _partitions(self) -> list[TopicPartition]:
        return [
            TopicPartition(topic, number)
            for topic in self._topics
            for number in self._consumer.partitions_for_topic(topic)
        ]

    def _follow_added_partitions(self) -> None:
        assigned = self._consumer.assignment()
        if added := set(self._partitions()) - assigned:
            self._consumer.assign([*assigned, *added])
            for partition in added:
                self._consumer.seek(partition, 0)


def connect(client: Any, settings: KafkaSettings, **options: Any) -> Any:
    """A kafka-python client of this class, connected."""
    with explained(settings):
        return client(
            **settings.client_options(),
            **options,
            bootstrap_timeout_ms=CONNECT_SECONDS * 1000,
            reconnect_backoff_max_ms=1000,
            # A topic that the broker made up would have the wrong retention and compaction.
            allow_auto_create_topics=False,
            metrics_enabled=False,
        )


@contextmanager
def explained(settings: KafkaSettings) -> Iterator[None]:
    """Turn kafka-python's errors into an `OperationError` that names the broker."""
    kafka = f"Kafka at {settings.kafka}"
    try:
        yield
    except errors.SaslAuthenticationFailedError as error:
        raise OperationError(f"{kafka} refused the username, password or mechanism") from error
    except errors.OffsetOutOfRangeError as error:
        raise OperationError(
            f"{kafka} deleted records before they were read; start again for the current ones"
        ) from error
    except (errors.KafkaTimeoutError, errors.KafkaConnectionError) as error:
        raise OperationError(f"{kafka} does not answer: {_why_silent(settings)}") from error
    except errors.KafkaError as error:
        raise OperationError(f"{kafka} failed: {error}") from error


def _why_silent(settings: KafkaSettings) -> str:
    """kafka-python only logs why it could not connect, so try the first address once more."""
    options = settings.client_options()
    host, port, _ = collect_hosts(options["bootstrap_servers"][:1])[0]
    try:
        with socket.create_connection((host, port), CONNECT_SECONDS / 2) as connection:
            if context := options.get("ssl_context"):
                context.wrap_socket(connection, server_hostname=host).close()
    except OSError as error:
        return f"{error.strerror or error}; check that it runs, its address and the TLS settings"
    return (
        "its port is open; check the TLS and SASL settings, and the brokers' advertised.listeners"
    )


def _await_topics(consumer: KafkaConsumer, settings: KafkaSettings, topics: Sequence[str]) -> None:
    deadline = time.monotonic() + TOPIC_SECONDS
    with explained(settings):
        while missing := [topic for topic in topics if not consumer.partitions_for_topic(topic)]:
            if time.monotonic() > deadline:
                raise OperationError(
                    f"Kafka at {settings.kafka} has no topic {missing[0]} that this user can see; "
                    "start `learnstream worker`, which creates the topics, or check the prefix"
                )
            time.sleep(0.2)
