"""The modeler: applies the journal to Redis exactly once, and delivers every output.

Nothing here relies on owning a partition. A frozen worker, a rebuild or an erasure may write at
any moment, and the compare-and-set on the head keeps them apart.
"""

from collections.abc import Mapping, Sequence

import msgspec

from learnstream.engine.engine import Engine
from learnstream.hosts.cluster.audit import Auditor
from learnstream.hosts.cluster.derivations import Deriver
from learnstream.hosts.cluster.draft import Draft, work_out
from learnstream.hosts.cluster.erase import obey_erasure
from learnstream.hosts.cluster.journal import ErasureRecord
from learnstream.hosts.cluster.journal_checks import check_fingerprint
from learnstream.hosts.cluster.kafka.chunks import Chunk, Cursor
from learnstream.hosts.cluster.kafka.client import KafkaClient, Place
from learnstream.hosts.cluster.parameters import ParameterCache, read_snapshot
from learnstream.hosts.cluster.portions import Portion
from learnstream.hosts.cluster.redis.cache import StateCache
from learnstream.hosts.cluster.redis.records import NO_PAST, Commit, Head, Outbox, Reading
from learnstream.hosts.cluster.redis.store import Store, Wanted
from learnstream.hosts.cluster.switching import Restorer
from learnstream.hosts.metrics import WorkerMetrics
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
    ) -> None:
        self._kafka, self._store, self._engine = kafka, store, engine
        self._restorer, self._metrics = restorer, metrics
        self._states, self._parameters = StateCache(store), ParameterCache(engine)
        self.auditor = Auditor(kafka, store, self._parameters)
        self.deriver = Deriver(kafka, store)
        self.heads: dict[int, Head] = {}
        """The latest head of each partition whose outbox this process has delivered."""
        self._evidence: list[tuple[int, bytes]] = []
        self._with_outbox: set[int] = set()
        self._tended: dict[int, int] = {}

    async def apply(self, chunks: Sequence[Chunk]) -> None:
        """Apply at most one chunk of each partition, a portion at a time. Safe to repeat."""
        pending = {chunk.partition: Portion.of(chunk) for chunk in chunks}
        while pending:
            portions, room = {}, BATCH_WORK
            for at, rest in pending.items():
                if room > 0:
                    portions[at], work = rest.first(room)
                    room -= work
            for done in await self._commit_portions(portions):
                rest = pending.pop(done.partition)
                if done.end < rest.chunk.end and done.seeks == done.cursor.seeks:
                    pending[done.partition] = rest.between(done.end, rest.chunk.end)
                if done.end > done.start:  # Tending a quiet partition must not calm the watchdog.
                    self._kafka.on_progress()
        self._parameters.keep_only({head.version for head in self.heads.values()})
        await self.order_derivations([chunk.cursor for chunk in chunks])

    async def _commit_portions(self, portions: Mapping[int, Portion]) -> list[Chunk]:
        """The commit protocol. It gives the ranges that are done with; others are tried again."""
        # 1. Read each head, with the states and the seen ids that its portion needs.
        readings = self._read(portions)
        portions = {at: portion.within(readings[at]) for at, portion in portions.items()}
        if await self._obey_controls(portions, readings):
            return []

        # 2. Another's outbox may never have been delivered, and step 5 overwrites it.
        await self.deliver_outbox(portions, readings)

        # 3. A portion that starts past the head means that Redis lost writes: go back for them.
        lined_up = {at: self._line_up(portion, readings[at]) for at, portion in portions.items()}
        done = [portions[at].chunk for at, draft in lined_up.items() if draft is None]
        drafts = [draft for draft in lined_up.values() if draft and await self._supply(draft)]
        if not drafts:
            return done

        # 4. Skip applied offsets and seen ids, and run the engine for all partitions together.
        commits = self.step(drafts)

        # 5. Write head, outbox and states together, where the head is still the one read.
        written = self._store.commit(commits)
        won = {}
        for draft, commit, ok in zip(drafts, commits, written, strict=True):
            if ok:
                won[draft] = commit
            else:
                self._metrics.recoveries["conflict"].inc(not draft.reading.is_presumed)

        # 6. Publish and await delivery. Only then may the group's offset move.
        await self.publish([*won.values()])
        self._keep_evidence([*won], is_all=all(written))
        for draft, commit in won.items():
            self._finish(draft, commit)
        return done + [draft.chunk for draft in won]

    def _read(self, portions: Mapping[int, Portion]) -> dict[int, Reading]:
        """For a few plain events of students that are kept, the commit checks what a read would."""
        readings, asked = {}, {}
        for at, portion in portions.items():
            wanted = portion.wanted(self._published(at))
            is_plain = not (portion.controls or portion.switches)
            if is_plain and (presumed := self._states.presume(at, portion.chunk.start, wanted)):
                readings[at] = presumed
            else:
                asked[at] = wanted
        return readings | self._states.read(asked)

    def _keep_evidence(self, drafts: Sequence[Draft], is_all: bool) -> None:
        if not is_all:
            # Partitions share their evidence, and a lost commit's answers must not count twice.
            drafts = [draft.anew() for draft in drafts]
            work_out(self._engine, self._parameters, drafts)
        for draft in drafts:
            self._evidence += [(draft.head.switch.number, one) for one in draft.outputs.evidence]

    async def deliver_outbox(
        self, portions: Mapping[int, Portion], readings: Mapping[int, Reading]
    ) -> None:
        """Publish outputs that an earlier commit stored but may not have sent."""
        outboxes = {
            at: found.outbox
            for at, found in readings.items()
            if found.head and found.outbox and found.head.delivered > portions[at].chunk.cursor.done
        }
        if outboxes:
            await self._send(outboxes)

    def is_ahead(self, chunk: Chunk, head: Head) -> bool:
        return chunk.start > head.offset

    def step(self, drafts: Sequence[Draft]) -> list[Commit]:
        states, audited = work_out(self._engine, self._parameters, drafts), self.auditor.audited
        return [draft.commit(states, audited[draft.chunk.partition]) for draft in drafts]

    async def publish(self, commits: Sequence[Commit]) -> None:
        await self._send({commit.partition: commit.outbox for commit in commits})

    def take_evidence(self) -> list[tuple[int, bytes]]:
        """The evidence for the learner since the last call, each piece with its switch's number."""
        evidence, self._evidence = self._evidence, []
        return evidence

    async def order_derivations(self, cursors: Sequence[Cursor]) -> None:
        """A partition that is being restored orders none: its journal holds them already."""
        live = [cursor.partition for cursor in cursors if not self.is_restoring(cursor)]
        await self.deriver.order({at: self.heads[at] for at in live})

    async def tend(self, cursors: Sequence[Cursor], decision_ends: Mapping[Place, int]) -> None:
        """Do what no chunk prompts: steps 1 to 3 for quiet partitions, the audit, and tidying."""
        self._states.keep_only({cursor.partition for cursor in cursors})
        await self.apply([cursor.idle() for cursor in cursors])
        for cursor in cursors:
            at = cursor.partition
            if self._tended.get(at) == self.heads[at].offset:
                self.tidy(at)  # In a busy partition the next commit does it.
            self._tended[at] = self.heads[at].offset
            end = decision_ends.get((self._kafka.topics.decisions, at), 0)
            if self.auditor.is_due(at, end) and not self.is_restoring(cursor):
                self._metrics.recoveries["stale_decision"].inc(await self.audit(at))

    async def audit(self, partition: int) -> int:
        """Run the audit, unless it would announce states that are about to be derived again."""
        if self.auditor.is_whole(partition) and self.deriver.has_ordered(partition):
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
        self, portions: Mapping[int, Portion], readings: Mapping[int, Reading]
    ) -> bool:
        """Act on unusable heads, switches and erasures; if there were any, the readings are old."""
        restorer = self._restorer
        for portion in portions.values():
            restorer.follow(portion.switches)
        heads = {at: reading.head for at, reading in readings.items()}
        if stale := {at: head for at, head in heads.items() if not restorer.is_current(head)}:
            delivered = {at: portions[at].chunk.cursor.done for at in stale}
            await restorer.replace(stale, delivered)
            lost = [head.unfinished if head else delivered[at] > 0 for at, head in stale.items()]
            self._metrics.recoveries["restore"].inc(sum(lost))
            return True
        marks = [
            (at, found)
            for at, portion in portions.items()
            for found in portion.controls
            if isinstance(found, ErasureRecord)
            and found.erasure not in readings[at].pasts.get(found.student, NO_PAST).erasures
        ]
        for at, mark in marks:
            whole = self._store.read({at: Wanted([mark.student])})[at]
            await obey_erasure(self._kafka, self._store, at, whole, mark)
        return bool(marks)

    def _line_up(self, portion: Portion, reading: Reading) -> Draft | None:
        """A draft of the records that the head lacks, if any; otherwise the cursor is put right."""
        chunk, head, at = portion.chunk, reading.head, portion.chunk.partition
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
            return Draft(portion, reading, head, learnt, self._kafka.letter_limit)
        return None

    async def _supply(self, draft: Draft) -> bool:
        """Fetch what else the draft needs; False if its head was replaced meanwhile."""
        at = draft.chunk.partition
        if skills := draft.skills_to_read:
            self._store.read_skills(at, draft.reading, skills)
        if parts := draft.next_snapshot:
            draft.snapshot = await read_snapshot(self._kafka, parts)
        if students := draft.to_derive:
            histories = await self.deriver.histories(at, draft.head, students)
            if histories is None:
                return False
            draft.histories = histories
            draft.awaits_audit = draft.head.switch.number > 0 and self.auditor.is_whole(at)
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

    def _finish(self, draft: Draft, commit: Commit) -> None:
        chunk = draft.chunk
        self.heads[chunk.partition] = commit.head
        self._with_outbox.add(chunk.partition)
        self._states.note(commit, draft.pasts)
        self.deriver.note(draft, commit)
        chunk.cursor.done = max(chunk.cursor.done, commit.head.offset)
        draft.outputs.count(self._engine, self._metrics)
