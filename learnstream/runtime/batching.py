"""Requests that arrive during one write share the next, and so one wait for a disk or a broker."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Generic, Self, TypeVar

from learnstream.engine.workload import in_batches, work_of
from learnstream.schemas.errors import OperationError
from learnstream.schemas.events import Event

Result = TypeVar("Result")


class Batcher(Generic[Result]):
    """A queue before `write`, which gives a result for each event and runs in its own thread."""

    def __init__(self, write: Callable[[list[Event]], list[Result]]) -> None:
        self._write, self._thread = write, ThreadPoolExecutor(1)
        self._waiting: asyncio.Queue[tuple[Sequence[Event], asyncio.Future[list[Result]]]]
        self._waiting = asyncio.Queue()

    @contextmanager
    def running(self) -> Iterator[Self]:
        with self._thread:
            task = asyncio.create_task(self._work())
            try:
                yield self
            finally:
                task.cancel()

    async def submit(self, events: Sequence[Event]) -> list[Result]:
        done: asyncio.Future[list[Result]] = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait((events, done))
        return await asyncio.shield(done)

    async def _work(self) -> None:
        while True:
            requests = [await self._waiting.get()]
            requests += [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
            for batch in in_batches(requests, lambda request: sum(map(work_of, request[0]))):
                await self._serve(batch)

    async def _serve(
        self, requests: list[tuple[Sequence[Event], asyncio.Future[list[Result]]]]
    ) -> None:
        events = [event for own, _ in requests for event in own]
        try:
            results = await asyncio.wrap_future(self._thread.submit(self._write, events))
        except Exception as error:
            for request in requests:
                if len(requests) == 1 or isinstance(error, OperationError):
                    request[1].set_exception(error)
                else:
                    # Alone, a request that brings on a fault cannot fail the others.
                    await self._serve([request])
        else:
            for own, done in requests:
                done.set_result(results[: len(own)])
                del results[: len(own)]
