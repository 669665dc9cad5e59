"""The audit, which keeps the last record of each key on the decisions topic true.

A frozen worker can wake and publish an old decision after a newer one, and compaction would keep
it. So the owner of a partition counts the records that it writes, and whenever the partition holds
any others, compares those with the states. Auditing from the start is how a rebuild finds the
decisions that changed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from learnstream.engine.learning import Learnt
from learnstream.engine.state import StudentState
from learnstream.hosts.cluster import journal
from learnstream.hosts.cluster.errors import ReplacedError
from learnstream.hosts.cluster.journal import Entry
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.kafka.topics import same_topic
from learnstream.hosts.cluster.parameters import ParameterCache
from learnstream.hosts.cluster.redis.records import Audited, Head
from learnstream.hosts.cluster.redis.store import Store
from learnstream.hosts.cluster.redis.students import Student
from learnstream.journal.rebuild import Said, correction
from learnstream.journal.records import NO_PAST
from learnstream.schemas.outputs import dump_output
from learnstream.schemas.topics import decision_key


class _Seen(NamedTuple):
    """What the topic holds for a key: `last` for a tutor that starts now, `highest` for others."""

    last: Said | None
    highest: Said | None
    highest_record: bytes | None


_NOTHING = _Seen(None, None, None)
_RECORDS_LOOKED_BACK = 20_000
_SAID = msgspec.json.Decoder(Said)


class Auditor:
    """Compares a partition's states with the decisions partition of the same number."""

    def __init__(self, kafka: KafkaClient, store: Store, parameters: ParameterCache) -> None:
        self._kafka, self._store, self._parameters = kafka, store, parameters
        self.audited: dict[int, Audited] = {}

    def note_own(self, partition: int, count: int, end: int) -> None:
        audited = self.audited.get(partition)
        if audited and audited.offset == end - count:
            self.audited[partition] = audited._replace(offset=end)

    def is_whole(self, partition: int) -> bool:
        """Whether the next audit compares every student: after a switch, restore or new topic."""
        present_id = self._kafka.layout[self._kafka.topics.decisions].id
        return not same_topic(self.audited[partition].topic_id, present_id)

    def is_due(self, partition: int, end: int) -> bool:
        return self.is_whole(partition) or end > self.audited[partition].offset

    async def run(self, partition: int, head: Head) -> int:
        """Publish what tutors need, and say how many records that was.

        `head` has no undelivered outbox. If another writer replaces it, the audit is left undone.
        """
        place = (self._kafka.topics.decisions, partition)
        topic_id, end = self._kafka.layout[place[0]].id, (await self._kafka.ends([place]))[place]
        whole, start = self.is_whole(partition), self.audited[partition].offset
        published = await self._read(partition, head, 0 if whole else start, end)
        students = set(published).union(self._store.student_keys(partition, head) if whole else ())
        entries: list[Entry] = []
        try:
            learnt = self._parameters.stored(self._store, partition, head)
        except ReplacedError:
            return 0
        for page, reading in self._store.pages(partition, students):
            if reading.head is None or reading.head.token != head.token:
                return 0
            for student in page:
                past = reading.pasts.get(student, NO_PAST)
                nobody = Student(("", ""), StudentState(past.generation(head.switch.number)))
                stored = reading.students.get(student, nobody)
                entries += self._mend(stored, learnt, published.get(student, {}), whole)
            self._kafka.on_progress()
        ends = await self._kafka.send({place: entries})
        self.audited[partition] = Audited(topic_id, end)
        self.note_own(partition, len(entries), ends.get(place, end))
        return len(entries)

    async def _read(
        self, partition: int, head: Head, start: int, end: int
    ) -> dict[bytes, dict[bytes, _Seen]]:
        """By student, the keys that have a record from `start` on."""
        place = self._kafka.topics.decisions, partition
        # After a derivation, only the topic has the very decision that an old one has just hidden.
        first = max(start - _RECORDS_LOOKED_BACK, (await self._kafka.starts([place]))[place])
        seen: dict[bytes, _Seen] = {}
        published: dict[bytes, dict[bytes, _Seen]] = {}
        async for records in self._kafka.read(place, first, end):
            for record in records:
                student = journal.student_of(record)
                try:
                    said = _SAID.decode(record.value) if record.value else None
                    home = journal.partition_of(student, head.switch.partitions)
                except ValueError:
                    continue  # Not a decision: someone else's record, and not ours to mend.
                if record.key and home == partition and len(student) == journal.STUDENT_KEY_LENGTH:
                    before = seen.get(record.key, _NOTHING)
                    if said and before.highest and _rank(said) < _rank(before.highest):
                        seen[record.key] = before._replace(last=said)
                    else:
                        seen[record.key] = _Seen(said, said, record.value)
                    if record.offset >= start:
                        published.setdefault(student, {})[record.key] = seen[record.key]
        return published

    def _mend(
        self, student: Student, learnt: Learnt, seen: dict[bytes, _Seen], whole: bool
    ) -> Iterator[Entry]:
        engine, owner, state = self._parameters.engine, student.key, student.state
        skills = {decision_key(*owner, name): name for name in state.skills}
        for key in seen.keys() | skills.keys() if whole else seen:
            last, highest, highest_record = seen.get(key, _NOTHING)
            if highest and _rank(highest) > (state.generation, state.seq):
                continue  # Redis lost writes, and applying them again will publish this again.
            if key in skills:
                if decision := correction(engine, owner, state, skills[key], highest, learnt):
                    yield key, dump_output(decision)
                elif last != highest:
                    yield key, highest_record
            elif last:
                yield key, None


def _rank(said: Said) -> tuple[int, int]:
    return said.generation, said.seq
