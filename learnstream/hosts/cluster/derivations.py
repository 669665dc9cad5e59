"""Derivations on a cluster: ordering them through the journal, and fetching their histories."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice

from learnstream.engine.history import Arrival
from learnstream.engine.state import is_unsettled
from learnstream.hosts.cluster import journal
from learnstream.hosts.cluster.commit import PendingCommit
from learnstream.hosts.cluster.journal import Entry, Journaled, Version
from learnstream.hosts.cluster.journal_checks import lost_journal
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.micro_batch import DERIVATIONS_AT_ONCE
from learnstream.hosts.cluster.redis.records import Commit, Head
from learnstream.hosts.cluster.redis.store import Store
from learnstream.hosts.pace import Pace
from learnstream.journal.records import NO_PAST

_PRIORS_SECONDS = 1.0


@dataclass
class _Queue:
    """A partition's unsettled students, each with the number of their next derivation."""

    waiting: dict[bytes, int]
    ordered: dict[bytes, int] = field(default_factory=dict)
    """Those whose derive record is in the journal, and has not been applied."""


class Deriver:
    """Appends a derive record for each unsettled student, at a pace that spares their classmates.

    Redis keeps who is unsettled, in the commit that made them so. A crash therefore forgets nobody,
    and a record that is appended twice counts once, by its number.
    """

    def __init__(self, kafka: KafkaClient, store: Store) -> None:
        self._kafka, self._store, self._pace = kafka, store, Pace()
        self._queues: dict[int, _Queue] = {}
        self._held: dict[int, tuple[Version, float]] = {}
        """After a change of a course, a partition waits a moment for its items' priors."""

    def forget(self, partition: int) -> None:
        """Read the partition's unsettled students again, since another has written to it."""
        self._queues.pop(partition, None)

    def note(self, pending: PendingCommit, commit: Commit) -> None:
        """Follow a commit that was written."""
        students = commit.changes.students
        for student in pending.derived:
            self._pace.note_derived(student, pending.histories[student], time.monotonic())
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
        """Append the derive records that are due. New events go between those of a large amend."""
        entries: dict[tuple[str, int], list[Entry]] = {}
        now = time.monotonic()
        for at, head in heads.items():
            version, until = self._held.get(at, (None, now))
            if head.version == version and now < until:
                continue
            queue = self._queues.get(at) or self._queues.setdefault(at, self._read_queue(at, head))
            due = (student for student in queue.waiting if self._pace.is_due(student, now))
            for student in [*islice(due, DERIVATIONS_AT_ONCE - len(queue.ordered))]:
                number = queue.ordered[student] = queue.waiting.pop(student)
                own = entries.setdefault((self._kafka.topics.journal, at), [])
                own.append(journal.derive_entry(student, number))
        try:
            if entries:
                await self._kafka.send(entries)
        except BaseException:
            self._queues.clear()
            raise

    async def histories(
        self, partition: int, head: Head, students: Collection[bytes]
    ) -> dict[bytes, list[Arrival]] | None:
        """The students' applied events up to the head; None if another has replaced the head.

        A student who lost events when the journal was trimmed is left out.
        """
        current, indexed = self._store.index(partition, [*students])
        if current is None or current.token != head.token:
            return None
        place = (self._kafka.topics.journal, partition)
        start = (await self._kafka.starts([place]))[place]
        whole = {
            student: own.applied
            for student, own in zip(students, indexed, strict=True)
            if min(own.applied, default=start) >= start
        }
        # Any of these that is missing was erased, by a mark that is still to come.
        reading = self._kafka.read_at(place, chain.from_iterable(whole.values()))
        records = [one async for some in reading for one in some]
        histories: dict[bytes, list[Arrival]] = {student: [] for student in whole}
        for found in map(journal.read_record, records):
            if not isinstance(found, Journaled) or found.student not in histories:
                raise lost_journal(self._kafka, "holds other records than those that were applied")
            histories[found.student].append(found.arrival)
        return histories

    def _read_queue(self, partition: int, head: Head) -> _Queue:
        students = self._store.unsettled({partition: head})[partition]
        return _Queue(
            {
                student: reading.pasts.get(student, NO_PAST).derivations + 1
                for page, reading in self._store.pages(partition, students)
                for student in page
            }
        )
