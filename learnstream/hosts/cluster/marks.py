"""Marks: the generations and erasures that an export carries out of a cluster, and into one."""

import time
from collections.abc import AsyncIterator, Iterable

from learnstream.hosts.cluster import journal
from learnstream.hosts.cluster.erase import erase, finish_erasures
from learnstream.hosts.cluster.histories import by_partition, pasts_of, read_pasts, scan
from learnstream.hosts.cluster.journal import Switch
from learnstream.hosts.cluster.journal_checks import lost_journal
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.redis.store import Store
from learnstream.hosts.cluster.switching import find_switch
from learnstream.journal.records import Past, plausible_reach
from learnstream.schemas.marks import Mark


async def marks(
    kafka: KafkaClient, store: Store, students: Iterable[bytes] | None = None
) -> list[Mark]:
    """The marks of these students, by default of all, leaving out those of the first generation."""
    if students is None:
        switch = await _last_switch(kafka)
        pasts = _everyone(kafka, switch)
    else:
        switch, pasts = await _switch(kafka, store), pasts_of(kafka, store, students)
    return [
        Mark(
            student=student.decode(),
            generation=past.generation(switch.number),
            erased_at=_reach(past),
            checksums=past.checksums,
        )
        async for student, past in pasts
        if past.generation(switch.number) > 1
    ]


async def carry(kafka: KafkaClient, store: Store, carried: Iterable[Mark]) -> None:
    """Make each mark hold here. Doing it again only finishes what was cut short."""
    switch, wanted = await _switch(kafka, store), {mark.student.encode(): mark for mark in carried}
    erased, held = {}, set()
    async for student, past in pasts_of(kafka, store, wanted):
        if (mark := wanted[student]).erased_at is None:
            continue
        reach = _reach(past) or 0.0
        if past.erasures and reach >= mark.erased_at and {*past.checksums} >= {*mark.checksums}:
            held.add(student)
        else:
            reach = max(reach, plausible_reach(mark.erased_at, time.time()))
            erased[student] = mark.model_copy(update={"erased_at": reach})
    if held:
        await finish_erasures(kafka, held)
    if erased:
        await erase(kafka, store, erased, erased)
    for partition, students in by_partition(kafka, wanted):
        orders = [
            journal.derive_entry(student, past.derivations + short)
            async for student, past in pasts_of(kafka, store, students)
            if (short := wanted[student].generation - past.generation(switch.number)) > 0
        ]
        await kafka.send({(kafka.topics.journal, partition): orders})


async def _switch(kafka: KafkaClient, store: Store) -> Switch:
    if (switch := await find_switch(kafka, store)) is None:
        raise lost_journal(kafka, "is empty")
    return switch


async def _last_switch(kafka: KafkaClient) -> Switch:
    """From what is left of the journal alone, since an export is the way out of a damaged one."""
    place = (kafka.topics.journal, journal.SWITCH_PARTITION)
    kinds, start = journal.SWITCHES, (await kafka.starts([place]))[place]
    found = [one async for one in scan(kafka, place[1], kinds, start) if isinstance(one, Switch)]
    return max(found, key=lambda one: one.number, default=Switch(0, {}, kafka.journal.partitions))


async def _everyone(kafka: KafkaClient, switch: Switch) -> AsyncIterator[tuple[bytes, Past]]:
    kinds = (journal.ERASURE, journal.DERIVATION, *([journal.EVENT] if switch.number else ()))
    for (_, partition), start in (await kafka.starts(kafka.places(kafka.topics.journal))).items():
        for pair in (await read_pasts(kafka, partition, kinds, start)).items():
            yield pair


def _reach(past: Past) -> float | None:
    return max(past.erasures).at if past.erasures else None
