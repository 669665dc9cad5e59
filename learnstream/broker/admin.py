"""Questions to Kafka: how long to wait for an answer, and why none came."""

import ctypes
import os
import socket
import ssl
import struct
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast
from weakref import WeakSet

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.errors import OperationError

CONNECT_SECONDS = 10.0
"""The wait for the first answer from any broker."""
TOPIC_SECONDS = 20.0
"""The wait for a missing topic, which a worker that is just starting will create."""
OUTAGE_SECONDS = 60.0
"""The wait for a broker that went away in the middle of the work. A restart fits in it."""
SILENCE_SECONDS = 5.0
"""The wait for one broker, which may be frozen, before another is tried."""

PASSING_ERRORS = {
    *(KafkaError._TIMED_OUT, KafkaError._TIMED_OUT_QUEUE, KafkaError.REQUEST_TIMED_OUT),
    *(KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN, KafkaError._RESOLVE),
    *(KafkaError._SSL, KafkaError._AUTHENTICATION, KafkaError._DESTROY_BROKER),
    *(KafkaError.LEADER_NOT_AVAILABLE, KafkaError.NOT_LEADER_FOR_PARTITION),
    *(KafkaError.COORDINATOR_NOT_AVAILABLE, KafkaError.COORDINATOR_LOAD_IN_PROGRESS),
    *(KafkaError.NOT_COORDINATOR, KafkaError._WAIT_COORD, KafkaError.NOT_CONTROLLER),
    *(KafkaError.OFFSET_NOT_AVAILABLE, KafkaError.FENCED_LEADER_EPOCH),
    *(KafkaError.UNKNOWN_LEADER_EPOCH, KafkaError._NOENT),  # The second is "no leaders found".
    *(KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION, KafkaError.UNKNOWN_TOPIC_ID),
}
"""Errors that a broker's restart, a move of leaders or the making of a topic can cause."""
_API_VERSIONS_REQUEST = struct.pack(">ihhih", 10, 18, 0, 0, -1)

_Answer = TypeVar("_Answer")


class ForkSafe:
    """Something that ends its librdkafka client before a fork, and opens one when next used.

    A fork copies no threads, so a lock that one of them held, such as glibc's for looking up an
    address, would stay taken in the child for ever.
    """

    def __init__(self) -> None:
        self._client: Any = None
        _fork_safe.add(self)

    def before_fork(self) -> None:
        self._client = None

    def after_fork(self) -> None:
        # Another thread may have opened one meanwhile. Even its destructor would wait for ever.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._client))
        self._client = None


def _before_fork() -> None:
    for one in [*_fork_safe]:
        one.before_fork()


def _after_fork() -> None:
    for one in _fork_safe:
        one.after_fork()


_fork_safe: WeakSet[ForkSafe] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


class Admin(ForkSafe):
    """Asks Kafka about its topics and groups, and asks again while a broker is away."""

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__()
        self._settings, self._closed = settings, False
        self._troubles: deque[KafkaError] = deque(maxlen=16)
        self.ask(self._refresh, CONNECT_SECONDS)

    @property
    def client(self) -> AdminClient:
        if self._client is None:
            own = {"error_cb": self._troubles.append}
            self._client = AdminClient(common_options(self._settings) | own)
        return cast(AdminClient, self._client)

    def close(self) -> None:
        """End the waiting of other threads. The connections go with the object."""
        self._closed = True

    def ask(
        self,
        question: Callable[[], _Answer],
        seconds: float | None = None,
        about: Iterable[str] = (),
    ) -> _Answer:
        """The answer to a call of `client`, which should give up after `SILENCE_SECONDS`.

        The topics that it is `about` are looked up again before a retry, as they may have grown.
        """
        deadline = time.monotonic() + (seconds or OUTAGE_SECONDS)
        while True:
            client = self.client  # Kept, so that another thread's fork cannot end it midway.
            try:
                return question()
            except KafkaException as raised:
                if raised.args[0].code() not in PASSING_ERRORS:
                    raise failed(self._settings, raised.args[0]) from raised
            finally:
                client.poll(0)
            if self._closed or time.monotonic() > deadline:
                name = f"Kafka at {self._settings.kafka}"
                raise OperationError(f"{name} does not answer: {self._why_silent()}")
            time.sleep(0.1)
            if question != self._refresh:
                with suppress(KafkaException):
                    self._refresh()
                    for topic in about:
                        self.numbers(topic)

    def partitions(self, topics: Sequence[str]) -> list[tuple[str, int]]:
        """Every partition of these topics, once they all exist."""
        deadline = time.monotonic() + TOPIC_SECONDS
        while True:
            found = self.ask(lambda: {name: self.numbers(name) for name in topics})
            if not (missing := [name for name in topics if not found[name]]):
                return [(name, number) for name in topics for number in found[name]]
            if time.monotonic() > deadline:
                raise OperationError(
                    f"Kafka at {self._settings.kafka} has no topic {missing[0]} that this user can "
                    "see; start `learnstream worker`, which creates the topics, or check the prefix"
                )
            time.sleep(0.2)

    def numbers(self, topic: str, seconds: float = SILENCE_SECONDS) -> list[int]:
        """The numbers of a topic's partitions, asked once."""
        return list(self.client.list_topics(topic, seconds).topics[topic].partitions)

    def offsets(
        self, partitions: Iterable[tuple[str, int]], spec: OffsetSpec, **options: Any
    ) -> dict[tuple[str, int], int]:
        wanted = {TopicPartition(*partition): spec for partition in partitions}

        def question() -> dict[tuple[str, int], int]:
            found = self.client.list_offsets(wanted, request_timeout=SILENCE_SECONDS, **options)
            return {(at.topic, at.partition): own.result().offset for at, own in found.items()}

        return self.ask(question, about={at.topic for at in wanted}) if wanted else {}

    def _refresh(self) -> object:
        """Learn which brokers there are. The reply also names the one to take questions next."""
        return self.numbers(self._settings.topics.gameplay, min(SILENCE_SECONDS, CONNECT_SECONDS))

    def _why_silent(self) -> str:
        if cause := why_unreachable(self._settings):
            return cause
        if any(trouble.code() == KafkaError._AUTHENTICATION for trouble in self._troubles):
            return "it refused the SASL username, password or mechanism"
        return (
            "one broker replies, but not the one that is needed; check that all of them run, "
            "their advertised.listeners, and whether they ask for a login"
        )


def why_unreachable(settings: KafkaSettings) -> str | None:
    """Why no broker replies to a greeting, if none does. Clients have one error for most causes."""
    causes = [_greet(address, settings) for address in settings.addresses()]
    return "; ".join(dict.fromkeys(map(str, causes))) if all(causes) else None


def _greet(address: tuple[str, int], settings: KafkaSettings) -> str | None:
    """Why this broker does not reply to a first request, if it does not."""
    context = settings.client_options().get("ssl_context")
    try:
        plain = socket.create_connection(address, min(SILENCE_SECONDS, CONNECT_SECONDS))
    except OSError as error:
        return f"{error.strerror or error}; check that it runs, and its address"
    try:
        with context.wrap_socket(plain, server_hostname=address[0]) if context else plain as line:
            line.sendall(_API_VERSIONS_REQUEST)
            if line.recv(1) == b"\0":  # The start of a reply's length. A TLS alert has 21 there.
                return None
    except TimeoutError:
        return "it takes connections and then says nothing, so it is frozen or overloaded"
    except ssl.SSLError as error:
        return f"{error.strerror or error}; check the TLS settings"
    except OSError:
        pass
    return "it hangs up; check whether that port speaks TLS, and wants a client certificate"


def common_options(settings: KafkaSettings) -> dict[str, Any]:
    silence_ms = int(SILENCE_SECONDS * 1000)
    return settings.librdkafka_options() | {
        "client.id": "learnstream",
        "log_level": 0,
        "socket.nagle.disable": True,
        "socket.timeout.ms": silence_ms,
        "socket.connection.setup.timeout.ms": silence_ms,
        "reconnect.backoff.max.ms": 1000,
        "topic.metadata.refresh.interval.ms": silence_ms,
        "metadata.max.age.ms": 900_000,
        # A topic that the broker made up would have the wrong retention and compaction.
        "allow.auto.create.topics": False,
    }


def failed(settings: KafkaSettings, error: KafkaError) -> OperationError:
    return OperationError(f"Kafka at {settings.kafka} failed: {error.str()}")
