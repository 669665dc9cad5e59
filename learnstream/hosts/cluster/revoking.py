"""Revocations of tokens, in the one partition of their own compacted topic."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec

from learnstream.hosts.cluster.kafka.client import KafkaClient, Place
from learnstream.hosts.cluster.redis.client import RedisClient
from learnstream.hosts.host import Revocation
from learnstream.schemas.errors import OperationError

_DECODER = msgspec.json.Decoder(Revocation)


async def append(kafka: KafkaClient, revocations: Sequence[Revocation]) -> None:
    entries = [(one.id.encode(), msgspec.json.encode(one)) for one in revocations]
    await kafka.send({_place(kafka): entries})


async def drop(kafka: KafkaClient, revocations: Sequence[Revocation]) -> None:
    await kafka.send({_place(kafka): [(one.id.encode(), None) for one in revocations]})


async def read(kafka: KafkaClient, position: int) -> tuple[list[Revocation], int]:
    """As `Host.revocations`."""
    place, found = _place(kafka), dict[bytes | None, Revocation]()
    end = (await kafka.ends([place]))[place]
    if not 0 < position <= end:  # Past the end, the topic has been created again.
        position = (await kafka.starts([place]))[place]
    async for records in kafka.read(place, position, end):
        for record in records:
            found.pop(record.key, None)
            with suppress(msgspec.DecodeError):
                found[record.key] = _DECODER.decode(record.value or b"")
    return [*found.values()], end


async def take_over_links(kafka: KafkaClient, redis: RedisClient) -> None:
    """Release 0.2.0 kept used links in Redis, each with its expiry as its score."""
    key = f"{{{kafka.settings.prefix}:links}}"
    if names := redis.run([("ZRANGE", key, 0, -1)])[0]:
        expiries = redis.run([("ZSCORE", key, name) for name in names])
        pairs = zip(names, expiries, strict=True)
        await append(kafka, [Revocation.now(name.decode(), float(at)) for name, at in pairs if at])
        redis.run([("DEL", key)])


def _place(kafka: KafkaClient) -> Place:
    name = kafka.topics.revocations
    if name not in kafka.layout or kafka.layout[name].cleanup != "compact":
        raise OperationError(
            f"tokens need the topic {name}, with cleanup.policy=compact; "
            "`learnstream worker` creates it when it starts, if it is missing"
        )
    return name, 0
