"""The embedded host."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

from prometheus_client import CollectorRegistry

from learnstream.engine.engine import Engine
from learnstream.runtime.batching import Batcher
from learnstream.runtime.bell import Bell
from learnstream.runtime.host import Announcement, Audience, Host, Outcome, Student
from learnstream.runtime.metrics import ModelMetrics
from learnstream.runtime.sqlite import reading
from learnstream.runtime.sqlite.database import connected, explained, held, read_fact, write_fact
from learnstream.runtime.sqlite.writing import apply_events
from learnstream.runtime.switches import check_active
from learnstream.schemas.errors import OperationError
from learnstream.schemas.events import Event

_T = TypeVar("_T")


class EmbeddedHost(Host):
    """One thread writes and one reads. No state is cached, so `erase` can run beside them."""

    def __init__(self, engine: Engine, folder: Path) -> None:
        self.engine, self.bell, self.registry = engine, Bell(), CollectorRegistry()
        self._folder = folder

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with ExitStack() as stack:
            stack.enter_context(held(self._folder))
            self._writer = stack.enter_context(connected(self._folder))
            self._reader = stack.enter_context(connected(self._folder))
            self._check_engine()
            self._reading = stack.enter_context(ThreadPoolExecutor(1))
            apply = partial(apply_events, self._writer, self.engine, ModelMetrics(self.registry))
            self._batcher = stack.enter_context(Batcher(apply).running())
            yield

    async def check(self) -> None:
        await self._read(lambda db: read_fact(db, "identity"))

    async def apply(self, events: Sequence[Event]) -> list[Outcome]:
        outcomes = await self._batcher.submit(events)
        self.bell.ring(
            (event.course, event.student_id, outcome[0].group)
            for event, outcome in zip(events, outcomes, strict=True)
            if isinstance(outcome, list) and len(outcome) > 1
        )
        return outcomes

    async def read(self, audience: Audience) -> list[Student]:
        return await self._read(lambda db: reading.members(db, audience))

    async def groups(self) -> dict[tuple[str, str | None], int]:
        return await self._read(reading.groups)

    async def decisions(
        self, audience: Audience, cursor: str | None
    ) -> tuple[list[Announcement], str]:
        return await self._read(lambda db: reading.decisions(db, audience, cursor))

    def _check_engine(self) -> None:
        if not self._writer.execute("SELECT 1 FROM journal LIMIT 1").fetchall():
            write_fact(self._writer, "engine", self.engine.describe())
        try:
            check_active(read_fact(self._writer, "engine"), self.engine)
        except OperationError as error:
            raise OperationError(f"in {self._folder}, {error}, and --data {self._folder}") from None

    async def _read(self, read: Callable[[Connection], _T]) -> _T:
        with explained():
            return await asyncio.wrap_future(self._reading.submit(read, self._reader))
