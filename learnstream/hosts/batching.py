"""Requests that arrive during one write share the next, and so one wait for a disk or a broker."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Generic, Self, TypeVar

from learnstream.schemas.errors import OperationError
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.workload import in_batches, work_of

Result = TypeVar("Result")
_Request = tuple[Sequence[EventStruct], asyncio.Future[list[Result]]]


class Batcher(Generic[Result]):
    """A queue before `write`, which gives a result for each event and runs in its own thread."""

    def __init__(self, write: Callable[[list[EventStruct]], list[Result]]) -> None:
        self._write = write
        self._waiting: SimpleQueue[_Request[Result] | None] = SimpleQueue()
        self._stopping = False

    @contextmanager
    def running(self) -> Iterator[Self]:
        self._loop, thread = asyncio.get_running_loop(), threading.Thread(target=self._work)
        thread.start()
        try:
            yield self
        finally:
            self._stopping = True
            self._waiting.put(None)
            thread.join()

    async def submit(self, events: Sequence[EventStruct]) -> list[Result]:
        """The events are written even if the caller is cancelled."""
        done: asyncio.Future[list[Result]] = self._loop.create_future()
        self._waiting.put((events, done))
        return await done

    def _work(self) -> None:
        while not self._stopping:
            waiting = [self._waiting.get()]
            waiting += [self._waiting.get() for _ in range(self._waiting.qsize())]
            for batch in in_batches(filter(None, waiting), lambda one: sum(map(work_of, one[0]))):
                if not self._stopping:
                    self._serve(batch)

    def _serve(self, requests: list[_Request[Result]]) -> None:
        try:
            results = self._write([event for own, _ in requests for event in own])
        except Exception as error:
            if len(requests) == 1 or isinstance(error, OperationError):
                self._loop.call_soon_threadsafe(_fail, requests, error)
            else:
                # Alone, a request that brings on a fault cannot fail the others.
                for request in requests:
                    self._serve([request])
        else:
            self._loop.call_soon_threadsafe(_answer, requests, results)


def _answer(requests: list[_Request[Result]], results: list[Result]) -> None:
    for own, done in requests:
        if not done.cancelled():
            done.set_result(results[: len(own)])
        del results[: len(own)]


def _fail(requests: list[_Request[Result]], error: Exception) -> None:
    for _, done in requests:
        if not done.cancelled():
            done.set_exception(error)
