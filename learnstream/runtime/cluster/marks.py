"""Marks: the generations and erasures that an export carries out of a cluster, and into one."""

import time
from collections.abc import AsyncIterator, Iterable

from learnstream.runtime.cluster import journal
from learnstream.runtime.cluster.erase import erase
from learnstream.runtime.cluster.histories import by_partition, read_pasts, scan, trace
from learnstream.runtime.cluster.journal import Switch
from learnstream.runtime.cluster.journal_checks import lost_journal
from learnstream.runtime.cluster.kafka.log import Log
from learnstream.runtime.cluster.redis.records import Past
from learnstream.runtime.cluster.redis.store import Store
from learnstream.runtime.cluster.switching import find_switch
from learnstream.runtime.erasure import plausible_reach
from learnstream.schemas.marks import Mark


async def marks(log: Log, store: Store, students: Iterable[bytes] | None = None) -> list[Mark]:
    """The marks of these students, by default of all, leaving out those of the first generation."""
    if students is None:
        switch = await _last_switch(log)
        pasts = _everyone(log, switch)
    else:
        switch, pasts = await _switch(log, store), _traced(log, store, students)
    return [
        Mark(student=student.decode(), generation=past.generation(switch), erased_at=_reach(past))
        async for student, past in pasts
        if past.generation(switch) > 1
    ]


async def carry(log: Log, store: Store, carried: Iterable[Mark]) -> None:
    """Make each mark hold here. Doing it again changes nothing."""
    switch, wanted = await _switch(log, store), {mark.student.encode(): mark for mark in carried}
    reaches = {
        student: plausible_reach(erased_at, time.time())
        async for student, past in _traced(log, store, wanted)
        if (erased_at := wanted[student].erased_at) is not None and _lacks(past, erased_at)
    }
    if reaches:
        await erase(log, store, reaches, reaches)
    for partition, students in by_partition(log, wanted):
        tracer = await trace(log, store, partition, students)
        orders = [
            journal.derive_entry(student, own.past.derivations + short)
            for student, own in tracer.traces.items()
            if (short := wanted[student].generation - own.past.generation(switch)) > 0
        ]
        await log.send({tracer.place: orders})


async def _switch(log: Log, store: Store) -> Switch:
    if (switch := await find_switch(log, store)) is None:
        raise lost_journal(log, "is empty")
    return switch


async def _last_switch(log: Log) -> Switch:
    """From what is left of the journal alone, since an export is the way out of a damaged one."""
    place = (log.topics.journal, journal.SWITCH_PARTITION)
    kinds, start = (journal.SWITCH, journal.FORMAT_1_SWITCH), (await log.starts([place]))[place]
    found = [one async for one in scan(log, place[1], kinds, start) if isinstance(one, Switch)]
    return max(found, key=lambda one: one.number, default=Switch(0, {}, log.journal.partitions))


async def _everyone(log: Log, switch: Switch) -> AsyncIterator[tuple[bytes, Past]]:
    kinds = (journal.ERASURE, journal.DERIVATION, *([journal.EVENT] if switch.number else ()))
    for (_, partition), start in (await log.starts(log.places(log.topics.journal))).items():
        for pair in (await read_pasts(log, partition, kinds, start)).items():
            yield pair


async def _traced(
    log: Log, store: Store, students: Iterable[bytes]
) -> AsyncIterator[tuple[bytes, Past]]:
    for partition, own in by_partition(log, students):
        for student, found in (await trace(log, store, partition, own)).traces.items():
            yield student, found.past


def _reach(past: Past) -> float | None:
    return max(past.erasures).at if past.erasures else None


def _lacks(past: Past, erased_at: float) -> bool:
    return not past.erasures or max(past.erasures).at < erased_at
