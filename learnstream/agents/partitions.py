"""The partitions that the group gave this worker: where to read them, and their offsets."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any

from aiokafka.errors import KafkaError

from learnstream.agents.faust_hooks import Delivery, Membership
from learnstream.agents.fetching import Fetcher
from learnstream.hosts.cluster import journal_checks
from learnstream.hosts.cluster.errors import UnavailableError
from learnstream.hosts.cluster.journal import Switch
from learnstream.hosts.cluster.kafka.chunks import Chunk, Cursor
from learnstream.hosts.cluster.kafka.client import KafkaClient, Place
from learnstream.hosts.cluster.kafka.topics import Committed, same_topic
from learnstream.schemas.errors import OperationError

_POLL_SECONDS = 0.25
_REMINDER_SECONDS = 1.0
_PAUSE_SECONDS = 0.1
_RETRY_SECONDS = 0.1

_log = logging.getLogger(__name__)


class AssignedPartitions:
    """Fetches chunks from this worker's partitions, and commits how far each has been handled.

    `applied` gives the offset that Redis has reached in a journal partition.
    """

    def __init__(
        self,
        kafka: KafkaClient,
        switch: Switch,
        applied: Callable[[int], int],
        skip_lost_input: bool,
    ) -> None:
        self._kafka, self._switch = kafka, switch
        self._applied, self._skip_lost_input = applied, skip_lost_input
        self.missing_topics: list[str] = []
        self._records_at = 0.0
        self._warnings: list[str] = []
        self.cursors: dict[Place, Cursor] = {}
        self.polls_heard = 0
        """Polls at which every partition's broker had answered lately."""
        self._fetcher, topics = Fetcher(kafka.connection), kafka.topics
        self._readers = [(topics.gameplay, topics.responses), (topics.journal,), (topics.evidence,)]
        self._delivered_at: dict[tuple[str, ...], float] = {}
        """For each agent's topics: when it was sent a delivery that it has not taken yet."""
        self._failure: Exception | None = None
        self._membership: Membership | None = None
        self._checked_at = 0.0
        self._assignment: Any = None
        self._committed: dict[Place, Committed] = {}

    def journal_cursors(self) -> list[Cursor]:
        return [one for one in self.cursors.values() if one.topic == self._kafka.topics.journal]

    def lag(self, topic: str) -> int:
        return sum(
            max(self._fetcher.end(place) - cursor.fetched, 0)
            for place, cursor in self.cursors.items()
            if cursor.topic == topic
        )

    async def fetch(self, membership: Membership) -> list[Delivery]:
        """Fetch until there is something for an agent that has taken all else, or for a moment."""
        self._membership, began = membership, time.monotonic()
        with self._kafka.connection.explained():
            if began - self._checked_at > _REMINDER_SECONDS:
                self._checked_at = began
                await membership.check()
            if membership.assignment is not self._assignment:
                await self._place(membership)
            while True:
                if self._assignment is None or not self._assignment.active:
                    await asyncio.sleep(_RETRY_SECONDS)
                    return []
                # First, or nothing new would be fetched until the agents had run out of records.
                await self._receive()
                if (deliveries := self._deliveries()) or time.monotonic() - began > _POLL_SECONDS:
                    break
        self.polls_heard += self._fetcher.is_heard()
        return deliveries

    def release(self) -> None:
        """Let go of every partition, ahead of a rebalance."""
        self.cursors, self._assignment = {}, None

    async def commit_offsets(self) -> None:
        offsets = {at: Committed(one.done, one.topic_id) for at, one in self.cursors.items()}
        changed = {at: own for at, own in offsets.items() if own != self._committed.get(at)}
        if changed and self._membership:
            try:
                await self._membership.commit(changed)
            except KafkaError:
                return  # A rebalance: the next owner reads some records again, which is harmless.
            self._committed |= changed

    async def inspect_topics(self) -> None:
        """Follow recreated inputs, raise at a changed journal, and log new warnings."""
        kafka = self._kafka
        layout = await kafka.fresh_layout()
        self.missing_topics = [topic for topic in kafka.topics if topic not in layout]
        journal = layout.get(kafka.topics.journal)
        if not journal or not same_topic(kafka.journal.id, journal.id):
            raise journal_checks.lost_journal(kafka, "was deleted or recreated")
        await kafka.fit_decisions(layout)
        kafka.layout |= layout
        journal_checks.check_retention(kafka)
        journal_checks.check_partitions(kafka, self._switch)
        for place, cursor in list(self.cursors.items()):
            if not same_topic(cursor.topic_id, kafka.layout[cursor.topic].id):
                _log.warning("%s was recreated; reading partition %d from its start", *place)
                self._restart(cursor, 0)
        logged, self._warnings = self._warnings, await kafka.warnings()
        for warning in self._warnings:
            if warning not in logged:
                _log.warning("Warning: %s", warning)

    def _deliveries(self) -> list[Delivery]:
        """One for each agent that has records waiting. Faust can drop one, so it is sent again."""
        if self._failure:
            raise self._failure
        deliveries, waiting, now = [], self._fetcher.waiting(), time.monotonic()
        for topics in self._readers:
            place = next((at for at in waiting if at[0] in topics and at in self.cursors), None)
            if place and now - self._delivered_at.get(topics, -inf) > _REMINDER_SECONDS:
                self._delivered_at[topics] = now
                deliveries.append(Delivery(place, partial(self._take, topics)))
        return deliveries

    def _take(self, topics: tuple[str, ...]) -> list[Chunk]:
        self._delivered_at.pop(topics, None)
        try:
            return [] if self._failure else self._fetcher.take(self.cursors, topics)
        except Exception as error:  # In an agent, Faust would only restart that agent.
            self._failure = error
            return []

    async def _receive(self) -> None:
        replies = await self._fetcher.receive(self.cursors)
        if any(reply.fetched.data for reply in replies):
            await self._verify_after_pause()
        for cursor in self._fetcher.keep(replies):
            with suppress(UnavailableError):  # The next fetch is out of range again.
                await self._relocate(cursor)

    async def _verify_after_pause(self) -> None:
        """In a pause a topic may have been recreated and outgrown its cursor, unnoticed."""
        now = time.monotonic()  # Before the inspection, in which a pause can begin too.
        if now - self._records_at > _PAUSE_SECONDS:
            known = {name: topic.id for name, topic in self._kafka.layout.items()}
            if self.missing_topics or await self._kafka.topic_ids() != known:
                await self.inspect_topics()
        if not self.missing_topics:
            self._records_at = now

    async def _place(self, membership: Membership) -> None:
        assignment = membership.assignment
        await self.inspect_topics()
        places: list[Place] = list(assignment.tps) if assignment else []
        self._committed = await self._kafka.committed()
        self._kafka.connection.find_leaders(topic for topic, _ in places)
        new = [place for place in places if place not in self._committed]
        starts = await self._kafka.starts(new)
        self.cursors = {place: self._cursor(place, starts.get(place, 0)) for place in places}
        self._assignment = assignment

    def _cursor(self, place: Place, start: int) -> Cursor:
        topic_id = self._kafka.layout[place[0]].id
        offset, noted_id = self._committed.get(place, (start, ""))
        if place[0] != self._kafka.topics.journal:
            offset = offset if not noted_id or same_topic(noted_id, topic_id) else 0
            return Cursor(*place, topic_id, offset, done=offset)
        # Outputs below `done` are never sent again, so only a worker's own commit may set it.
        done = offset if same_topic(noted_id, topic_id) else 0
        return Cursor(*place, topic_id, max(done - 1, 0), done)

    async def _relocate(self, cursor: Cursor) -> None:
        """The cursor is outside its partition: carry on only if nothing is skipped."""
        topic, partition = place = (cursor.topic, cursor.partition)
        await self.inspect_topics()
        if self.cursors.get(place) is not cursor:
            return
        start, end = (
            (await self._kafka.starts([place]))[place],
            (await self._kafka.ends([place]))[place],
        )
        if topic == self._kafka.topics.journal:
            applied = self._applied(partition)
            if max(applied, cursor.done) > end or applied < start:
                raise journal_checks.lost_journal(
                    self._kafka,
                    f"was trimmed, cut short or recreated: partition {partition} holds offsets "
                    f"{start} to {end}, and Redis has reached {applied}",
                )
            cursor.seek(applied)
            return
        if cursor.fetched < start and topic != self._kafka.topics.evidence:
            lost = f"{topic} partition {partition} lost offsets {cursor.fetched} to {start - 1}"
            if not self._skip_lost_input:
                raise OperationError(
                    f"{lost}: they expired or were trimmed before they were read. Start once with "
                    "--skip-lost-input to go on, and publish those events again"
                )
            _log.warning("%s; going on without them", lost)
        self._restart(cursor, start)

    def _restart(self, cursor: Cursor, offset: int) -> None:
        place = (cursor.topic, cursor.partition)
        if self.cursors.get(place) is cursor:
            topic_id = self._kafka.layout[cursor.topic].id
            self.cursors[place] = Cursor(*place, topic_id, offset, done=offset)
