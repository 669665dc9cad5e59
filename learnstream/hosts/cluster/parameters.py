"""The learnt parameters on a cluster: versions in memory, and records in the journal."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec

from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learnt
from learnstream.hosts.cluster import journal
from learnstream.hosts.cluster.errors import UnavailableError
from learnstream.hosts.cluster.journal import SWITCH_PARTITION, ParameterRecord, Switch, Version
from learnstream.hosts.cluster.journal_checks import lost_journal
from learnstream.hosts.cluster.kafka.client import KafkaClient, Place
from learnstream.hosts.cluster.redis.records import Head
from learnstream.hosts.cluster.redis.store import Store
from learnstream.schemas.workload import in_batches

_PACK_BYTES = 256 * 1024
_MOST_VERSIONS = 16


class ParameterCache:
    """The versions of the parameters that are in use. Partitions at one version share its value."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._values: dict[Version, Learnt] = {}

    def stored(self, store: Store, partition: int, head: Head) -> Learnt:
        """The parameters under a head. Only the records that this cache lacks are read."""
        values, version = self._values, head.version
        if version in values:
            return values[version]
        earlier = [one for one in values if one.snapshot == version.snapshot and one < version]
        base = max(earlier, default=None)
        start = len(base.snapshot) + base.changes if base else 0
        records = store.parameters(partition, head, start) if version.snapshot else []
        if records is None:
            raise UnavailableError("the learnt parameters in Redis were replaced during a read")
        return self.changed(values[base] if base else None, version, records)

    def changed(self, base: Learnt | None, version: Version, records: Iterable[bytes]) -> Learnt:
        """The version that these records make of `base`, or with no base of the priors."""
        if (learnt := self._values.get(version)) is None:
            learnt = base.copy() if base else Learnt(self.engine)
            _apply(learnt, records)
            # A restore passes through many. Gateway threads may be reading the old dictionary.
            self._values = dict([*self._values.items(), (version, learnt)][-_MOST_VERSIONS:])
        return learnt

    def keep_only(self, versions: Collection[Version]) -> None:
        self._values = {one: value for one, value in self._values.items() if one in versions}


def packed(records: Iterable[bytes]) -> list[bytes]:
    """The learner's records in as few as Kafka takes. Each is a change, or a part of a snapshot."""
    return [msgspec.msgpack.encode(some) for some in in_batches(records, len, _PACK_BYTES)]


async def write_snapshot(kafka: KafkaClient, parts: Sequence[bytes]) -> tuple[int, ...]:
    """Append a snapshot's parts, and give their offsets, by which other records name it."""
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
        raise lost_journal(kafka, f"has lost the learnt parameters at offset {snapshot[0]}")
    return parts


async def newest_parameters(
    kafka: KafkaClient, store: Store, engine: Engine, switch: Switch
) -> tuple[Version, Learnt]:
    """The parameters at the journal's very end, which the workers may not have reached yet."""
    head, cache = store.head(SWITCH_PARTITION), ParameterCache(engine)
    if head and head.switch == switch and not head.unfinished:
        start, version, learnt = (
            head.offset,
            head.version,
            cache.stored(store, SWITCH_PARTITION, head),
        )
    else:
        start, version, learnt = 0, Version(switch.snapshot), None
    changes: list[bytes] = []
    async for records in kafka.read((kafka.topics.journal, SWITCH_PARTITION), start):
        for record in records:
            is_step = record.value and record.value.startswith(journal.PARAMETERS)
            found = journal.read_record(record) if is_step else None
            if isinstance(found, ParameterRecord) and found.follows(switch, version):
                version = found.version
                if version.changes:
                    changes.append(found.change)
                else:
                    learnt, changes = None, []
    if learnt is None:
        learnt, changes = Learnt(engine), await read_snapshot(kafka, version.snapshot) + changes
    _apply(learnt, changes)
    return version, learnt


async def forget_parameters(kafka: KafkaClient, ends: Mapping[Place, int]) -> None:
    """Tombstone the parameters before these offsets, which a later switch has no use for."""
    kinds = journal.PARAMETERS, journal.SNAPSHOT_PART
    for place, end in ends.items():
        async for records in kafka.read(place, 0, end):
            old = (one for one in records if one.value and one.value.startswith(kinds))
            await kafka.send({place: [(one.key, None) for one in old]})


def _apply(learnt: Learnt, records: Iterable[bytes]) -> None:
    for pack in records:
        for record in msgspec.msgpack.decode(pack, type=list[bytes]):
            learnt.apply(record)
