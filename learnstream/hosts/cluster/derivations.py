"""Derivations on a cluster: working them out, ordering them through the journal, and histories."""

import asyncio
import time
import zlib
from bisect import bisect_left
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learnt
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
from learnstream.tutoring.contents import Contents

_PRIORS_SECONDS = 1.0
_LONG_AT_ONCE = 2


@dataclass
class _Queue:
    """A partition's unsettled students, each with the number of their next derivation."""

    waiting: dict[bytes, int]
    ordered: dict[bytes, int] = field(default_factory=dict)
    """Those who are being worked out, or whose derive record has yet to be applied."""


class _Job(NamedTuple):
    """Some students of a queue, and all that their derivations take from the head of that time."""

    partition: int
    head: Head
    queue: _Queue
    engine: Engine
    learnt: Learnt
    contents: Contents
    applied: Mapping[bytes, list[int]]
    numbers: Mapping[bytes, int]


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
        """The modeler never waits for these."""
        # Each thread slows the modeler, and a long history must not keep the short ones waiting.
        self._short_turn, self._long_turn = asyncio.Semaphore(), asyncio.Semaphore(_LONG_AT_ONCE)

    def forget(self, partition: int) -> None:
        """Drop the work on a partition, and read its unsettled students again."""
        self._queues.pop(partition, None)
        count = self._kafka.journal.partitions
        self._recaps.keep_only(lambda student, _: journal.partition_of(student, count) != partition)

    def keep_only(self, partitions: Set[int]) -> None:
        for partition in self._queues.keys() - partitions:
            self.forget(partition)

    def note(self, pending: PendingCommit, commit: Commit) -> None:
        """Follow a commit that was written."""
        students = commit.changes.students
        if commit.head.edition != pending.head.edition:
            self.forget(commit.partition)  # A state of the old one would not count.
        if commit.changes.reached:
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
            if ended := {task for task in self.working if task.done()}:
                self.working -= ended
                await asyncio.gather(*ended)
            now = time.monotonic()
            for at, head in heads.items():
                version, until = self._held.get(at, (None, now))
                if head.version != version or now >= until:
                    await self._order(at, head, now)
        except BaseException:
            self.keep_only(set())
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
        if not (students := [*islice(due, max(DERIVATIONS_AT_ONCE - len(queue.ordered), 0))]):
            return
        if not (applied := self._applied(at, head, students)):
            return
        learnt = self._parameters.stored(self._store, at, head)
        contents = await self._courses.contents(head.edition)
        numbers = {student: queue.waiting.pop(student) for student in applied}
        queue.ordered |= numbers
        job = _Job(at, head, queue, self._parameters.engine, learnt, contents, applied, numbers)
        short = [student for student in applied if len(applied[student]) <= LONG_HISTORY]
        turns = [(self._long_turn, [student]) for student in applied if student not in short]
        for turn, own in [(self._short_turn, short), *turns]:
            if own:
                self.working.add(asyncio.create_task(self._derive(job, own, turn)))

    async def _derive(self, job: _Job, students: list[bytes], turn: asyncio.Semaphore) -> None:
        async with turn:
            starts = await self._work_out(job, students) if self._stands(job) else {}
        if self._stands(job):
            entries = [
                journal.derive_entry(one, job.numbers[one], starts.get(one)) for one in students
            ]
            await self._kafka.send({(self._kafka.topics.journal, job.partition): entries})

    def _stands(self, job: _Job) -> bool:
        return self._queues.get(job.partition) is job.queue

    async def _work_out(self, job: _Job, students: Sequence[bytes]) -> dict[bytes, HeadStart]:
        """It leaves out whoever has lost events, or has a state that is too large for a record."""
        head, basis = job.head, (job.head.switch.id, job.head.edition)

        def recap_of(student: bytes, records: list[Record], kept: Kept | None) -> Recap | None:
            history = [one.arrival for one in self._events(student, records)]
            if kept:
                return kept.recap if kept.recap.add(history, job.learnt, head.version) else None
            key = history[0].event.course, history[0].event.student_id
            return Recap(job.engine, key, history, job.learnt, job.contents, head.version)

        kept = {student: self._recaps.take(student, basis, head.offset) for student in students}
        wanted = {
            one: _from(job.applied[one], own.position if own else 0) for one, own in kept.items()
        }
        starts: dict[bytes, HeadStart] = {}
        for student, records in (await self._records(job.partition, wanted)).items():
            if not (records or kept[student]):
                continue
            if not (recap := await asyncio.to_thread(recap_of, student, records, kept[student])):
                starts |= await self._work_out(job, [student])
                continue
            self._pace.note_derived(student, recap.work, time.monotonic())
            if self._stands(job):
                self._recaps.keep(student, Kept(recap, basis, head.offset))
            if len(state := zlib.compress(dump_state(recap.state), 1)) <= PART_BYTES:
                starts[student] = HeadStart(*basis, head.offset, recap.versions, state)
        return starts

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
