"""A writer and a reader of raw records."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec
from pydantic import TypeAdapter, ValidationError

from learnstream.broker.admin import (
    OUTAGE_SECONDS,
    PASSING_ERRORS,
    Admin,
    ForkSafe,
    common_options,
    failed,
)
from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.errors import OperationError, describe

_RECORDS_AT_ONCE = 2000
_POLL_SECONDS = 1.0
_METADATA_SECONDS = 10.0

Offsets = Mapping[tuple[str, int], int]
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


class Writer(ForkSafe):
    """Appends records to one topic. Nothing is left waiting between calls, so nothing is lost."""

    def __init__(self, settings: KafkaSettings, topic: str) -> None:
        super().__init__()
        self._settings, self._topic, self._turn = settings, topic, threading.Lock()
        self._client = self._open()

    def after_fork(self) -> None:
        super().after_fork()
        self._turn = threading.Lock()  # One of the parent's threads may have held it.

    def write(self, records: Iterable[tuple[bytes | None, bytes]]) -> int:
        """Send (key, value) pairs, in order for each key; return once Kafka has stored them all."""
        remaining, stored = iter(records), 0
        while window := list(islice(remaining, _RECORDS_AT_ONCE)):
            try:
                with self._turn:
                    self._deliver(window)
            except KafkaException as raised:
                self.close()  # Some failures leave a producer refusing everything after them.
                raise OperationError(
                    f"Kafka at {self._settings.kafka} confirmed only the first {stored} records "
                    f"for {self._topic} ({raised.args[0].str()}). Send them all again: repeats "
                    "change nothing"
                ) from raised
            stored += len(window)
        return stored

    def close(self) -> None:
        self._client = None

    def _deliver(self, window: list[tuple[bytes | None, bytes]]) -> None:
        if (producer := self._client) is None:
            producer = self._client = self._open()
        errors: list[KafkaError | None] = []

        def note(error: KafkaError | None, _: object) -> None:
            errors.append(error)

        for key, value in window:
            producer.produce(self._topic, value, key, on_delivery=note)
        while len(errors) < len(window):
            producer.flush(_POLL_SECONDS)
        for error in filter(None, errors):
            raise KafkaException(error)

    def _open(self) -> Producer:
        # A producer cannot tell a missing topic from brokers that are out of reach.
        Admin(self._settings).partitions([self._topic])
        own = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",  # As Java's client and kafka-python place a key.
            "message.timeout.ms": int(OUTAGE_SECONDS * 1000),
            "message.max.bytes": 2 * 1024 * 1024,
            "batch.size": 256 * 1024,
            "queue.buffering.max.kbytes": 2**31 - 1,  # A window is in memory already.
        }
        return Producer(common_options(self._settings) | own)


class Reader(ForkSafe):
    """Reads every partition of some topics. It joins no group, so it is listening once it exists.

    `opened_at` is where each partition ended at that moment.
    """

    def __init__(self, settings: KafkaSettings, topics: Sequence[str], *, from_start: bool) -> None:
        super().__init__()
        self._settings, self._topics, self._admin = settings, topics, Admin(settings)
        partitions = self._admin.partitions(topics)
        self.opened_at = self._ends(partitions)
        earliest = self._admin.offsets(partitions, OffsetSpec.earliest()) if from_start else {}
        self._reached = dict(self.opened_at) | earliest
        self._fetched: deque[Record] = deque()
        self._failure: OperationError | None = None
        self._listed_at = time.monotonic()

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
        ends = ends or self._ends(self._reached)
        stalled_at = time.monotonic() + OUTAGE_SECONDS
        while self._fetched or any(self._reached[at] < end for at, end in ends.items()):
            if self._fetched:
                yield self._fetched.popleft()
                stalled_at = time.monotonic() + OUTAGE_SECONDS
            elif time.monotonic() > stalled_at:
                raise OperationError(f"Kafka at {self._settings.kafka} stopped sending records")
            else:
                self._fetch(_POLL_SECONDS)

    def close(self) -> None:
        self._admin.close()
        consumer, self._client = self._client, None
        if consumer:
            consumer.close()

    def _ends(self, partitions: Iterable[tuple[str, int]]) -> Offsets:
        committed = IsolationLevel.READ_COMMITTED  # As the workers read.
        return self._admin.offsets(partitions, OffsetSpec.latest(), isolation_level=committed)

    def _fetch(self, seconds: float) -> None:
        if self._failure:
            raise self._failure
        consumer = self._client = self._client or self._open()
        self._follow_added_partitions(consumer)
        first = consumer.poll(seconds)
        messages: list[Any] = [] if first is None else [first]
        for got in messages and messages + consumer.consume(_RECORDS_AT_ONCE, 0):
            at, offset, error = (got.topic(), got.partition()), got.offset(), got.error()
            if error is None:
                self._fetched.append(Record(*at, offset, got.key(), got.value()))
                self._reached[at] = offset + 1
            elif error.code() == KafkaError._PARTITION_EOF:
                self._reached[at] = offset
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                self._failure = OperationError(
                    f"Kafka at {self._settings.kafka} deleted records before they were read; "
                    "start again for the current ones"
                )
            elif error.code() not in {*PASSING_ERRORS, KafkaError.GROUP_AUTHORIZATION_FAILED}:
                self._failure = failed(self._settings, error)

    def _open(self) -> Consumer:
        own = {
            "group.id": f"{self._settings.prefix}.readers",  # Demanded, but never joined.
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",  # Records that expired unread are an error, not a jump.
            "check.crcs": True,
            "queued.max.messages.kbytes": 8 * 1024,
            "fetch.max.bytes": 4 * 1024 * 1024,
            "fetch.queue.backoff.ms": 10,
        }
        consumer = Consumer(common_options(self._settings) | own)
        consumer.assign([TopicPartition(*at, offset) for at, offset in self._reached.items()])
        return consumer

    def _follow_added_partitions(self, consumer: Consumer) -> None:
        if time.monotonic() - self._listed_at > _METADATA_SECONDS:
            self._listed_at = time.monotonic()
            with suppress(KafkaException):  # A broker is away, and the next turn will do.
                for topic in self._topics:
                    for number in self._admin.numbers(topic, _POLL_SECONDS):
                        if (topic, number) not in self._reached:
                            self._reached[topic, number] = 0
                            consumer.incremental_assign([TopicPartition(topic, number, 0)])
