"""Removing students from Redis, the journal and the decisions topic. No worker need be running."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from learnstream.hosts.cluster import journal
from learnstream.hosts.cluster.histories import (
    OfStudent,
    Trace,
    Tracer,
    by_partition,
    counted,
    read_pasts,
    trace,
)
from learnstream.hosts.cluster.journal import DeriveRecord, Entry, ErasureRecord, Journaled
from learnstream.hosts.cluster.kafka.client import KafkaClient, Place
from learnstream.hosts.cluster.redis.records import Reading
from learnstream.hosts.cluster.redis.store import Store, Wanted
from learnstream.hosts.cluster.switching import find_switch
from learnstream.journal.records import admits, erased_checksums, reach
from learnstream.journal.retention import Retention
from learnstream.schemas.errors import OperationError
from learnstream.schemas.marks import Mark
from learnstream.schemas.topics import decision_key

_PROMPT_SECONDS = 90 * 24 * 3600  # Outlasts a summer in which no worker runs.
_INTAKE_SECONDS = 30.0
_FEW = 64
"""For more students than this, a scan of their partition costs less than the index."""
_STUDENTS_IN_ONE_SCAN = 8192


async def erase(
    kafka: KafkaClient,
    store: Store,
    students: Iterable[bytes],
    carried: Mapping[bytes, Mark] | None = None,
    unless_kept: Retention | None = None,
) -> dict[bytes, int]:
    """Erase the students, and say how many events each had. If it is cut short, run it again.

    `carried` has the marks of those who were erased on another host, at an earlier time.
    """
    # This refuses a journal with added partitions, where the mark could miss the student.
    await find_switch(kafka, store)
    removed: dict[bytes, int] = {}
    tombstones: defaultdict[Place, list[Entry]] = defaultdict(list)
    for partition, own in by_partition(kafka, students, _STUDENTS_IN_ONE_SCAN):
        traces = await _shut_out(kafka, store, partition, own, carried or {}, unless_kept)
        for student, erased in traces.items():
            removed[student] = len(erased.events)
            tombstones[kafka.topics.journal, partition] += _removal(erased, erased.records.values())
    store.sweep()

    # 3. Tombstones.
    await _send_tombstones(kafka, removed, tombstones)
    return removed


async def finish_erasures(kafka: KafkaClient, students: Collection[bytes] | None = None) -> None:
    """Send what an interrupted `erase` left out, for these erased students or for all."""
    tombstones: defaultdict[Place, list[Entry]] = defaultdict(list)
    gone: dict[bytes, int] = {}
    for (_, partition), start in (await kafka.starts(kafka.places(kafka.topics.journal))).items():
        if students is None:
            erased = [*await read_pasts(kafka, partition, (journal.ERASURE,), start)]
        else:
            partitions = kafka.journal.partitions
            erased = [one for one in students if journal.partition_of(one, partitions) == partition]
        tracer = Tracer(kafka, partition, erased)
        if erased:
            await tracer.read_on()
        for student, own in tracer.traces.items():
            # A trimmed journal may have lost the mark, and then all that came before it too.
            mark = max((erasure.offset for erasure in own.past.erasures), default=0)
            left = [one for one in own.records.values() if one.offset < mark]
            if left and (entries := _removal(own, left)):
                tombstones[tracer.place] += entries
                if all(one.offset < mark for one in own.events):
                    gone[student] = len(own.events)
    if tombstones:
        await _send_tombstones(kafka, gone, tombstones)


async def _send_tombstones(
    kafka: KafkaClient, students: Mapping[bytes, int], journals: Mapping[Place, list[Entry]]
) -> None:
    # A decision that a worker publishes after these is undone by its audit.
    for place, start in (await kafka.starts(kafka.places(kafka.topics.decisions))).items():
        await kafka.send({place: await _decision_tombstones(kafka, place, start, students)})
    await kafka.send(journals)


async def _shut_out(
    kafka: KafkaClient,
    store: Store,
    partition: int,
    students: list[bytes],
    carried: Mapping[bytes, Mark],
    rule: Retention | None,
) -> dict[bytes, Trace]:
    tracer = await trace(kafka, store, partition, students) if len(students) <= _FEW else None
    # An earlier erasure emptied the index, and may have been cut short before its tombstones.
    if tracer is None or any(own.past.erasures for own in tracer.traces.values()):
        tracer = Tracer(kafka, partition, students)
        await tracer.read_on()

    # 1. The marks: from here on every reader of the journal shuts the students out.
    now = rule.since if rule else time.time()
    marks = {
        student: _mark(student, own, carried.get(student), now)
        for student, own in tracer.traces.items()
    }
    if rule:
        await _keep_only_idle(kafka, tracer, rule)
    if not tracer.traces:
        return {}
    ends = await kafka.send({tracer.place: [marks[student] for student in tracer.traces]})
    await tracer.read_on(end=ends[tracer.place])

    # 2. Redis: the keyspace that is served, one that a rebuild is filling, and the outbox.
    for own in tracer.traces.values():
        for mark in own.marks:
            store.shadow().erase(partition, mark)
            store.erase(partition, mark)
    _clear_outbox(store, partition, tuple(tracer.traces))
    return tracer.traces


async def _keep_only_idle(kafka: KafkaClient, tracer: Tracer, rule: Retention) -> None:
    """Drop the traces of those who are kept. The slow part comes first, and the last look last."""
    idle = {
        student: len(own.records)
        for student, own in tracer.traces.items()
        if rule.is_idle([one.arrival for one in counted(own.events, {student: own.past}, set())])
    }
    await _await_intake(kafka)
    await tracer.read_on()
    tracer.traces = {
        student: own
        for student, own in tracer.traces.items()
        if idle.get(student) == len(own.records)
    }


async def _await_intake(kafka: KafkaClient) -> None:
    """Return once all that games have sent so far is in the journal."""
    places = [*kafka.places(kafka.topics.gameplay), *kafka.places(kafka.topics.responses)]
    starts, ends = await kafka.starts(places), await kafka.ends(places)
    deadline = time.monotonic() + _INTAKE_SECONDS
    while True:
        taken = starts | {at: found.offset for at, found in (await kafka.committed()).items()}
        if all(max(taken[at], starts[at]) >= ends[at] for at in places):
            return
        if time.monotonic() > deadline:
            raise OperationError(
                "events are waiting for a worker, and may show that an idle student has played; "
                "run this again once `learnstream status` shows that the workers have caught up"
            )
        await asyncio.sleep(0.05)


async def obey_erasure(
    kafka: KafkaClient, store: Store, partition: int, reading: Reading, mark: ErasureRecord
) -> None:
    """Do a worker's part at a mark that Redis does not know of."""
    # `erase` does this too, but a Redis that lost its last writes may have published since.
    if reading.head and not reading.head.is_restoring and mark.student in reading.students:
        student = reading.students[mark.student]
        decided = [name for name, skill in student.state.skills.items() if skill.decision]
        tombstones = [(decision_key(*student.key, name), None) for name in decided]
        await kafka.send({(kafka.topics.decisions, partition): tombstones})
    store.erase(partition, mark)


async def prompt_compaction(kafka: KafkaClient, store: Store, partition: int) -> None:
    """Append to a partition that had an erasure lately, in case nothing else does.

    Kafka never compacts a partition's newest segment, and starts another only on an append.
    """
    if store.last_erased_at(partition) > time.time() - _PROMPT_SECONDS:
        topics = (kafka.topics.journal, kafka.topics.decisions)
        await kafka.send({(topic, partition): [(b"compact", None)] for topic in topics})


def _mark(student: bytes, own: Trace, carried: Mark | None, now: float) -> Entry:
    at, known = (carried.erased_at or 0.0, carried.checksums) if carried else (_reach(own, now), ())
    erased = (one.arrival for one in own.events if not admits(one.event, at, one.arrived_at))
    checksums = {*known, *erased_checksums(at, erased)}.difference(own.past.checksums)
    return journal.erasure_entry(student, at, own.past.derivations, tuple(sorted(checksums)))


def _reach(own: Trace, now: float) -> float:
    latest = max([now, *(erasure.at for erasure in own.past.erasures)])
    return max(latest, reach(now, (found.arrival for found in own.events)))


def _admitted_again(own: Trace) -> list[Entry]:
    """Copies of the events that stand before the last mark, but are dated after its reach.

    A mark from another host can find such play here. The copies go in before the tombstones, so
    the journal holds each event at every moment.
    """
    mark, suffixes = max(own.past.erasures), journal.unique_suffixes()
    return [
        (found.student + next(suffixes), found.record.value)
        for found in own.events
        if found.offset < mark.offset and own.past.admits(found.arrival)
    ]


def _removal(own: Trace, records: Iterable[OfStudent]) -> list[Entry]:
    """What takes these records out of the journal. Events go last, as a second run looks for them.

    A derive record that came after the count in the mark was taken must go on counting. If it
    holds anything of the student, a copy with only its number takes its place.
    """
    counted_in_mark = max((mark.derivations for mark in own.marks), default=0)
    entries = _admitted_again(own)
    for one in sorted(records, key=lambda one: isinstance(one, Journaled)):
        if isinstance(one, DeriveRecord) and one.number > counted_in_mark:
            if not (one.head_start or one.lives):
                continue
            entries.append(journal.derive_entry(one.student, one.number))
        entries.append((one.record.key, None))
    return entries


async def _decision_tombstones(
    kafka: KafkaClient, place: Place, start: int, students: Mapping[bytes, int]
) -> list[Entry]:
    """One for each key of these students that has none yet."""
    last: dict[bytes | None, bytes | None] = {}
    async for records in kafka.read(place, start):
        last |= {one.key: one.value for one in records if journal.student_of(one) in students}
    return [(key, None) for key, value in last.items() if value is not None]


def _clear_outbox(store: Store, partition: int, students: tuple[bytes, ...]) -> None:
    """If this loses to another writer, that one has replaced the outbox."""
    reading = store.read({partition: Wanted(published="")})[partition]
    if reading.head and reading.outbox:
        others = {
            role: [
                (key, value)
                for key, value in entries
                if not (value and key and key.startswith(students))
            ]
            for role, entries in reading.outbox.items()
        }
        store.rewrite(partition, reading.head, others)
