"""The learnt parameters on a cluster: versions in memory, and records in the journal."""

import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec

from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learnt
from learnstream.hosts.cluster import journal
from learnstream.hosts.cluster.journal import SWITCH_PARTITION, ParameterRecord, Switch, Version
from learnstream.hosts.cluster.journal_checks import lost_journal
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.redis.records import Head
from learnstream.hosts.cluster.redis.store import Store
from learnstream.schemas.workload import in_batches

PART_BYTES = 256 * 1024
_MOST_VERSIONS, _MOST_CHANGES = 16, 64
_ZLIB_HEADER = b"\x78"


class ParameterCache:
    """The versions of the parameters that are in use. Partitions at one version share its value."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._values: dict[Version, Learnt] = {}
        self._changes: dict[int, bytes] = {}

    def held(self, version: Version) -> Learnt | None:
        return self._values.get(version)

    def stored(self, store: Store, partition: int, head: Head) -> Learnt:
        """The parameters under a head. Only the records that this cache lacks are read."""
        values, version = self._values, head.version
        if version in values:
            return values[version]
        earlier = [one for one in values if one.snapshot == version.snapshot and one < version]
        base = max(earlier, default=None)
        start = len(base.snapshot) + base.changes if base else 0
        records = store.parameters(partition, head, start)
        return self.changed(values[base] if base else None, version, records)

    def changed(self, base: Learnt | None, version: Version, records: Iterable[bytes]) -> Learnt:
        """The version that these records make of `base`, or with no base of the priors."""
        if (learnt := self._values.get(version)) is None:
            learnt = base.copy() if base else Learnt(self.engine)
            for record in _unpacked(records):
                learnt.apply(record)
            # A restore passes through many. Gateway threads may be reading the old dictionary.
            self._values = dict([*self._values.items(), (version, learnt)][-_MOST_VERSIONS:])
        return learnt

    async def changes(self, kafka: KafkaClient, offsets: Sequence[int]) -> dict[int, bytes]:
        """The changes at these offsets. The last few are kept, as every partition names them."""
        lacking = [at for at in offsets if at not in self._changes]
        known = self._changes | dict(zip(lacking, await read_snapshot(kafka, lacking), strict=True))
        self._changes = dict([*known.items()][-_MOST_CHANGES:])
        return known

    def start_afresh(self, engine: Engine) -> None:
        self.engine, self._values = engine, {}

    def keep_only(self, versions: Collection[Version]) -> None:
        self._values = {one: value for one, value in self._values.items() if one in versions}


def packed(records: Iterable[bytes]) -> list[bytes]:
    """The learner's records in as few as Kafka takes. Each is a change, or a part of a snapshot."""
    packs = map(msgspec.msgpack.encode, in_batches(records, len, PART_BYTES))
    return [zlib.compress(pack, 1) for pack in packs]


async def write_snapshot(kafka: KafkaClient, parts: Sequence[bytes]) -> tuple[int, ...]:
    """Append a snapshot's parts, or changes, and give the offsets by which records name them."""
    place = (kafka.topics.journal, SWITCH_PARTITION)
    return tuple(
        [(await kafka.send({place: [journal.snapshot_entry(part)]}))[place] - 1 for part in parts]
    )


async def read_snapshot(kafka: KafkaClient, snapshot: Sequence[int]) -> list[bytes]:
    """The parts at these offsets."""
    place = (kafka.topics.journal, SWITCH_PARTITION)
    records = [one async for some in kafka.read_at(place, snapshot) for one in some]
    parts = [journal.body_of(record, journal.SNAPSHOT_PART) or b"" for record in records]
    if len(parts) < len(snapshot):
        raise lost_journal(
            kafka, f"has lost a bundle or the learnt parameters at offset {snapshot[0]}"
        )
    return parts


async def newest_parameters(
    kafka: KafkaClient, store: Store, switch: Switch
) -> tuple[Version, list[bytes]]:
    """The parameter records at the journal's very end, which workers may not have reached yet."""

    def applied(heads: Mapping[int, Head]) -> tuple[int, Version, list[bytes] | None]:
        head = heads.get(SWITCH_PARTITION)
        if head and head.switch == switch and not head.unfinished:
            return head.offset, head.version, store.parameters(SWITCH_PARTITION, head, 0)
        return 0, Version(switch.snapshot), None

    start, version, stored = store.under_heads(applied)
    changes: list[bytes | int] = []
    async for records in kafka.read((kafka.topics.journal, SWITCH_PARTITION), start):
        for record in records:
            is_step = record.value and record.value.startswith(journal.PARAMETERS)
            found = journal.read_record(record) if is_step else None
            if isinstance(found, ParameterRecord) and found.follows(switch, version):
                version = found.version
                if version.changes:
                    changes.append(found.change)
                else:
                    stored, changes = None, []
    if stored is None:
        stored = await read_snapshot(kafka, version.snapshot)
    named = iter(await read_snapshot(kafka, [one for one in changes if isinstance(one, int)]))
    packs = (next(named) if isinstance(one, int) else one for one in changes)
    return version, _unpacked([*stored, *packs])


async def add_parameters(
    kafka: KafkaClient, store: Store, switch: Switch, records: Sequence[bytes]
) -> None:
    """Append a snapshot with these records on top. The learner goes on from it.

    With none, it repeats the latest, in case that has not reached every partition.
    """
    version, held = await newest_parameters(kafka, store, switch)
    if records:
        version = Version(await write_snapshot(kafka, packed([*held, *records])))
    if not version.changes:
        entries = [journal.parameter_entry(switch, version, b"")]
        await kafka.send(dict.fromkeys(kafka.places(kafka.topics.journal), entries))


def _unpacked(packs: Iterable[bytes]) -> list[bytes]:
    """Those of 0.2.0 are not compressed."""
    plain = (zlib.decompress(pack) if pack.startswith(_ZLIB_HEADER) else pack for pack in packs)
    return [one for pack in plain for one in msgspec.msgpack.decode(pack, type=list[bytes])]
