"""The Faust app: the three agents, and the timers beside them."""

import asyncio
import logging
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from learnstream.agents.faust_hooks import ChunkedApp, Delivery, Membership
from learnstream.agents.health import STARTING, Watchdog
from learnstream.agents.intake import Intake
from learnstream.agents.learner import EVIDENCE_PARTITION, LearnerAgent
from learnstream.agents.partitions import AssignedPartitions
from learnstream.agents.settings import WorkerSettings
from learnstream.engine.engine import Engine
from learnstream.formats.live import Rules
from learnstream.hosts.cluster.courses import CourseLog
from learnstream.hosts.cluster.erase import prompt_compaction
from learnstream.hosts.cluster.errors import UnavailableError
from learnstream.hosts.cluster.journal import Switch
from learnstream.hosts.cluster.kafka.chunks import Chunk, Cursor
from learnstream.hosts.cluster.kafka.client import KafkaClient, Place
from learnstream.hosts.cluster.modeler import Modeler
from learnstream.hosts.cluster.redis.store import Store
from learnstream.hosts.cluster.relearning import Priors
from learnstream.hosts.cluster.switching import Restorer
from learnstream.hosts.metrics import WorkerMetrics
from learnstream.schemas.errors import OperationError

_TICK_SECONDS = 1.0
_QUICK_TICK_SECONDS = 0.25
_STARTING_TICK_SECONDS = 0.1
_INSPECTION_SECONDS = 5.0
_COMPACTION_PROMPT_SECONDS = 3600.0
_RETRY_SECONDS = 0.25
_HANDOVER_SECONDS = 3.0

_log = logging.getLogger(__name__)


class Agents:
    """A worker's agents and timers.

    Any error ends `run`. Faust would restart the agent instead, and lose what it held.
    """

    def __init__(
        self,
        kafka: KafkaClient,
        store: Store,
        engine: Engine,
        switch: Switch,
        rules: Rules,
        courses: CourseLog,
        settings: WorkerSettings,
        metrics: WorkerMetrics,
        watchdog: Watchdog,
    ) -> None:
        self._kafka, self._store, self._metrics, self._watchdog = kafka, store, metrics, watchdog
        self._intake = Intake(kafka, rules, switch.partitions, metrics)
        self._restorer = Restorer(kafka, store, engine, switch)
        self._modeler = Modeler(kafka, store, engine, self._restorer, metrics, courses)
        self._courses = courses
        priors = Priors(rules.contents, rules.course)
        self._learner = LearnerAgent(kafka, store, engine, self._restorer, priors, metrics)
        self._partitions = AssignedPartitions(
            kafka, switch, self._applied, settings.skip_lost_input
        )
        self._intake_turn, self._modeler_turn = asyncio.Lock(), asyncio.Lock()
        self._learner_turn = asyncio.Lock()
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._polls_heard = 0
        self._decision_ends: dict[Place, int] = {}
        self._app = self._make_app(settings.session_timeout)

    def _make_app(self, session_timeout: float) -> ChunkedApp:
        topics = self._kafka.topics
        app = ChunkedApp(self._kafka.settings, session_timeout, self._fetch)

        @app.agent(app.chunks(topics.gameplay, topics.responses))
        async def intake(stream: AsyncIterable[Delivery]) -> None:
            async for delivery in stream:
                async with self._intake_turn:
                    await self._guarded(self._intake.take(self._take(delivery)))

        @app.agent(app.chunks(topics.journal))
        async def modeler(stream: AsyncIterable[Delivery]) -> None:
            async for delivery in stream:
                async with self._modeler_turn:
                    await self._guarded(self._apply(self._take(delivery)))

        @app.agent(app.chunks(topics.evidence))
        async def learner(stream: AsyncIterable[Delivery]) -> None:
            async for delivery in stream:
                async with self._learner_turn:
                    await self._guarded(self._learn(self._take(delivery)))

        async def hand_over(*_: Any, **__: Any) -> None:
            await self._hand_over()

        app.on_partitions_revoked.connect(hand_over)
        return app

    def stop(self) -> None:
        if not self._ended.done():
            self._ended.set_result(None)

    async def run(self) -> None:
        """Serve until `stop` or an error, and then leave the group."""
        timers = [
            (_QUICK_TICK_SECONDS, self._order_derivations),
            (_QUICK_TICK_SECONDS, self._share_learning),
            (_QUICK_TICK_SECONDS, self._partitions.commit_offsets),
            (_TICK_SECONDS, self._restorer.sweep),
            (_INSPECTION_SECONDS, lambda: self._patiently(self._inspect)),
            (_COMPACTION_PROMPT_SECONDS, self._prompt_compaction),
        ]
        jobs = [self._app.start(), self._keep_ticking(), *(self._every(*timer) for timer in timers)]
        tasks = [asyncio.ensure_future(self._guarded(job)) for job in jobs]
        try:
            await self._ended
        finally:
            self._watchdog.not_serving = "stopping"
            self._watchdog.beat()
            await self._hand_over()
            for task in tasks:
                task.cancel()
            await asyncio.wait([asyncio.ensure_future(self._app.stop())], timeout=_HANDOVER_SECONDS)

    async def _guarded(self, job: Awaitable[Any]) -> Any:
        try:
            return await job
        except Exception as error:
            if not self._ended.done():
                self._ended.set_exception(error)

    async def _every(self, seconds: float, job: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(seconds)
            await job()

    async def _keep_ticking(self) -> None:
        while True:
            is_starting = self._watchdog.not_serving == STARTING
            await asyncio.sleep(_STARTING_TICK_SECONDS if is_starting else _TICK_SECONDS)
            await self._tick()

    async def _fetch(self, membership: Membership) -> list[Delivery]:
        if self._ended.done():
            await asyncio.sleep(_RETRY_SECONDS)
            return []
        return (
            await self._guarded(self._patiently(lambda: self._partitions.fetch(membership))) or []
        )

    def _take(self, delivery: Delivery) -> list[Chunk]:
        return [] if self._ended.done() else delivery.take()

    def _applied(self, partition: int) -> int:
        head = self._store.head(partition)
        return head.offset if head else 0

    async def _apply(self, chunks: Sequence[Chunk]) -> None:
        await self._patiently(lambda: self._modeler.apply(chunks))

    async def _order_derivations(self) -> None:
        cursors = self._partitions.journal_cursors
        async with self._modeler_turn:
            await self._patiently(lambda: self._modeler.order_derivations(cursors()))

    async def _learn(self, chunks: Sequence[Chunk]) -> None:
        await self._patiently(lambda: self._learner.take(chunks))

    async def _share_learning(self) -> None:
        await self._learner.send_evidence(self._modeler.take_evidence())
        self._intake.follow(contents := await self._patiently(self._courses.applied))
        async with self._learner_turn:
            await self._learner.follow(contents)
            await self._patiently(lambda: self._learner.publish(self._evidence_cursor()))

    def _evidence_cursor(self) -> Cursor | None:
        return self._partitions.cursors.get((self._kafka.topics.evidence, EVIDENCE_PARTITION))

    async def _patiently(self, job: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        """Try again while a server is away. The watchdog sets the limit."""
        troubled = False
        while True:
            try:
                result = await job()
            except UnavailableError as error:
                if not troubled:
                    _log.warning("Waiting: %s", error)
                troubled, self._watchdog.trouble = True, str(error)
                self._metrics.recoveries["retry"].inc()
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                if troubled:
                    _log.info("The wait is over")
                    self._watchdog.trouble = None
                return result

    async def _hand_over(self) -> None:
        """Finish the chunks in hand and commit, so that the next owner repeats nothing."""
        # The error for which this worker is leaving may be raised again here.
        with suppress(TimeoutError, OperationError):
            async with asyncio.timeout(_HANDOVER_SECONDS), self._intake_turn, self._modeler_turn:
                await self._partitions.commit_offsets()
                for cursor in self._partitions.journal_cursors():
                    if cursor.partition in self._modeler.heads:
                        self._modeler.tidy(cursor.partition)
                await self._learner.send_evidence(self._modeler.take_evidence())
                async with self._learner_turn:
                    await self._learner.publish(self._evidence_cursor(), is_leaving=True)
        self._partitions.release()

    async def _tick(self) -> None:
        if self._app.crash_reason:
            with self._kafka.connection.explained():
                raise self._app.crash_reason
        cursors = self._partitions.journal_cursors
        async with self._modeler_turn:
            ends, self._decision_ends = self._decision_ends, {}
            await self._patiently(lambda: self._modeler.tend(cursors(), ends))
        self._report()

    def _report(self) -> None:
        partitions, watchdog = self._partitions, self._watchdog
        cursors = partitions.journal_cursors()
        self._metrics.partitions.set(len(cursors))
        for role in ("gameplay", "responses", "journal"):
            self._metrics.lag.labels(role).set(partitions.lag(getattr(self._kafka.topics, role)))
        is_spare = self._app.unassigned and not self._app.rebalancing
        if partitions.missing_topics:
            watchdog.not_serving = f"Kafka has lost {', '.join(partitions.missing_topics)}"
        elif partitions.polls_heard > self._polls_heard or is_spare:
            self._polls_heard = partitions.polls_heard
            watchdog.beat()
            restoring = any(map(self._modeler.is_restoring, cursors))
            if watchdog.not_serving and not restoring:
                _log.info("Ready, with %d of the journal's partitions", len(cursors))
            watchdog.not_serving = "restoring Redis from the journal" if restoring else None

    async def _inspect(self) -> None:
        self._store.redis.check_no_eviction()
        await self._partitions.inspect_topics()
        if not self._partitions.missing_topics:
            topic, cursors = self._kafka.topics.decisions, self._partitions.journal_cursors()
            self._decision_ends = await self._kafka.ends(
                [(topic, one.partition) for one in cursors]
            )

    async def _prompt_compaction(self) -> None:
        with suppress(UnavailableError):
            for cursor in self._partitions.journal_cursors():
                await prompt_compaction(self._kafka, self._store, cursor.partition)
