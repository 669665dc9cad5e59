"""The modeler: applies the journal to Redis exactly once, and delivers every output.

Nothing here relies on owning a partition. A frozen worker, a rebuild or an erasure may write at
any moment, and the compare-and-set on the head keeps them apart.
"""

from collections.abc import Mapping, Sequence

import msgspec

from learnstream.engine.engine import Engine
from learnstream.hosts.cluster.audit import Auditor
from learnstream.hosts.cluster.commit import PendingCommit, process
from learnstream.hosts.cluster.courses import CourseLog
from learnstream.hosts.cluster.derivations import Deriver
from learnstream.hosts.cluster.erase import obey_erasure
from learnstream.hosts.cluster.errors import ReplacedError
from learnstream.hosts.cluster.journal import ErasureRecord, Switch
from learnstream.hosts.cluster.journal_checks import check_fingerprint
from learnstream.hosts.cluster.kafka.chunks import Chunk, Cursor
from learnstream.hosts.cluster.kafka.client import KafkaClient, Place
from learnstream.hosts.cluster.micro_batch import MicroBatch
from learnstream.hosts.cluster.parameters import ParameterCache, read_snapshot
from learnstream.hosts.cluster.redis.cache import StateCache
from learnstream.hosts.cluster.redis.records import Commit, Head, Outbox, Reading
from learnstream.hosts.cluster.redis.store import Store, Wanted
from learnstream.hosts.cluster.switching import Restorer
from learnstream.hosts.metrics import WorkerMetrics
from learnstream.journal.records import NO_PAST
from learnstream.schemas.workload import BATCH_WORK


class Modeler:
    """Applies journal records to students' states, and publishes. Not safe for concurrent calls."""

    def __init__(
        self,
        kafka: KafkaClient,
        store: Store,
        engine: Engine,
        restorer: Restorer,
        metrics: WorkerMetrics,
        courses: CourseLog | None = None,
    ) -> None:
        self._kafka, self._store, self._engine = kafka, store, engine
        self._switch: Switch | None = None
        self._restorer, self._metrics = restorer, metrics
        self._states, self._parameters = StateCache(store), ParameterCache(engine)
        self.auditor = Auditor(kafka, store, self._parameters)
        self.courses = courses or CourseLog(kafka, store)
        self.deriver = Deriver(kafka, store, self._parameters, self.courses)
        self.heads: dict[int, Head] = {}
        """The latest head of each partition whose outbox this process has delivered."""
        self._evidence: list[tuple[int, bytes]] = []
        self._with_outbox: set[int] = set()
        self._tended: dict[int, int] = {}

    async def apply(self, chunks: Sequence[Chunk]) -> None:
        """Apply at most one chunk of each partition, a micro-batch at a time. Safe to repeat."""
        left = {chunk.partition: MicroBatch.of(chunk) for chunk in chunks}
        while left:
            batches, room = {}, BATCH_WORK
            for at, rest in left.items():
                if room > 0:
                    batches[at], work = rest.first(room)
                    room -= work
            for done in await self._commit_batches(batches):
                rest = left.pop(done.partition)
                if done.end < rest.chunk.end and done.seeks == done.cursor.seeks:
                    left[done.partition] = rest.between(done.end, rest.chunk.end)
                if done.end > done.start:  # Tending a quiet partition must not calm the watchdog.
                    self._kafka.on_progress()
        self._parameters.keep_only({head.version for head in self.heads.values()})
        await self.order_derivations([chunk.cursor for chunk in chunks])

    async def _commit_batches(self, batches: Mapping[int, MicroBatch]) -> list[Chunk]:
        """The commit protocol. It gives the ranges that are done with; others are tried again."""
        # 1. Read each head, with the states and the seen ids that its batch needs.
        readings = self._states.read(
            {at: batch.wanted(self._published(at)) for at, batch in batches.items()}
        )
        batches = {at: batch.within(readings[at]) for at, batch in batches.items()}
        if await self._obey_controls(batches, readings):
            return []

        # 2. Another's outbox may never have been delivered, and step 5 overwrites it.
        await self.deliver_outbox(batches, readings)

        # 3. A batch that starts past the head means that Redis lost writes: go back for them.
        try:
            lined_up = {at: self._line_up(batch, readings[at]) for at, batch in batches.items()}
        except ReplacedError:  # Another has committed since step 1.
            return []
        done = [batches[at].chunk for at, pending in lined_up.items() if pending is None]
        all_pending = [
            pending for pending in lined_up.values() if pending and await self._supply(pending)
        ]
        if not all_pending:
            return done

        # 4. Skip applied offsets, and run the processor for all partitions together.
        commits, evidence = self.step(all_pending)

        # 5. Write head, outbox and states together, where the head is still the one read.
        written = self._store.commit(commits)
        won = {}
        for pending, commit, ok in zip(all_pending, commits, written, strict=True):
            if ok:
                won[pending] = commit
            else:
                self._metrics.recoveries["conflict"].inc()

        # 6. Publish and await delivery. Only then may the group's offset move.
        await self.publish([*won.values()])
        if all(written):  # A lost commit's answers come again, and must not count twice.
            self._evidence += [(commits[0].head.switch.number, piece) for piece in evidence]
        for pending, commit in won.items():
            self._finish(pending, commit)
        return done + [pending.chunk for pending in won]

    async def deliver_outbox(
        self, batches: Mapping[int, MicroBatch], readings: Mapping[int, Reading]
    ) -> None:
        """Publish outputs that an earlier commit stored but may not have sent."""
        outboxes = {
            at: found.outbox
            for at, found in readings.items()
            if found.head and found.outbox and found.head.delivered > batches[at].chunk.cursor.done
        }
        if outboxes:
            await self._send(outboxes)

    def is_ahead(self, chunk: Chunk, head: Head) -> bool:
        return chunk.start > head.offset

    def step(self, all_pending: Sequence[PendingCommit]) -> tuple[list[Commit], list[bytes]]:
        """The commits, and the evidence that they share."""
        processor, evidence = process(self._engine, self._parameters, all_pending)
        audited = self.auditor.audited
        return [
            pending.finish(processor, audited[pending.chunk.partition]) for pending in all_pending
        ], evidence

    async def publish(self, commits: Sequence[Commit]) -> None:
        await self._send({commit.partition: commit.outbox for commit in commits})

    def take_evidence(self) -> list[tuple[int, bytes]]:
        """The evidence for the learner since the last call, each piece with its switch's number."""
        evidence, self._evidence = self._evidence, []
        return evidence

    async def order_derivations(self, cursors: Sequence[Cursor]) -> None:
        """A partition that is being restored orders none: its journal holds them already."""
        live = [cursor.partition for cursor in cursors if not self.is_restoring(cursor)]
        served = [at for at in live if self.heads[at].switch == self._switch]
        await self.deriver.order({at: self.heads[at] for at in served})

    async def tend(self, cursors: Sequence[Cursor], decision_ends: Mapping[Place, int]) -> None:
        """Do what no chunk prompts: steps 1 to 3 for quiet partitions, the audit, and tidying."""
        for holder in self._states, self.deriver:
            holder.keep_only({cursor.partition for cursor in cursors})
        await self.apply([cursor.idle() for cursor in cursors])
        live = [cursor.partition for cursor in cursors if not self.is_restoring(cursor)]
        await self.courses.tend({at: self.heads[at] for at in live})
        for cursor in cursors:
            at = cursor.partition
            if self._tended.get(at) == self.heads[at].offset:
                self.tidy(at)  # In a busy partition the next commit does it.
            self._tended[at] = self.heads[at].offset
            end = decision_ends.get((self._kafka.topics.decisions, at), 0)
            if self.auditor.is_due(at, end) and not self.is_restoring(cursor):
                self._metrics.recoveries["stale_decision"].inc(await self.audit(at))

    async def audit(self, partition: int) -> int:
        """Run the audit, unless it would announce states that are about to be replaced."""
        is_behind = self.heads[partition].switch != self._switch
        if is_behind or (self.auditor.is_whole(partition) and self.deriver.has_ordered(partition)):
            return 0
        return await self.auditor.run(partition, self.heads[partition])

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
                self._states.renew(partition, head, written)
                self._with_outbox.discard(partition)

    def _published(self, partition: int) -> str:
        return self.heads[partition].token if partition in self.heads else ""

    async def _obey_controls(
        self, batches: Mapping[int, MicroBatch], readings: Mapping[int, Reading]
    ) -> bool:
        """Act on unusable heads, switches and erasures; if there were any, the readings are old."""
        restorer = self._restorer
        for batch in batches.values():
            restorer.follow(batch.switches)
        heads = {at: reading.head for at, reading in readings.items()}
        if stale := {at: head for at, head in heads.items() if not restorer.is_current(head)}:
            delivered = {at: batches[at].chunk.cursor.done for at in stale}
            await restorer.replace(stale, delivered)
            lost = [head.unfinished if head else delivered[at] > 0 for at, head in stale.items()]
            self._metrics.recoveries["restore"].inc(sum(lost))
            return True
        self._switch, engine = await restorer.serving()
        if engine is not self._engine:
            self._engine = engine
            self._parameters.start_afresh(engine)
            self._metrics.serving(self._switch.engine)
        if not all(map(restorer.is_current, heads.values())):  # A later switch has come since.
            return True
        marks = [
            (at, found)
            for at, batch in batches.items()
            for found in batch.controls
            if isinstance(found, ErasureRecord)
            and found.erasure not in readings[at].pasts.get(found.student, NO_PAST).erasures
        ]
        for at, mark in marks:
            whole = self._store.read({at: Wanted([mark.student])})[at]
            await obey_erasure(self._kafka, self._store, at, whole, mark)
        return bool(marks)

    def _line_up(self, batch: MicroBatch, reading: Reading) -> PendingCommit | None:
        """A commit of the records that the head lacks, if any; otherwise put the cursor right."""
        chunk, head, at = batch.chunk, reading.head, batch.chunk.partition
        assert head is not None
        if head.token != self._published(at):
            self.heads[at], self.auditor.audited[at] = head, head.audited
            self.deriver.forget(at)
            if reading.outbox:
                self._with_outbox.add(at)
        check_fingerprint(self._kafka, chunk, head)
        chunk.cursor.done = max(chunk.cursor.done, head.offset)
        # Reading starts one record early, so that the fingerprint is seen.
        last_applied = max(head.offset - 1, 0)
        if self.is_ahead(chunk, head):
            self._metrics.recoveries["seek_back"].inc()
            chunk.cursor.seek(last_applied)
        elif chunk.end < last_applied:
            chunk.cursor.seek(last_applied)
        elif chunk.end > head.offset and chunk.end > chunk.start:
            learnt = self._parameters.stored(self._store, at, head)
            return PendingCommit(batch, reading, head, learnt, self._kafka.letter_limit)
        return None

    async def _supply(self, pending: PendingCommit) -> bool:
        """Fetch what else the commit needs; False if its head was replaced meanwhile."""
        at, head = pending.chunk.partition, pending.head
        pending.contents = await self.courses.contents(head.edition)
        if skills := pending.skills_to_read:
            self._store.read_skills(at, pending.reading, skills)
        if (edition := pending.next_edition) != head.edition:
            courses = self._store.courses({at: head})
            keys = await self.courses.retagged(head.edition, edition, courses)
            pending.reached = self._store.answerers(at, head, keys)
        if parts := pending.next_snapshot:
            pending.snapshot = await read_snapshot(self._kafka, parts)
        if offsets := pending.changes_named:
            pending.named = await self._parameters.changes(self._kafka, offsets)
        if students := pending.to_derive:
            histories = await self.deriver.histories(at, pending.head, students)
            if histories is None:
                return False
            pending.histories = histories
        pending.awaits_audit = pending.head.switch.number > 0 and self.auditor.is_whole(at)
        return True

    async def _send(self, outboxes: Mapping[int, Outbox]) -> None:
        topics = self._kafka.topics
        outputs = {
            (getattr(topics, role), at): entries
            for at, outbox in outboxes.items()
            for role, entries in outbox.items()
            if entries
        }
        for (topic, at), end in (await self._kafka.send(outputs)).items():
            if topic == topics.decisions:
                self.auditor.note_own(at, len(outputs[topic, at]), end)

    def _finish(self, pending: PendingCommit, commit: Commit) -> None:
        chunk = pending.chunk
        self.heads[chunk.partition] = commit.head
        self._with_outbox.add(chunk.partition)
        self._states.note(commit, pending.pasts)
        self.deriver.note(pending, commit)
        chunk.cursor.done = max(chunk.cursor.done, commit.head.offset)
        pending.count(self._engine, self._metrics)
