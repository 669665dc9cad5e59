"""Reading the journal as a whole: whether it can be trusted, its control records, its events."""

from collections.abc import AsyncIterator, Callable

from learnstream.runtime.cluster import journal
from learnstream.runtime.cluster.journal_checks import (
    check_identity,
    check_partitions,
    lost_journal,
)
from learnstream.runtime.cluster.kafka.log import Log
from learnstream.runtime.cluster.redis.records import Head
from learnstream.runtime.erasure import Erasure, survives
from learnstream.runtime.switches import Switch
from learnstream.schemas.errors import OperationError

Erasures = dict[bytes, list[Erasure]]
"""By student key."""


async def active_switch(log: Log, head: Head | None) -> Switch | None:
    """The first switch with the highest number. `head` is that of the switches' partition."""
    if head:
        check_identity(log, head)
    active = head.switch if head else None
    place = (log.topics.journal, journal.SWITCH_PARTITION)
    async for _, found in _controls(log, place, head.offset if head else 0, None, journal.SWITCH):
        if isinstance(found, Switch) and (active is None or found.number > active.number):
            active = found
    if active:
        check_partitions(log, active)
    return active


async def erasures(log: Log, partition: int, start: int = 0, end: int | None = None) -> Erasures:
    marks: Erasures = {}
    place = (log.topics.journal, partition)
    async for student, found in _controls(log, place, start, end, journal.ERASURE):
        if isinstance(found, Erasure):
            marks.setdefault(student, []).append(found)
    return marks


async def export_events(log: Log, write: Callable[[list[bytes]], None]) -> None:
    """Write the events as native JSON, without repeated ids and what erasures shut out.

    A trimmed journal raises, after all that is left of it has been written.
    """
    places = [(log.topics.journal, partition) for partition in range(log.journal.partitions)]
    starts = await log.starts(places)
    for place in places:
        async for events in _events(log, place[1], starts[place]):
            write(events)
    if any(starts.values()):
        raise OperationError(
            f"the journal {log.topics.journal} was trimmed: early events are missing"
        )


async def _events(log: Log, partition: int, start: int) -> AsyncIterator[list[bytes]]:
    place = (log.topics.journal, partition)
    end = (await log.ends([place]))[place]
    erased = await erasures(log, partition, start, end)
    seen: set[bytes] = set()
    async for records in log.read(place, start, end):
        lines = []
        for record in records:
            found = journal.read_record(record)
            if not isinstance(found, journal.Journaled) or found.name in seen:
                continue
            marks = erased.get(found.student)
            if not marks or survives(found.event, record.offset, record.timestamp, marks):
                seen.add(found.name)
                lines.append(journal.event_json(record) or b"")
        yield lines


async def _controls(
    log: Log, place: tuple[str, int], start: int, end: int | None, kind: bytes
) -> AsyncIterator[tuple[bytes, object]]:
    if (first := (await log.starts([place]))[place]) > start:
        raise lost_journal(log, f"was trimmed: partition {place[1]} now starts at offset {first}")
    async for records in log.read(place, start, end):
        for record in records:
            if record.value and record.value.startswith(kind):
                yield journal.student_of(record), journal.read_record(record)
