"""Keeping each head under the active switch: at first, after a wipe, after a rebuild."""

import asyncio
import logging
from collections.abc import Iterable, Mapping

import msgspec

from learnstream.engine.engine import Engine
from learnstream.runtime.cluster import histories, journal, journal_checks
from learnstream.runtime.cluster.errors import UnavailableError
from learnstream.runtime.cluster.kafka.log import Log
from learnstream.runtime.cluster.redis.records import Head, new_token
from learnstream.runtime.cluster.redis.store import Store
from learnstream.runtime.switches import Switch, check_active, describe
from learnstream.schemas.errors import OperationError

_log = logging.getLogger(__name__)


async def find_switch(log: Log, store: Store) -> Switch | None:
    """What the journal says is active. Redis only shortens the search."""
    return await histories.active_switch(log, store.head(journal.SWITCH_PARTITION))


async def append_switch(log: Log, store: Store, switch: Switch) -> Switch:
    """Append a switch, and give the active one: of two with one number, the earlier wins."""
    place = (log.topics.journal, journal.SWITCH_PARTITION)
    await log.send({place: [journal.switch_entry(switch)]})
    return await find_switch(log, store) or switch


async def join(log: Log, store: Store, engine: Engine) -> Switch:
    """The active switch, if it is this engine's. The first worker of all makes its own active."""
    first = Switch(0, describe(engine), log.journal.partitions)
    switch = await find_switch(log, store) or await append_switch(log, store, first)
    check_active(switch.engine, engine)
    return switch


async def open_space(
    log: Log, store: Store, partition: int, replaced: Head | None, switch: Switch, silent_until: int
) -> None:
    """Start an empty space. It knows the erasures beforehand, so those students never reappear."""
    erasures = await histories.erasures(log, partition)
    head = Head(
        token=new_token(),
        space=new_token(),
        switch=switch,
        journal_id=log.journal.id,
        silent_until=silent_until,
    )
    store.install(partition, replaced, head, erasures)


class Adoption:
    """Follows the switches that keep this engine, and raises at one that does not."""

    def __init__(self, log: Log, store: Store, engine: Engine, switch: Switch) -> None:
        self._log, self._store, self._engine, self.switch = log, store, engine, switch
        self._left_spaces = False

    async def sweep(self) -> None:
        """Delete the spaces that `adopt` replaced. They may hold students who were erased since."""
        if self._left_spaces:
            self._left_spaces = False
            try:
                await asyncio.to_thread(self._store.sweep)
            except UnavailableError:
                self._left_spaces = True

    def follow(self, switches: Iterable[Switch]) -> None:
        for switch in switches:
            if switch.number > self.switch.number:
                check_active(switch.engine, self._engine)
                self.switch = switch

    def is_current(self, head: Head | None) -> bool:
        if head is None:
            return False
        journal_checks.check_identity(self._log, head)
        self.follow([head.switch])
        return head.switch.number == self.switch.number

    async def adopt(self, heads: Mapping[int, Head | None], delivered: Mapping[int, int]) -> None:
        """Replace missing or outdated heads. What they lack is then applied without outputs."""
        active = await find_switch(self._log, self._store)
        if active is None:
            raise journal_checks.lost_journal(self._log, "is empty")
        self.follow([active])
        for partition, head in heads.items():
            silent_until = max(delivered[partition], head.delivered if head else 0)
            shadow = self._store.shadow().head(partition)
            if shadow and shadow.switch == self.switch:
                taken = msgspec.structs.replace(
                    shadow, token=new_token(), silent_until=silent_until
                )
                self._store.install(partition, head, taken, {}, shadow)
            else:
                if silent_until:
                    _log.warning("Restoring partition %d from the journal", partition)
                await open_space(self._log, self._store, partition, head, self.switch, silent_until)
            self._left_spaces |= bool(head or silent_until)


class ShadowAdoption(Adoption):
    """For the spaces that a rebuild fills: they stay under its switch, or the rebuild fails."""

    def follow(self, switches: Iterable[Switch]) -> None:
        pass

    def is_current(self, head: Head | None) -> bool:
        if head is None or head.switch != self.switch:
            raise OperationError(
                "another rebuild began, or Redis lost this one's work; nothing was switched"
            )
        return True
