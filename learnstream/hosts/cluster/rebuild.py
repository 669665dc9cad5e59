"""The rebuild: every student brought to other models, while the workers keep serving."""

from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import aclosing, contextmanager, suppress

from prometheus_client import CollectorRegistry

from learnstream.engine.engine import Engine
from learnstream.hosts.cluster import journal, journal_checks
from learnstream.hosts.cluster.bundles import offsets_in_use
from learnstream.hosts.cluster.handover import committed, hand_over_everyone, served
from learnstream.hosts.cluster.journal import Switch
from learnstream.hosts.cluster.kafka.chunks import Cursor
from learnstream.hosts.cluster.kafka.client import KafkaClient, Place
from learnstream.hosts.cluster.modeler import Modeler
from learnstream.hosts.cluster.redis.records import NEVER_AUDITED
from learnstream.hosts.cluster.redis.store import Store
from learnstream.hosts.cluster.relearning import Priors
from learnstream.hosts.cluster.switching import (
    Restorer,
    ShadowKeeper,
    append_switch,
    find_switch,
    next_switch,
    open_keyspace,
)
from learnstream.hosts.host import Rebuilt
from learnstream.hosts.metrics import WorkerMetrics
from learnstream.journal.rebuild import check_courses_kept
from learnstream.schemas.errors import OperationError

_FOR_EVER = 2**62


async def rebuild(
    kafka: KafkaClient,
    store: Store,
    engine: Engine,
    drop_courses: bool,
    report: Callable[[str], None],
    priors: Priors,
) -> Rebuilt:
    """Switch to this engine. Nothing changes before step 4; from there, the workers can finish."""
    journal_checks.check_retention(kafka)
    store.redis.check_no_eviction()
    old = await find_switch(kafka, store)
    if old is None:
        raise OperationError("no worker has served this prefix yet, so there is nothing to rebuild")
    if not drop_courses:
        check_courses_kept((course for course, _ in store.under_heads(store.classes)), engine)
    kafka.layout = kafka.admin.prepare(old.partitions)
    await kafka.fit_decisions()

    # 1. Learn the parameters afresh. They and the bundles go into the journal, for every process.
    old_ends = await kafka.ends(kafka.places(kafka.topics.journal))
    switch = await next_switch(kafka, store, engine, priors, old)
    partitions, metrics = range(switch.partitions), WorkerMetrics(CollectorRegistry())

    # 2. Fill a shadow keyspace for each partition, as far as outputs have been delivered.
    shadow = store.shadow()
    filler = Modeler(kafka, shadow, engine, ShadowKeeper(kafka, shadow, engine, switch), metrics)
    with _shadows(shadow, switch):
        for partition in partitions:
            await open_keyspace(kafka, shadow, partition, None, switch, _FOR_EVER)
            await _catch_up(kafka, filler, partition, 0, await served(kafka, store, partition))
            report(f"Rebuilt partition {partition + 1} of {len(partitions)}")

        # 3. Hand the lives over, and add what was served meanwhile, which keeps the pause short.
        await hand_over_everyone(kafka, store, switch)
        for partition in partitions:
            await _catch_up(kafka, filler, partition, 0, await served(kafka, store, partition))

        # 4. The switch itself is one journal record.
        if await append_switch(kafka, store, switch) != switch:
            raise OperationError("another rebuild switched first; see `learnstream status`")

    # 5. Move the heads, which workers and gateways follow; then catch up, and announce changes.
    modeler = Modeler(kafka, store, engine, Restorer(kafka, store, engine, switch), metrics)
    delivered = await committed(kafka)
    await modeler.apply([_cursor(kafka, at, 0, delivered[at]).idle() for at in partitions])
    changed = 0
    for partition in partitions:
        changed += await _announce(kafka, modeler, partition, delivered[partition])

    # 6. Delete the old keyspaces, and the old parameters, which grow with every second of play.
    store.sweep()
    await _forget_earlier_switches(kafka, old_ends, await offsets_in_use(kafka, switch))
    return Rebuilt(store.under_heads(store.classes).total(), changed)


@contextmanager
def _shadows(shadow: Store, switch: Switch) -> Iterator[None]:
    """Clear an earlier rebuild's shadows, and these on a failure: they may have filled Redis."""
    partitions = range(switch.partitions)
    shadow.drop(partitions)
    shadow.sweep()
    try:
        yield
    except BaseException:
        with suppress(OperationError):
            shadow.drop(
                at for at in partitions if (own := shadow.head(at)) and own.switch == switch
            )
            shadow.sweep()
        raise


async def _forget_earlier_switches(
    kafka: KafkaClient, ends: Mapping[Place, int], in_use: Set[int]
) -> None:
    """Tombstone the parameters, bundles and handovers before these offsets that no longer count."""

    def is_spent(record: journal.Record) -> bool:
        value = record.value or b""
        found = journal.read_record(record) if value.startswith(journal.LIVES) else None
        if isinstance(found, journal.DeriveRecord):
            return not found.number
        if value.startswith(journal.SNAPSHOT_PART):
            return record.offset not in in_use
        return value.startswith(journal.PARAMETERS)

    for place, end in ends.items():
        async for records in kafka.read(place, 0, end):
            await kafka.send({place: [(one.key, None) for one in records if is_spent(one)]})


def _cursor(kafka: KafkaClient, partition: int, start: int, delivered: int) -> Cursor:
    return Cursor(kafka.topics.journal, partition, kafka.journal.id, start, delivered)


async def _catch_up(
    kafka: KafkaClient, modeler: Modeler, partition: int, delivered: int, end: int
) -> None:
    """Apply the journal from the partition's head to `end`."""
    while True:
        await modeler.apply([_cursor(kafka, partition, 0, delivered).idle()])
        cursor = _cursor(kafka, partition, modeler.heads[partition].offset, delivered)
        async with aclosing(
            kafka.read((kafka.topics.journal, partition), cursor.fetched, end)
        ) as read:
            async for records in read:
                await modeler.apply([cursor.chunk(records, records[-1].offset + 1)])
                if cursor.seeks:
                    break  # The head moved by other means: read on from where it is now.
            else:
                if cursor.fetched < end:  # The last records were compacted away.
                    await modeler.apply([cursor.chunk((), end)])
                return


async def _announce(kafka: KafkaClient, modeler: Modeler, partition: int, delivered: int) -> int:
    place, changed = (kafka.topics.journal, partition), 0
    while True:
        await _catch_up(kafka, modeler, partition, delivered, (await kafka.ends([place]))[place])
        if modeler.heads[partition].audited != NEVER_AUDITED:
            return changed
        changed += await modeler.audit(partition)
        modeler.tidy(partition)
