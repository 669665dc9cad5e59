"""Switches: finding and appending them, and keeping each partition's head under the active one."""

import asyncio
import logging
from collections.abc import Iterable, Mapping

import msgspec

from learnstream.engine.engine import Engine
from learnstream.hosts.cluster import handover, histories, journal, journal_checks
from learnstream.hosts.cluster.bundles import engine_of, write_bundles
from learnstream.hosts.cluster.errors import UnavailableError
from learnstream.hosts.cluster.journal import JOURNAL_FORMAT, SWITCH_PARTITION, Switch, Version
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.parameters import packed, read_snapshot, write_snapshot
from learnstream.hosts.cluster.redis.records import Head, new_token
from learnstream.hosts.cluster.redis.store import Store
from learnstream.hosts.cluster.relearning import Priors, relearn
from learnstream.journal.migrations import changed_by, check_upgrade
from learnstream.journal.rebuild import describe
from learnstream.schemas.errors import OperationError

_log = logging.getLogger(__name__)


async def find_switch(kafka: KafkaClient, store: Store) -> Switch | None:
    """The active switch: the journal's first with the highest number. Redis shortens the search."""
    head = store.head(SWITCH_PARTITION)
    if head:
        journal_checks.check_identity(kafka, head)
    active, start = (head.switch, head.offset) if head else (None, 0)
    async for found in histories.scan(kafka, SWITCH_PARTITION, journal.SWITCHES, start):
        if isinstance(found, Switch) and (active is None or found.number > active.number):
            active = found
    if active:
        journal_checks.check_partitions(kafka, active)
    return active


async def next_switch(
    kafka: KafkaClient, store: Store, engine: Engine, priors: Priors, old: Switch | None
) -> Switch:
    """A switch to this engine, with the parameters that it learns from the journal so far."""
    await journal_checks.check_untrimmed(kafka)
    learnt = await relearn(kafka, engine, priors)
    snapshot = await write_snapshot(kafka, packed(learnt.snapshot()))
    partitions = kafka.journal.partitions
    return Switch(
        old.number + 1 if old else 0,
        describe(engine),
        partitions,
        snapshot,
        JOURNAL_FORMAT,
        new_token(),
        tuple([await handover.served(kafka, store, at) for at in range(partitions) if old]),
        changed_by(engine, old.engine if old else None),
        await write_bundles(kafka, engine, old),
    )


async def append_switch(kafka: KafkaClient, store: Store, switch: Switch) -> Switch:
    """Append a switch, and give the active one: of two with one number, the earlier wins."""
    first = (kafka.topics.journal, SWITCH_PARTITION)
    await kafka.send({first: [journal.switch_entry(switch)]})
    active = await find_switch(kafka, store) or switch
    if active.number:
        # A copy stops each partition's old worker, whose commits would keep a handover from ending.
        others = [place for place in kafka.places(kafka.topics.journal) if place != first]
        await kafka.send({place: [journal.switch_entry(active)] for place in others})
    return active


async def join(kafka: KafkaClient, store: Store, engine: Engine, priors: Priors) -> Switch:
    """The active switch.

    The first worker of all makes this engine's active. So does the first to meet an earlier
    release's journal, whose students are then restored under it.
    """
    switch = old = await find_switch(kafka, store)
    if switch is None or switch.format < JOURNAL_FORMAT:
        if old:
            check_upgrade(old.engine, engine)
            _log.info("Upgrading: every student's history is read and applied again")
        switch = await next_switch(kafka, store, engine, priors, old)
        if old:
            await handover.hand_over_everyone(kafka, store, switch)
        switch = await append_switch(kafka, store, switch)
    return switch


async def open_keyspace(
    kafka: KafkaClient,
    store: Store,
    partition: int,
    replaced: Head | None,
    switch: Switch,
    silent_until: int,
    lives_until: int = 0,
) -> None:
    """Start an empty keyspace."""
    pasts = await histories.starting_pasts(kafka, partition, switch)
    head = Head(
        token=new_token(),
        space=new_token(),
        switch=switch,
        journal_id=kafka.journal.id,
        silent_until=silent_until,
        lives_until=lives_until,
        version=Version(switch.snapshot),
    )
    store.install(partition, replaced, head, pasts, await read_snapshot(kafka, switch.snapshot))


class Restorer:
    """Follows switches, and replaces heads that are missing, unfinished or of an earlier one."""

    def __init__(self, kafka: KafkaClient, store: Store, engine: Engine, switch: Switch) -> None:
        self._kafka, self._store, self._engine, self.switch = kafka, store, engine, switch
        self._loaded: Switch | None = None
        self._left_keyspaces, self._loading = False, asyncio.Lock()

    async def serving(self) -> tuple[Switch, Engine]:
        """The latest switch that was met, with its engine."""
        async with self._loading:
            while self._loaded is not (switch := self.switch):
                self._engine = await engine_of(self._kafka, switch, self._engine)
                self._loaded = switch
            return switch, self._engine

    async def sweep(self) -> None:
        """Delete the keyspaces that were replaced. They may hold students who were erased since."""
        if self._left_keyspaces:
            self._left_keyspaces = False
            try:
                await asyncio.to_thread(self._store.sweep)
            except UnavailableError:
                self._left_keyspaces = True

    def follow(self, switches: Iterable[Switch]) -> None:
        for switch in switches:
            if switch.number > self.switch.number:
                self.switch = switch

    def is_current(self, head: Head | None) -> bool:
        if head is None:
            return False
        journal_checks.check_identity(self._kafka, head)
        self.follow([head.switch])
        return head.switch.number == self.switch.number and not head.unfinished

    async def replace(self, heads: Mapping[int, Head | None], delivered: Mapping[int, int]) -> None:
        """Give each partition a rebuild's keyspace, or an empty one to fill without outputs."""
        kafka, store = self._kafka, self._store
        active = await find_switch(kafka, store)
        if active is None:
            raise journal_checks.lost_journal(kafka, "is empty")
        self.follow([active])
        for partition, head in heads.items():
            silent_until = max(delivered[partition], head.delivered if head else 0)
            if head:
                await handover.hand_over_the_rest(kafka, store, partition, head, self.switch)
            lives_until = self.switch.number and await handover.end_of_handover(
                kafka, partition, silent_until
            )
            shadow = store.shadow().head(partition)
            if shadow and shadow.switch == self.switch and not shadow.unfinished:
                taken = msgspec.structs.replace(
                    shadow, token=new_token(), silent_until=silent_until, lives_until=lives_until
                )
                store.install(partition, head, taken, {}, shadow=shadow)
            else:
                if silent_until:
                    _log.warning("Restoring partition %d from the journal", partition)
                await open_keyspace(
                    kafka, store, partition, head, self.switch, silent_until, lives_until
                )
            self._left_keyspaces |= bool(head or silent_until)


class ShadowKeeper(Restorer):
    """The restorer of a rebuild, whose keyspaces stay under its switch, or the rebuild fails."""

    def follow(self, switches: Iterable[Switch]) -> None:
        pass

    def is_current(self, head: Head | None) -> bool:
        if head is None or head.switch != self.switch or head.unfinished:
            raise OperationError(
                "another rebuild began, or Redis lost this one's work; nothing was switched"
            )
        return True
