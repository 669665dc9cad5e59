"""The learner agent: folds in the modelers' evidence, and appends what it learns to the journal."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learner, Learnt
from learnstream.hosts.cluster import journal
from learnstream.hosts.cluster.journal import SWITCH_PARTITION, Entry, Switch, Version
from learnstream.hosts.cluster.kafka.chunks import Chunk, Cursor
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.parameters import newest_parameters, packed, write_snapshot
from learnstream.hosts.cluster.redis.store import Store
from learnstream.hosts.cluster.relearning import Priors
from learnstream.hosts.cluster.switching import Restorer
from learnstream.hosts.metrics import WorkerMetrics
from learnstream.tutoring.contents import Contents

EVIDENCE_PARTITION = 0
"""Whoever holds this partition of the evidence topic is the one learner."""

_SHORTEST_PAUSE_SECONDS, _QUIET_SECONDS, _LONGEST_WAIT_SECONDS = 1.0, 3.0, 20.0
_END_OF_PLAY_SECONDS = 1800.0
_MUCH_EVIDENCE_BYTES = 16 * 1024  # About a hundred answers.
_BYTES_A_SECOND = 256 * 1024
_SMALL_SNAPSHOT_BYTES = 256 * 1024
_CREDIT_PER_BYTE_HEARD = 0.3  # An answer's evidence is about as large as its event.
_MOST_CREDIT_BYTES, _RESERVE_BYTES = 64 * 1024, 24 * 1024
_STEP_BYTES = 128  # Of the record that names a change, with its share of a batch.


@dataclass
class Schedule:
    """Says when to publish: once much evidence has come, or it has paused, or has waited long.

    Each record stays in the journal, so answers earn the room for it. Steady play leaves a reserve,
    so that its last answers are published when it pauses. Once play has ended, none is held back.
    """

    unpublished: int = _MUCH_EVIDENCE_BYTES
    """Bytes of evidence. At first the items' priors are waiting, and they count as much."""
    first_heard: float = 0.0
    last_heard: float = 0.0
    not_before: float = -inf
    credit: float = _MOST_CREDIT_BYTES

    def hear(self, size: int, now: float) -> None:
        self.first_heard = self.first_heard if self.unpublished else now
        self.unpublished, self.last_heard = self.unpublished + size, now
        self.credit = min(self.credit + size * _CREDIT_PER_BYTE_HEARD, _MOST_CREDIT_BYTES)

    def is_due(self, now: float) -> bool:
        if not self.unpublished or now < self.not_before:
            return False
        if self._is_paused(now):
            return self.credit >= 0 or now >= self.last_heard + _END_OF_PLAY_SECONDS
        is_much = self.unpublished >= _MUCH_EVIDENCE_BYTES
        is_old = now >= self.first_heard + _LONGEST_WAIT_SECONDS
        return (is_much or is_old) and self.credit >= _RESERVE_BYTES

    def note_published(self, size: int, now: float) -> None:
        lowest = -_RESERVE_BYTES if self._is_paused(now) else 0
        self.unpublished, self.credit = 0, max(self.credit - size, lowest)
        self.not_before = now + max(_SHORTEST_PAUSE_SECONDS, size / _BYTES_A_SECOND)

    def _is_paused(self, now: float) -> bool:
        return now >= self.last_heard + _QUIET_SECONDS


@dataclass
class _Term:
    """One stretch of learning: it ends with a rebalance or a switch."""

    cursor: Cursor
    switch: Switch
    learner: Learner
    version: Version
    room: int = 0
    """Bytes of changes before the next snapshot. A term starts with one of its own."""
    schedule: Schedule = field(default_factory=Schedule)


class LearnerAgent:
    """Learns for all courses while this worker holds the evidence. Not safe for concurrent calls.

    Nothing that it does needs to be repeatable, because only its records in the journal count.
    """

    def __init__(
        self,
        kafka: KafkaClient,
        store: Store,
        engine: Engine,
        restorer: Restorer,
        priors: Priors,
        metrics: WorkerMetrics,
    ) -> None:
        self._kafka, self._store, self._learns = kafka, store, engine.learns
        self._restorer, self._priors, self._metrics = restorer, priors, metrics
        self._term: _Term | None = None

    async def send_evidence(self, pieces: Sequence[tuple[int, bytes]]) -> None:
        """Hand a modeler's evidence to the learner, which may be in another worker."""
        if entries := [(b"%d" % switch, piece) for switch, piece in pieces]:
            await self._kafka.send({(self._kafka.topics.evidence, EVIDENCE_PARTITION): entries})

    async def follow(self, contents: Contents) -> None:
        """Teach the priors of items that have changed."""
        if contents is not self._priors.contents:
            self._priors = self._priors._replace(contents=contents)
            if self._term:
                await asyncio.to_thread(self._term.learner.follow, contents)
                self._term.schedule = Schedule()

    async def take(self, chunks: Sequence[Chunk]) -> None:
        """Fold in the evidence that was gathered under the active switch."""
        for chunk in chunks:
            if chunk.partition == EVIDENCE_PARTITION and self._learns:
                term = await self._term_of(chunk.cursor)
                for record in chunk.records:
                    if record.key == b"%d" % term.switch.number and record.value:
                        term.learner.fold(record.value)
                        term.schedule.hear(len(record.value), time.monotonic())
            # A crash loses a moment's evidence. Counted twice, it would make the model too sure.
            chunk.cursor.done = chunk.end

    async def publish(self, cursor: Cursor | None, *, is_leaving: bool = False) -> None:
        """Append what changed, if it is due. `cursor` is None while another worker learns."""
        if cursor is None:
            self._term = None
            return
        term = await self._term_of(cursor)
        if not (term.schedule.is_due(time.monotonic()) or is_leaving):
            return
        head = self._store.head(SWITCH_PARTITION)
        if (
            head
            and self._restorer.is_current(head)
            and head.version.snapshot > term.version.snapshot
        ):
            self._term = None  # Another learner has been at work: go on from what it wrote.
            return
        changes = packed(term.learner.records())
        size = sum(len(one) + _STEP_BYTES * term.switch.partitions for one in changes)
        term.schedule.note_published(size, time.monotonic())
        if changes:
            self._term = None  # After a failure here, only a new snapshot reaches every partition.
            entries = await self._entries(term, changes)
            await self._kafka.send(
                dict.fromkeys(self._kafka.places(self._kafka.topics.journal), entries)
            )
            self._term = term
            self._metrics.parameter_records.inc(len(entries))

    async def _entries(self, term: _Term, changes: list[bytes]) -> list[Entry]:
        """The records for every partition. A snapshot keeps the list of changes in Redis short."""
        term.room -= sum(map(len, changes))
        if term.room < 0:
            parts = packed(term.learner.learnt.snapshot())
            term.version = Version(await write_snapshot(self._kafka, parts))
            term.room = max(sum(map(len, parts)), _SMALL_SNAPSHOT_BYTES)
            return [journal.parameter_entry(term.switch, term.version, b"")]
        entries = []
        for offset in await write_snapshot(self._kafka, changes):
            term.version = Version(term.version.snapshot, term.version.changes + 1)
            entries.append(journal.parameter_entry(term.switch, term.version, offset))
        return entries

    async def _term_of(self, cursor: Cursor) -> _Term:
        switch, engine = await self._restorer.serving()
        term = self._term
        if term is None or term.cursor is not cursor or term.switch != switch:
            version, records = await newest_parameters(self._kafka, self._store, switch)
            learnt = Learnt(engine)
            for record in records:
                learnt.apply(record)
            learner = self._priors.learner(engine, learnt)
            term = self._term = _Term(cursor, switch, learner, version)
        return term
