"""The outputs of one commit: its outbox, and what the metrics count once it is delivered."""

import time
from collections.abc import Sequence

from learnstream.engine.engine import Engine
from learnstream.engine.history import Arrival
from learnstream.engine.outcomes import Applied, Refused
from learnstream.hosts.cluster import journal
from learnstream.hosts.cluster.dead_letters import dead_letter
from learnstream.hosts.cluster.journal import Journaled, Record
from learnstream.hosts.cluster.kafka.chunks import Chunk
from learnstream.hosts.cluster.redis.records import Outbox
from learnstream.hosts.metrics import WorkerMetrics
from learnstream.schemas.dead_letters import Origin
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.output_structs import dump_record
from learnstream.schemas.outputs import Decision, dump_output
from learnstream.schemas.topics import decision_key


class Outputs:
    """Gathers what a chunk's records give. Records that are only being restored never come here."""

    def __init__(self, chunk: Chunk, letter_limit: int) -> None:
        self._chunk, self._letter_limit = chunk, letter_limit
        self.outbox: Outbox = {
            "predictions": [],
            "decisions": [],
            "dead_letters": [],
            "journal": [],
        }
        self.evidence: list[bytes] = []
        self.derived: dict[bytes, Sequence[Arrival]] = {}
        """The history of each student who was derived."""
        self._events: list[EventStruct] = []
        self._outcomes: list[Applied | Refused | None] = []
        self._derivations: list[Sequence[Decision]] = []
        self._letters: list[str] = []

    def add_run(
        self, run: Sequence[Journaled], outcomes: Sequence[Applied | Refused | None]
    ) -> None:
        self._events += [item.event for item in run]
        self._outcomes += outcomes
        predictions = self.outbox["predictions"]
        for item, outcome in zip(run, outcomes, strict=True):
            if isinstance(outcome, Applied):
                predictions.append((item.student, dump_record(outcome.record)))
                if outcome.decisions:
                    self._announce(outcome.decisions)
            elif outcome is not None:
                self.refuse(item.record, outcome.kind, outcome.cause)

    def add_derivation(
        self, student: bytes, history: Sequence[Arrival], decisions: Sequence[Decision]
    ) -> None:
        self.derived[student] = history
        self._derivations.append(decisions)
        self._announce(decisions)

    def refuse(self, record: Record, kind: str, cause: str) -> None:
        cursor, key = self._chunk.cursor, journal.student_of(record)
        origin = Origin(topic=cursor.topic, partition=cursor.partition, offset=record.offset)
        value = journal.body_of(record, journal.EVENT)
        letter = dead_letter(kind, cause, origin, key, value, self._letter_limit)
        self.outbox["dead_letters"].append((key, letter))
        self._letters.append(kind)

    def shut_out(self, record: Record) -> None:
        """Tombstone an erased student's late upload, since intake cannot know of erasures."""
        self.outbox["journal"].append((record.key, None))

    def count(self, engine: Engine, metrics: WorkerMetrics) -> None:
        metrics.observe(engine, self._events, self._outcomes)
        if self._events:
            metrics.latency.observe(max(time.time() - self._chunk.records[0].timestamp / 1000, 0))
        if shut_out := self.outbox["journal"]:
            metrics.erased_events.inc(len(shut_out))
        for decisions in self._derivations:
            metrics.observe_derivation(decisions)
        for kind in self._letters:
            metrics.dead_letters[kind].inc()

    def _announce(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            key = decision_key(decision.course, decision.student_id, decision.skill)
            self.outbox["decisions"].append((key, dump_output(decision)))
