"""Keeps the last record of each key on the decisions topic true.

A frozen worker can wake and publish an old decision after a newer one, and compaction would keep
it. So the owner of a partition counts the records that it writes, and whenever the partition holds
any others, compares those with the states. Auditing from the start is how a rebuild finds the
decisions that changed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from learnstream.engine.engine import Engine
from learnstream.engine.state import StudentState
from learnstream.runtime.announcing import correction
from learnstream.runtime.cluster import journal
from learnstream.runtime.cluster.journal import Entry
from learnstream.runtime.cluster.kafka.log import Log
from learnstream.runtime.cluster.redis.records import Audited, Head, Reading
from learnstream.runtime.cluster.redis.store import Store
from learnstream.schemas.outputs import Reason, dump_output
from learnstream.schemas.topics import decision_key


class _Said(msgspec.Struct, frozen=True, gc=False):
    generation: int
    seq: int
    event_id: str
    reason: Reason | None


class _Seen(NamedTuple):
    """A tutor that starts now believes `last`, and one that was listening `highest`."""

    last: _Said | None
    highest: _Said | None


_NOTHING = _Seen(None, None)
_SAID = msgspec.json.Decoder(_Said)


class Auditor:
    """A journal partition's decisions go to the decisions partition of the same number."""

    def __init__(self, log: Log, store: Store, engine: Engine) -> None:
        self._log, self._store, self._engine = log, store, engine
        self.audited: dict[int, Audited] = {}

    def note_own(self, partition: int, count: int, end: int) -> None:
        audited = self.audited.get(partition)
        if audited and audited.offset == end - count:
            self.audited[partition] = audited._replace(offset=end)

    def is_due(self, partition: int, end: int) -> bool:
        topic_id, offset = self.audited[partition]
        return topic_id != self._log.layout[self._log.topics.decisions].id or end > offset

    async def run(self, partition: int, head: Head) -> int:
        """Publish what tutors need, and say how many records that was.

        `head` has no undelivered outbox. If another writer replaces it, the audit is left undone.
        """
        place = (self._log.topics.decisions, partition)
        topic_id, end = self._log.layout[place[0]].id, (await self._log.ends([place]))[place]
        whole, start = self.audited[partition].topic_id != topic_id, self.audited[partition].offset
        first = (await self._log.starts([place]))[place]
        published = await self._read(partition, head, first if whole else max(start, first), end)
        students = set(published).union(self._store.student_keys(partition, head) if whole else ())
        entries: list[Entry] = []
        for page, reading in self._store.pages(partition, students):
            if reading.head is None or reading.head.token != head.token:
                return 0
            for student in page:
                entries += self._mend(student, reading, head, published.get(student, {}), whole)
            self._log.on_progress()
        ends = await self._log.send({place: entries})
        self.audited[partition] = Audited(topic_id, end)
        self.note_own(partition, len(entries), ends.get(place, end))
        return len(entries)

    async def _read(
        self, partition: int, head: Head, start: int, end: int
    ) -> dict[bytes, dict[bytes, _Seen]]:
        published: dict[bytes, dict[bytes, _Seen]] = {}
        async for records in self._log.read((self._log.topics.decisions, partition), start, end):
            for record in records:
                student = journal.student_of(record)
                try:
                    said = _SAID.decode(record.value) if record.value else None
                    home = journal.partition_of(student, head.switch.partitions)
                except ValueError:
                    continue  # Not a decision: someone else's record, and not ours to mend.
                if record.key and home == partition and len(student) == journal.STUDENT_KEY_LENGTH:
                    own = published.setdefault(student, {})
                    highest = own.get(record.key, _NOTHING).highest
                    own[record.key] = _Seen(said, said and max(said, highest or said, key=_rank))
        return published

    def _mend(
        self, student: bytes, reading: Reading, head: Head, seen: dict[bytes, _Seen], whole: bool
    ) -> Iterator[Entry]:
        generation = head.switch.generation(len(reading.erasures.get(student, ())))
        owner, state = reading.students.get(student, (("", ""), StudentState(generation)))
        skills = {decision_key(*owner, name): name for name in state.skills}
        for key in seen.keys() | skills.keys() if whole else seen:
            last, highest = seen.get(key, _NOTHING)
            if highest and _rank(highest) > (state.generation, state.seq):
                continue  # Redis lost writes, and applying them again will publish this again.
            if key in skills:
                for said in (last, highest):
                    if decision := correction(self._engine, owner, state, skills[key], said):
                        yield key, dump_output(decision)
                        break
            elif last:
                yield key, None


def _rank(said: _Said) -> tuple[int, int]:
    return said.generation, said.seq
