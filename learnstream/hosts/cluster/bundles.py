"""The bundles in the journal, from which workers and gateways make a switch's engine.

A bundle's files are cut into records of the switches' partition. One more record lists their
offsets, and a switch names only that, since every head repeats its switch.
"""

import asyncio

import msgspec

from learnstream.engine.engine import Engine
from learnstream.hosts.cluster.journal import Switch
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.parameters import PART_BYTES, read_snapshot, write_snapshot
from learnstream.journal.rebuild import check_active
from learnstream.models.bundle_files import bundle_contents, bundle_from


async def write_bundles(kafka: KafkaClient, engine: Engine, old: Switch | None) -> dict[str, int]:
    """Append the engine's bundles, but for those that the old switch has, and say where each is."""
    places = {}
    for name, course in engine.courses.items():
        if old and name in old.bundles and old.engine["bundles"][name] == course.id:
            places[name] = old.bundles[name]
            continue
        whole = msgspec.msgpack.encode(bundle_contents(course.bundle))
        parts = [whole[at : at + PART_BYTES] for at in range(0, len(whole), PART_BYTES)]
        offsets = await write_snapshot(kafka, parts)
        (places[name],) = await write_snapshot(kafka, [msgspec.msgpack.encode(offsets)])
    return places


async def offsets_in_use(kafka: KafkaClient, switch: Switch) -> set[int]:
    """Where the records of the switch's bundles are."""
    lists = [*switch.bundles.values()]
    return {*lists, *[offset for at in lists for offset in await _parts_listed_at(kafka, at)]}


async def engine_of(kafka: KafkaClient, switch: Switch, known: Engine) -> Engine:
    """The switch's engine, ready to serve: `known`, or another that learns if that does."""
    if not known.differences(switch.engine):
        return known
    bundles = []
    for name, at in switch.bundles.items():
        if name in known.courses and known.courses[name].id == switch.engine["bundles"][name]:
            bundles.append(known.courses[name].bundle)
            continue
        whole = b"".join(await read_snapshot(kafka, await _parts_listed_at(kafka, at)))
        files = msgspec.msgpack.decode(whole, type=dict[str, bytes])
        bundles.append(await asyncio.to_thread(bundle_from, files, kafka.topics.journal))
    engine = await asyncio.to_thread(
        Engine.from_description, switch.engine, bundles, learn=known.learns
    )
    check_active(switch.engine, engine)
    await asyncio.to_thread(engine.warm_up)
    return engine


async def _parts_listed_at(kafka: KafkaClient, offset: int) -> list[int]:
    (listed,) = await read_snapshot(kafka, [offset])
    return msgspec.msgpack.decode(listed, type=list[int])
