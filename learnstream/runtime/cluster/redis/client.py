"""The connection to Redis or Redis Cluster. Its errors say what to do, and hold no password."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.exceptions import (
    AuthenticationError,
    MovedError,
    OutOfMemoryError,
    RedisClusterException,
    RedisError,
)
from redis.retry import Retry

from learnstream.runtime.cluster.errors import UnavailableError
from learnstream.schemas.connection import RedisSettings
from learnstream.schemas.errors import InputError, OperationError

_TIMEOUT_SECONDS = 10

Command = Sequence[Any]


class RedisClient:
    """Safe to share between threads. It connects on first use."""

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

    def check_no_eviction(self) -> None:
        with self._explained():
            client = self._connected()
            cluster = self._settings.redis_cluster
            nodes = map(client.get_redis_connection, client.get_nodes()) if cluster else [client]
            policies = {node.info("memory")["maxmemory_policy"] for node in nodes}
        if evicting := policies - {"noeviction"}:
            raise OperationError(
                f"Redis at {self.address} has maxmemory-policy {evicting.pop()}, under which it "
                "would drop students without a word; set it to noeviction, and run "
                "`learnstream rebuild` with the workers' options if it has evicted keys"
            )

    def _connected(self) -> Any:
        if self._client is None:
            settings = self._settings
            options: dict[str, Any] = {
                "socket_timeout": _TIMEOUT_SECONDS,
                "socket_connect_timeout": _TIMEOUT_SECONDS,
                "retry": Retry(NoBackoff(), 1),
                "protocol": 2,
            }
            if settings.redis_ca_file:
                options["ssl_ca_certs"] = str(settings.redis_ca_file)
            kind = redis.RedisCluster if settings.redis_cluster else redis.Redis
            self._client = kind.from_url(settings.redis, **options)
        return self._client

    @contextmanager
    def _explained(self) -> Iterator[None]:
        name = f"Redis at {self.address}"
        try:
            yield
        except AuthenticationError:
            raise OperationError(f"{name} refused the password; check --redis") from None
        except OutOfMemoryError:
            raise UnavailableError(f"{name} is out of memory; raise maxmemory") from None
        except (RedisError, RedisClusterException) as error:
            if isinstance(error, MovedError) and not self._settings.redis_cluster:
                raise OperationError(f"{name} is a cluster node; give --redis-cluster") from None
            raise UnavailableError(
                f"{name} failed ({error}); check that it runs, and the address and TLS settings"
            ) from None
