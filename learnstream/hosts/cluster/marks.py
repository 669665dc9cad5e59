"""Marks: what an export carries out of a cluster, and into one."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from itertools import count

from learnstream.hosts.cluster import journal
from learnstream.hosts.cluster.erase import erase, finish_erasures
from learnstream.hosts.cluster.histories import by_partition, pasts_of, read_pasts, scan
from learnstream.hosts.cluster.journal import Entry, Switch
from learnstream.hosts.cluster.journal_checks import lost_journal
from learnstream.hosts.cluster.kafka.client import KafkaClient, Place
from learnstream.hosts.cluster.redis.store import Store
from learnstream.hosts.cluster.switching import find_switch
from learnstream.hosts.host import Inheritance
from learnstream.journal.lives import in_records
from learnstream.journal.moving import has_lives
from learnstream.journal.records import NO_PAST, Past, plausible_reach
from learnstream.schemas.canonical import canonical_json
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.marks import Mark
from learnstream.schemas.topics import student_key

_PAST = (journal.ERASURE, journal.DERIVATION, journal.LIVES)


async def marks(
    kafka: KafkaClient, store: Store, students: Iterable[bytes] | None = None
) -> list[Mark]:
    """The marks of these students, by default of all, leaving out those of the first generation."""
    if students is None:
        switch = await _last_switch(kafka)
        pasts = _everyone(kafka, switch)
    else:
        switch, pasts = await active_switch(kafka, store), pasts_of(kafka, store, students)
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
    switch = await active_switch(kafka, store)
    wanted = {mark.student.encode(): mark for mark in carried}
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


async def carry_events(kafka: KafkaClient, events: Sequence[EventStruct], teach: bool) -> None:
    """Append to the journal itself, since through intake a handover could pass them."""
    entries: defaultdict[Place, list[Entry]] = defaultdict(list)
    flag, suffixes = b"" if teach else journal.TAUGHT, journal.unique_suffixes()
    for event in events:
        student = student_key(event.course, event.student_id)
        place = kafka.topics.journal, journal.partition_of(student, kafka.journal.partitions)
        key = student + flag + next(suffixes)
        entries[place].append((key, journal.EVENT + canonical_json(event)))
    await kafka.send(entries)


async def hand_over(kafka: KafkaClient, store: Store, inheritances: Sequence[Inheritance]) -> None:
    """Append a derivation for each student, which settles them, and then their lives."""
    switch, given = await active_switch(kafka, store), defaultdict[bytes, list[Inheritance]](list)
    for one in inheritances:
        given[one.student.hex().encode()].append(one)
    homes = {student: journal.partition_of(student, switch.partitions) for student in given}
    for partition in set(homes.values()):
        head = store.head(partition)
        later = await read_pasts(kafka, partition, _PAST, head.offset if head else 0)
        for page, reading in store.pages(partition, (s for s in given if homes[s] == partition)):
            entries = []
            for student in page:
                stored = reading.students.get(student)
                if stored and all(has_lives(stored.state, one.lives) for one in given[student]):
                    continue
                past = reading.pasts.get(student, NO_PAST).merged(later.get(student, NO_PAST))
                numbers = count(past.derivations + 2)  # A worker may be ordering the next one.
                entries.append(journal.derive_entry(student, next(numbers)))
                entries += [
                    journal.lives_entry(student, next(numbers), switch, part, one.is_foreign)
                    for one in given[student]
                    for part in in_records(one.lives)
                ]
            await kafka.send({(kafka.topics.journal, partition): entries})


async def active_switch(kafka: KafkaClient, store: Store) -> Switch:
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
    kinds = (*_PAST, *([journal.EVENT] if switch.number else ()))
    for (_, partition), start in (await kafka.starts(kafka.places(kafka.topics.journal))).items():
        for pair in (await read_pasts(kafka, partition, kinds, start)).items():
            yield pair


def _reach(past: Past) -> float | None:
    return max(past.erasures).at if past.erasures else None
