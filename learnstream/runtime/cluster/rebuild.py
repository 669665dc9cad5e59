"""The rebuild: every student brought to other models, while the old workers keep serving."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import NamedTuple

from prometheus_client import CollectorRegistry

from learnstream.engine.engine import Engine
from learnstream.runtime.cluster import journal_checks
from learnstream.runtime.cluster.journal import Switch
from learnstream.runtime.cluster.kafka.chunks import Cursor
from learnstream.runtime.cluster.kafka.log import Log
from learnstream.runtime.cluster.kafka.topics import same_topic
from learnstream.runtime.cluster.modeler import Modeler
from learnstream.runtime.cluster.parameters import forget_parameters
from learnstream.runtime.cluster.redis.records import NEVER_AUDITED
from learnstream.runtime.cluster.redis.store import Store
from learnstream.runtime.cluster.relearning import Priors
from learnstream.runtime.cluster.switching import (
    Restorer,
    ShadowKeeper,
    append_switch,
    find_switch,
    next_switch,
    open_keyspace,
)
from learnstream.runtime.metrics import WorkerMetrics
from learnstream.runtime.switches import check_courses_kept
from learnstream.schemas.errors import OperationError

_FOR_EVER = 2**62


class Rebuilt(NamedTuple):
    """What a rebuild did. `changed_decisions` leaves out any that a new worker announced first."""

    students: int
    changed_decisions: int
    workers_must_change: bool


async def rebuild(
    log: Log,
    store: Store,
    engine: Engine,
    drop_courses: bool,
    report: Callable[[str], None],
    priors: Priors,
) -> Rebuilt:
    """Switch to this engine. Nothing changes before step 4; from there, new workers can finish."""
    journal_checks.check_retention(log)
    store.redis.check_no_eviction()
    old = await find_switch(log, store)
    if old is None:
        raise OperationError("no worker has served this prefix yet, so there is nothing to rebuild")
    if not drop_courses:
        check_courses_kept((course for course, _ in store.classes(store.heads())), engine)
    log.layout = log.admin.prepare(old.partitions)
    await log.fit_decisions()

    # 1. Learn the parameters afresh. They go into the journal, so that a restore has them too.
    old_ends = await log.ends(log.places(log.topics.journal))
    switch = await next_switch(log, engine, priors, old)
    partitions, metrics = range(switch.partitions), WorkerMetrics(CollectorRegistry())

    # 2. Fill a shadow keyspace for each partition, as far as outputs have been delivered.
    shadow = store.shadow()
    filler = Modeler(log, shadow, engine, ShadowKeeper(log, shadow, engine, switch), metrics)
    with _shadows(shadow, switch):
        for partition in partitions:
            await open_keyspace(log, shadow, partition, None, switch, _FOR_EVER)
            await _catch_up(log, filler, partition, 0, await _served(log, store, partition))
            report(f"Rebuilt partition {partition + 1} of {len(partitions)}")

        # 3. Add what was served meanwhile, which keeps the pause short.
        for partition in partitions:
            await _catch_up(log, filler, partition, 0, await _served(log, store, partition))

        # 4. The switch itself is one journal record.
        if await append_switch(log, store, switch) != switch:
            raise OperationError("another rebuild switched first; see `learnstream status`")

    # 5. Move the heads, which stops the old workers; then catch up, and announce what changed.
    modeler = Modeler(log, store, engine, Restorer(log, store, engine, switch), metrics)
    delivered = await _committed(log)
    await modeler.apply([_cursor(log, at, 0, delivered[at]).idle() for at in partitions])
    changed = 0
    for partition in partitions:
        changed += await _announce(log, modeler, partition, delivered[partition])

    # 6. Delete the old keyspaces, and the old parameters, which grow with every second of play.
    store.sweep()
    await forget_parameters(log, old_ends)
    students = store.classes(store.heads()).total()
    return Rebuilt(
        students,
        changed,
        workers_must_change=bool(engine.differences(old.engine)) or old.format < switch.format,
    )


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


async def _committed(log: Log) -> defaultdict[int, int]:
    """For each partition, the offset below which workers have delivered every output."""
    offsets: defaultdict[int, int] = defaultdict(int)
    for (topic, partition), found in (await log.committed()).items():
        if topic == log.topics.journal and same_topic(found.topic_id, log.journal.id):
            offsets[partition] = found.offset
    return offsets


async def _served(log: Log, store: Store, partition: int) -> int:
    head = store.head(partition)
    return max(head.delivered if head else 0, (await _committed(log))[partition])


def _cursor(log: Log, partition: int, start: int, delivered: int) -> Cursor:
    return Cursor(log.topics.journal, partition, log.journal.id, start, delivered)


async def _catch_up(log: Log, modeler: Modeler, partition: int, delivered: int, end: int) -> None:
    """Apply the journal from the partition's head to `end`."""
    while True:
        await modeler.apply([_cursor(log, partition, 0, delivered).idle()])
        cursor = _cursor(log, partition, modeler.heads[partition].offset, delivered)
        async with aclosing(log.read((log.topics.journal, partition), cursor.fetched, end)) as read:
            async for records in read:
                await modeler.apply([cursor.chunk(records, records[-1].offset + 1)])
                if cursor.seeks:
                    break  # The head moved by other means: read on from where it is now.
            else:
                if cursor.fetched < end:  # The last records were compacted away.
                    await modeler.apply([cursor.chunk((), end)])
                return


async def _announce(log: Log, modeler: Modeler, partition: int, delivered: int) -> int:
    place, changed = (log.topics.journal, partition), 0
    while True:
        await _catch_up(log, modeler, partition, delivered, (await log.ends([place]))[place])
        if modeler.heads[partition].audited != NEVER_AUDITED:
            return changed
        changed += await modeler.audit(partition)
        modeler.tidy(partition)
