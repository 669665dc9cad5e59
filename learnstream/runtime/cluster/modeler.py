"""The modeler: applies the journal to Redis exactly once, and delivers every output.

Nothing here relies on owning a partition. A frozen worker, a rebuild or an erasure may write at
any moment, and the compare-and-set on the head keeps them apart.
"""

import time
from collections.abc import Mapping, Sequence

import msgspec

from learnstream.engine.engine import Engine
from learnstream.engine.once import step_once
from learnstream.runtime.cluster import journal, journal_checks
from learnstream.runtime.cluster.audit import Auditor
from learnstream.runtime.cluster.draft import Parsed, Work
from learnstream.runtime.cluster.kafka.chunks import Chunk, Cursor
from learnstream.runtime.cluster.kafka.log import Log, Place
from learnstream.runtime.cluster.redis.records import Commit, Head, Outbox, Reading
from learnstream.runtime.cluster.redis.store import Store
from learnstream.runtime.cluster.switching import Adoption
from learnstream.runtime.metrics import WorkerMetrics
from learnstream.schemas.topics import decision_key


class Modeler:
    """Call it from one task at a time."""

    def __init__(
        self, log: Log, store: Store, engine: Engine, adoption: Adoption, metrics: WorkerMetrics
    ) -> None:
        self._log, self._store, self._engine = log, store, engine
        self._adoption, self._metrics = adoption, metrics
        self.auditor = Auditor(log, store, engine)
        self.heads: dict[int, Head] = {}
        """The latest head of each partition whose outbox this process has delivered."""
        self._with_outbox: set[int] = set()
        self._tended: dict[int, int] = {}

    async def apply(self, chunks: Sequence[Chunk]) -> None:
        """The commit protocol, for at most one chunk of each partition. Safe to call again."""
        pending = {chunk.partition: Parsed(chunk) for chunk in chunks}
        while pending:
            # 1. Read each head, with the states and the seen ids that its chunk needs.
            readings = self._store.read(
                {at: parsed.wanted(self._published(at)) for at, parsed in pending.items()}
            )
            if await self._obey_controls(pending, readings):
                continue

            # 2. Another's outbox may never have been delivered, and step 5 overwrites it.
            await self.deliver_outbox(pending, readings)

            # 3. A chunk that starts past the head means that Redis lost writes: go back for them.
            works = [
                work
                for at, parsed in pending.items()
                if (work := self._line_up(parsed, readings[at]))
            ]
            if not works:
                return

            # 4. Skip applied offsets and seen ids, and run the engine once for all partitions.
            commits = self.step(works)

            # 5. Write head, outbox and states together, where the head is still the one read.
            written = self._store.commit(commits)
            won = [place for place, is_written in enumerate(written) if is_written]

            # 6. Publish and await delivery. Only then may the group's offset move.
            await self.publish([commits[place] for place in won])
            for place in won:
                self._finish(works[place], commits[place].head)

            lost = [commit.partition for commit, ok in zip(commits, written, strict=True) if not ok]
            pending = {at: pending[at] for at in lost}
            self._metrics.recoveries["conflict"].inc(len(lost))

    async def deliver_outbox(
        self, pending: Mapping[int, Parsed], readings: Mapping[int, Reading]
    ) -> None:
        """Unless the group's offset shows that it was delivered."""
        outboxes = {
            at: found.outbox
            for at, found in readings.items()
            if found.head and found.outbox and found.head.delivered > pending[at].chunk.cursor.done
        }
        if outboxes:
            await self._send(outboxes)

    def is_ahead(self, chunk: Chunk, head: Head) -> bool:
        return chunk.start > head.offset

    def step(self, works: Sequence[Work]) -> list[Commit]:
        items = [item for work in works for item in work.items]
        step = step_once(
            self._engine,
            {key: state for work in works for key, state in work.states().items()},
            [item.event for item in items],
            [(item.name, item.content) for item in items],
            {name: content for work in works for name, content in work.reading.seen.items()},
        )
        commits, start = [], 0
        for work in works:
            audited, end = self.auditor.audited[work.chunk.partition], start + len(work.items)
            commits.append(work.commit(step, step.outcomes[start:end], audited))
            start = end
        return commits

    async def publish(self, commits: Sequence[Commit]) -> None:
        await self._send({commit.partition: commit.outbox for commit in commits})

    async def tend(self, cursors: Sequence[Cursor], decision_ends: Mapping[Place, int]) -> None:
        """What no chunk prompts: steps 1 to 3 for quiet partitions, the audit, and tidying."""
        await self.apply([cursor.idle() for cursor in cursors])
        for cursor in cursors:
            at = cursor.partition
            if self._tended.get(at) == self.heads[at].offset:
                self.tidy(at)  # In a busy partition the next commit does it.
            self._tended[at] = self.heads[at].offset
            end = decision_ends.get((self._log.topics.decisions, at), 0)
            if self.auditor.is_due(at, end) and not self.is_restoring(cursor):
                mended = await self.auditor.run(at, self.heads[at])
                self._metrics.recoveries["stale_decision"].inc(mended)

    def is_restoring(self, cursor: Cursor) -> bool:
        """Whether Redis is not known to hold all that outputs have been delivered for."""
        head = self.heads.get(cursor.partition)
        return head is None or head.is_restoring or head.offset < cursor.done

    def tidy(self, partition: int) -> None:
        """Empty a delivered outbox, which names students and would be repeated after a handover."""
        head, audited = self.heads[partition], self.auditor.audited[partition]
        if partition in self._with_outbox or head.audited != audited:
            head = msgspec.structs.replace(head, audited=audited)
            if written := self._store.rewrite(partition, head, {}):
                self.heads[partition] = written
                self._with_outbox.discard(partition)

    def _published(self, partition: int) -> str:
        return self.heads[partition].token if partition in self.heads else ""

    async def _obey_controls(
        self, pending: Mapping[int, Parsed], readings: Mapping[int, Reading]
    ) -> bool:
        """Act on missing heads, switches and erasures; if there were any, the readings are old."""
        adoption = self._adoption
        for parsed in pending.values():
            adoption.follow(parsed.switches)
        if stale := {
            at: got.head for at, got in readings.items() if not adoption.is_current(got.head)
        }:
            delivered = {at: pending[at].chunk.cursor.done for at in stale}
            await adoption.adopt(stale, delivered)
            wiped = [at for at, head in stale.items() if head is None and delivered[at]]
            self._metrics.recoveries["restore"].inc(len(wiped))
            return True
        erased = False
        for at, parsed in pending.items():
            for student, erasure in parsed.erasures:
                if erasure not in readings[at].erasures.get(student, ()):
                    await self._withdraw_decisions(at, readings[at], student)
                    self._store.erase(at, student, erasure)
                    erased = True
        return erased

    async def _withdraw_decisions(self, partition: int, reading: Reading, student: bytes) -> None:
        # `erase` does this too, but a Redis that lost its last writes may have published since.
        if reading.head and not reading.head.is_restoring and student in reading.students:
            key, state = reading.students[student]
            decided = [name for name, skill in state.skills.items() if skill.decision]
            tombstones = [(decision_key(*key, name), None) for name in decided]
            await self._log.send({(self._log.topics.decisions, partition): tombstones})

    def _line_up(self, parsed: Parsed, reading: Reading) -> Work | None:
        """The work that the chunk holds, if any; otherwise its cursor is put right."""
        chunk, head, at = parsed.chunk, reading.head, parsed.chunk.partition
        assert head is not None
        if head.token != self._published(at):
            self.heads[at], self.auditor.audited[at] = head, head.audited
            if reading.outbox:
                self._with_outbox.add(at)
        self._check_fingerprint(chunk, head)
        chunk.cursor.done = max(chunk.cursor.done, head.offset)
        # Reading starts one record early, so that the fingerprint is seen.
        last_applied = max(head.offset - 1, 0)
        if self.is_ahead(chunk, head):
            self._metrics.recoveries["seek_back"].inc()
            chunk.cursor.seek(last_applied)
        elif chunk.end < last_applied:
            chunk.cursor.seek(last_applied)
        elif chunk.end > head.offset and chunk.end > chunk.start:
            return Work(parsed, reading, head, self._log.letter_limit)
        return None

    def _check_fingerprint(self, chunk: Chunk, head: Head) -> None:
        if head.fingerprint and chunk.start <= head.fingerprint[0]:
            # The record is absent if it was erased, and then proves nothing.
            for record in chunk.records:
                if (
                    record.offset == head.fingerprint[0]
                    and journal.fingerprint(record) != head.fingerprint
                ):
                    raise journal_checks.lost_journal(
                        self._log,
                        f"holds another record at offset {record.offset} of partition "
                        f"{chunk.partition} than the one that was applied",
                    )

    async def _send(self, outboxes: Mapping[int, Outbox]) -> None:
        topics = self._log.topics
        parcels = {
            (getattr(topics, role), at): entries
            for at, outbox in outboxes.items()
            for role, entries in outbox.items()
            if entries
        }
        for (topic, at), end in (await self._log.send(parcels)).items():
            if topic == topics.decisions:
                self.auditor.note_own(at, len(parcels[topic, at]), end)

    def _finish(self, work: Work, head: Head) -> None:
        chunk, metrics = work.chunk, self._metrics
        self.heads[chunk.partition] = head
        self._with_outbox.add(chunk.partition)
        chunk.cursor.done = max(chunk.cursor.done, head.offset)
        metrics.observe(self._engine, work.announced, work.outcomes)
        if work.announced:
            metrics.latency.observe(max(time.time() - chunk.records[0].timestamp / 1000, 0))
        if work.shut_out:
            metrics.erased_events.inc(work.shut_out)
        for kind in work.letters:
            metrics.dead_letters[kind].inc()
