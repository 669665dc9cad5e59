"""The connection to Redis or Redis Cluster. Its errors say what to do, and hold no password."""

import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.exceptions import (
    AuthenticationError,
    MovedError,
    NoPermissionError,
    OutOfMemoryError,
    RedisClusterException,
    RedisError,
    ResponseError,
)
from redis.retry import Retry

from learnstream.hosts.cluster.errors import UnavailableError
from learnstream.schemas.connection import RedisSettings
from learnstream.schemas.errors import InputError, OperationError

_TIMEOUT_SECONDS, _READ_BYTES = 10, 256 * 1024
# The volatile policies evict only keys that have an expiry, and none of ours may have one.
_SAFE_POLICIES = {"noeviction", "volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"}
_CHECK_IT = "; check that it runs, and the address and TLS settings"

Command = Sequence[Any]


class _Packer:
    """Spells a command with one copy of its arguments. The client's own makes three."""

    def pack(self, name: str | bytes, *arguments: str | float | bytes) -> list[bytes]:
        words = (name.encode() if isinstance(name, str) else name).split()
        parts = [b"*%d" % (len(words) + len(arguments))]
        for argument in (*words, *arguments):
            spelt = str(argument).encode() if isinstance(argument, (str, int, float)) else argument
            parts += b"$%d" % len(spelt), spelt
        return [b"\r\n".join([*parts, b""])]


class RedisClient:
    """A connection that is made on first use, and is safe to share between threads."""

    def __init__(self, settings: RedisSettings) -> None:
        self._settings = settings
        self._client: Any = None
        try:
            url = urlsplit(settings.redis)
            self.address = f"{url.hostname}:{url.port or 6379}"
            if url.scheme not in ("redis", "rediss") or not url.hostname:
                raise ValueError
        except ValueError:
            raise InputError(
                "--redis must be redis://[:password@]host:port, or rediss:// for TLS; "
                "percent-encode any / ? # or @ in the password"
            ) from None
        if settings.redis_ca_file and url.scheme != "rediss":
            raise InputError("--redis-ca-file needs a rediss:// address, or nothing is encrypted")

    def run(self, commands: Sequence[Command]) -> list[Any]:
        """The replies, in one round trip to each server."""
        with self._explained():
            pipeline = self._connected().pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)
            # The client's own raising would put the command, with students in it, in the message.
            replies: list[Any] = pipeline.execute(raise_on_error=False)
            for reply in replies:
                if isinstance(reply, Exception):
                    raise reply
            return replies

    def keys(self, pattern: str) -> Iterator[bytes]:
        with self._explained():
            yield from self._connected().scan_iter(match=pattern, count=5000)

    def check_no_eviction(self) -> list[str]:
        """Raise if Redis may evict our keys. Returns a note for the operator if it does not say."""
        with self._explained():
            policies = self._eviction_policies()
        if evicting := policies - _SAFE_POLICIES - {None}:
            raise OperationError(
                f"Redis at {self.address} has maxmemory-policy {evicting.pop()}, under which it "
                "would drop students without a word; set it to noeviction, and run "
                "`learnstream rebuild` with the workers' options if it has evicted keys"
            )
        note = (
            f"Redis at {self.address} does not show its maxmemory-policy. Make sure that it is "
            "noeviction or volatile-*: under allkeys-* a full Redis drops students without a word"
        )
        return [note] if None in policies else []

    def _eviction_policies(self) -> set[str | None]:
        """Of the primaries, since replicas evict nothing themselves. None where it is hidden."""
        client, cluster = self._connected(), self._settings.redis_cluster
        try:
            found = client.info("memory", **({"target_nodes": client.PRIMARIES} if cluster else {}))
        except ResponseError:  # Hosted servers forbid the command, or remove it.
            return {None}
        # A cluster of one primary answers as a single server does.
        nodes = [own for own in found.values() if isinstance(own, dict)] if cluster else []
        return {node.get("maxmemory_policy") for node in nodes or [found]}

    def _connected(self) -> Any:
        if (client := self._client) is None:
            settings = self._settings
            options: dict[str, Any] = {
                "socket_timeout": _TIMEOUT_SECONDS,
                "socket_connect_timeout": _TIMEOUT_SECONDS,
                "socket_read_size": _READ_BYTES,
                "retry": Retry(NoBackoff(), 1),
                "protocol": 2,
            }
            if settings.redis_ca_file:
                options["ssl_ca_certs"] = str(settings.redis_ca_file)
                options["ssl_exclude_verify_flags"] = [ssl.VERIFY_X509_STRICT]  # As for Kafka.
            if not settings.redis_cluster:  # A cluster's client does not pass it on.
                options["command_packer"] = _Packer()
            kind = redis.RedisCluster if settings.redis_cluster else redis.Redis
            client = self._client = kind.from_url(settings.redis, **options)
        return client

    @contextmanager
    def _explained(self) -> Iterator[None]:
        name = f"Redis at {self.address}"
        try:
            yield
        except AuthenticationError:
            raise OperationError(f"{name} refused the password; check --redis") from None
        except NoPermissionError as error:
            raise OperationError(
                f"{name} refused a command ({error}); see docs/operations.md for the rights needed"
            ) from None
        except OutOfMemoryError:
            raise UnavailableError(f"{name} is out of memory; raise maxmemory") from None
        except (RedisError, RedisClusterException) as error:
            if not self._settings.redis_cluster:  # A cluster's client finds new primaries itself.
                if isinstance(error, MovedError):
                    raise OperationError(
                        f"{name} is a cluster node; give --redis-cluster"
                    ) from None
                # After a failover the old connections lead to a replica, and new ones do not.
                self._client = None
            advice = "" if isinstance(error, ResponseError) else _CHECK_IT
            raise UnavailableError(f"{name} failed ({error}){advice}") from None
