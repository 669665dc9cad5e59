"""Derivations on a cluster: working them out, ordering them through the journal, and histories."""

import asyncio
import time
import zlib
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from learnstream.engine.state import dump_state, is_unsettled
from learnstream.hosts.cluster import journal
from learnstream.hosts.cluster.commit import PendingCommit
from learnstream.hosts.cluster.courses import CourseLog
from learnstream.hosts.cluster.journal import HeadStart, Journaled, Record, Version
from learnstream.hosts.cluster.journal_checks import lost_journal
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.micro_batch import DERIVATIONS_AT_ONCE
from learnstream.hosts.cluster.parameters import PART_BYTES, ParameterCache
from learnstream.hosts.cluster.redis.records import Commit, Head
from learnstream.hosts.cluster.redis.store import Store
from learnstream.hosts.pace import Pace
from learnstream.journal.recaps import LONG_HISTORY, Kept, Recap, Recaps
from learnstream.journal.records import NO_PAST

_PRIORS_SECONDS = 1.0
_LONG_AT_ONCE = 2


@dataclass
class _Queue:
    """A partition's unsettled students, each with the number of their next derivation."""

    waiting: dict[bytes, int]
    ordered: dict[bytes, int] = field(default_factory=dict)
    """Those who are being worked out, or whose derive record has yet to be applied."""


class Deriver:
    """Works out each unsettled student, and appends the state in a derive record.

    Redis keeps who is unsettled, in the commit that made them so. A crash therefore forgets nobody,
    and a record that is appended twice counts once, by its number.
    """

    def __init__(
        self, kafka: KafkaClient, store: Store, parameters: ParameterCache, courses: CourseLog
    ) -> None:
        self._kafka, self._store, self._pace = kafka, store, Pace()
        self._parameters, self._courses, self._recaps = parameters, courses, Recaps()
        self._queues: dict[int, _Queue] = {}
        self._held: dict[int, tuple[Version, float]] = {}
        """After a change of a course, a partition waits a moment for its items' priors."""
        self.working: set[asyncio.Task[None]] = set()
        """On long histories, for which the modeler does not wait."""

    def forget(self, partition: int) -> None:
        """Read the partition's unsettled students again, since another has written to it."""
        self._queues.pop(partition, None)
        count = self._kafka.journal.partitions
        self._recaps.keep_only(lambda student, _: journal.partition_of(student, count) != partition)

    def note(self, pending: PendingCommit, commit: Commit) -> None:
        """Follow a commit that was written."""
        students = commit.changes.students
        if commit.changes.reached:
            self.forget(commit.partition)
            self._held[commit.partition] = commit.head.version, time.monotonic() + _PRIORS_SECONDS
        if (queue := self._queues.get(commit.partition)) is None:
            return
        for student, number in commit.changes.derivations.items():
            was_due = queue.waiting.pop(student, None)
            if queue.ordered.get(student, 0) <= number:
                was_due = queue.ordered.pop(student, was_due)
            if was_due and student in students and student not in commit.changes.settled:
                queue.waiting[student] = number + 1  # A handover derives nobody.
        for student, stored in students.items():
            if (
                stored.state.timeline
                and is_unsettled(stored.state)
                and student not in queue.ordered
            ):
                queue.waiting[student] = pending.pasts.get(student, NO_PAST).derivations + 1

    def has_ordered(self, partition: int) -> bool:
        return partition in self._queues and bool(self._queues[partition].ordered)

    async def order(self, heads: Mapping[int, Head]) -> None:
        """Derive some of those who are due. New events go between the records of a large amend."""
        try:
            for task in [task for task in self.working if task.done()]:
                self.working.remove(task)
                task.result()
            now = time.monotonic()
            for at, head in heads.items():
                version, until = self._held.get(at, (None, now))
                if head.version != version or now >= until:
                    await self._order(at, head, now)
        except BaseException:
            self._queues.clear()
            raise

    async def histories(
        self, partition: int, head: Head, firsts: Mapping[bytes, int]
    ) -> dict[bytes, list[Journaled]] | None:
        """Each student's applied events from an offset on; None if another has replaced the head.

        A student who lost some of those when the journal was trimmed is left out.
        """
        earlier = [student for student, first in firsts.items() if first < head.offset]
        if (applied := self._applied(partition, head, earlier)) is None:
            return None
        wanted = {one: _from(applied.get(one, []), first) for one, first in firsts.items()}
        records = await self._records(partition, wanted)
        return {student: self._events(student, own) for student, own in records.items()}

    async def _order(self, at: int, head: Head, now: float) -> None:
        queue = self._queues.get(at) or self._queues.setdefault(at, self._read_queue(at, head))
        due = (student for student in queue.waiting if self._pace.is_due(student, now))
        most = DERIVATIONS_AT_ONCE - len(queue.ordered)
        if not (students := [*islice(due, max(most, 0))]):
            return
        short, room = {}, 2 * LONG_HISTORY
        for student, offsets in (self._applied(at, head, students) or {}).items():
            if len(offsets) > LONG_HISTORY:
                if len(self.working) < _LONG_AT_ONCE:
                    queue.ordered[student] = queue.waiting.pop(student)
                    job = self._append(at, head, queue, {student: offsets})
                    self.working.add(asyncio.create_task(job))
                else:
                    queue.waiting[student] = queue.waiting.pop(student)  # Behind the short ones.
            elif room > 0:
                queue.ordered[student] = queue.waiting.pop(student)
                short[student], room = offsets, room - len(offsets)
        if short:
            await self._append(at, head, queue, short)

    async def _append(
        self, at: int, head: Head, queue: _Queue, applied: Mapping[bytes, list[int]]
    ) -> None:
        numbers = {student: queue.ordered.get(student, 0) for student in applied}
        states = await self._work_out(at, head, queue, applied)
        if self._queues.get(at) is queue:
            entries = [journal.derive_entry(one, numbers[one], states.get(one)) for one in applied]
            await self._kafka.send({(self._kafka.topics.journal, at): entries})

    async def _work_out(
        self, at: int, head: Head, queue: _Queue, applied: Mapping[bytes, list[int]]
    ) -> dict[bytes, HeadStart]:
        """It leaves out whoever has lost events, or has a state that is too large for a record."""
        engine, learnt = self._parameters.engine, self._parameters.stored(self._store, at, head)
        contents, basis = await self._courses.contents(head.edition), (head.switch.id, head.edition)

        def recap_of(student: bytes, records: list[Record], kept: Kept | None) -> Recap | None:
            history = [one.arrival for one in self._events(student, records)]
            if kept:
                return kept.recap if kept.recap.add(history, learnt, head.version) else None
            key = history[0].event.course, history[0].event.student_id
            return Recap(engine, key, history, learnt, contents, head.version)

        kept = {student: self._recaps.take(student, basis) for student in applied}
        wanted = {one: _from(applied[one], own.position if own else 0) for one, own in kept.items()}
        states: dict[bytes, HeadStart] = {}
        for student, records in (await self._records(at, wanted)).items():
            if not (records or kept[student]):
                continue
            if not (recap := await asyncio.to_thread(recap_of, student, records, kept[student])):
                states |= await self._work_out(at, head, queue, {student: applied[student]})
                continue
            self._pace.note_derived(student, recap.work, time.monotonic())
            if self._queues.get(at) is queue:
                self._recaps.keep(student, Kept(recap, basis, head.offset))
            if len(state := zlib.compress(dump_state(recap.state), 1)) <= PART_BYTES:
                states[student] = HeadStart(*basis, head.offset, recap.versions, state)
        return states

    def _applied(
        self, partition: int, head: Head, students: Sequence[bytes]
    ) -> dict[bytes, list[int]] | None:
        current, indexed = self._store.index(partition, students) if students else (head, [])
        if current is None or current.token != head.token:
            return None
        return {student: own.applied for student, own in zip(students, indexed, strict=True)}

    async def _records(
        self, partition: int, offsets: Mapping[bytes, list[int]]
    ) -> dict[bytes, list[Record]]:
        place = (self._kafka.topics.journal, partition)
        start = (await self._kafka.starts([place]))[place] if any(offsets.values()) else 0
        whole = {student: own for student, own in offsets.items() if not own or own[0] >= start}
        # Any of these that is missing was erased, by a mark that is still to come.
        reading = self._kafka.read_at(place, chain.from_iterable(whole.values()))
        found = {one.offset: one async for some in reading for one in some}
        return {student: [found[at] for at in own if at in found] for student, own in whole.items()}

    def _events(self, student: bytes, records: Sequence[Record]) -> list[Journaled]:
        found = map(journal.read_record, records)
        events = [one for one in found if isinstance(one, Journaled) and one.student == student]
        if len(events) < len(records):
            raise lost_journal(self._kafka, "holds other records than those that were applied")
        return events

    def _read_queue(self, partition: int, head: Head) -> _Queue:
        students = self._store.unsettled({partition: head})[partition]
        return _Queue(
            {
                student: reading.pasts.get(student, NO_PAST).derivations + 1
                for page, reading in self._store.pages(partition, students)
                for student in page
            }
        )


def _from(offsets: list[int], first: int) -> list[int]:
    return offsets[bisect_left(offsets, first) :]
