"""Requests that arrive during one read or write share the next, and so one wait and one thread."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Generic, TypeVar

from learnstream.schemas.workload import BATCH_WORK, in_batches

Item = TypeVar("Item")
Result = TypeVar("Result")
_Request = tuple[Sequence[Item], asyncio.Future[list[Result]]]


class Batcher(Generic[Item, Result]):
    """A queue before `call`, which gives a result for each item and runs in `thread`.

    An `outage` fails all that wait, who would otherwise sit through one timeout after another.
    After any other error each request is tried alone, so none fails the others.
    """

    def __init__(
        self,
        call: Callable[[list[Item]], list[Result]],
        thread: Executor | None,
        outage: tuple[type[Exception], ...] = (),
        work: Callable[[Item], int] = lambda _: 1,
        most_work: int = BATCH_WORK,
    ) -> None:
        self._call, self._thread, self._outage = call, thread, outage
        self._work, self._most_work = work, most_work
        self._loop = asyncio.get_running_loop()
        self._waiting: list[_Request[Item, Result]] = []
        self._serving: asyncio.Task[None] | None = None

    def submit(self, items: Sequence[Item]) -> asyncio.Future[list[Result]]:
        """The results of a call that starts after now. It is made even if the caller gives up."""
        done: asyncio.Future[list[Result]] = self._loop.create_future()
        self._waiting.append((items, done))
        self._serving = self._serving or self._loop.create_task(self._serve_all())
        return done

    async def _serve_all(self) -> None:
        waiting, alone = self._waiting, 0
        while waiting:
            batch = next(in_batches(waiting, self._work_of, 0 if alone else self._most_work))
            items = [item for own, _ in batch for item in own]
            try:
                results = await self._loop.run_in_executor(self._thread, self._call, items)
            except self._outage as error:
                _fail(batch := waiting[:], error)
            except Exception as error:
                if len(batch) > 1:
                    alone = len(batch)
                    continue
                _fail(batch, error)
            else:
                _answer(batch, results)
            del waiting[: len(batch)]
            alone = max(alone - len(batch), 0)
        self._serving = None

    def _work_of(self, request: _Request[Item, Result]) -> int:
        return sum(map(self._work, request[0]))


def _answer(requests: list[_Request[Item, Result]], results: list[Result]) -> None:
    for own, done in requests:
        if not done.cancelled():
            done.set_result(results[: len(own)])
        del results[: len(own)]


def _fail(requests: list[_Request[Item, Result]], error: Exception) -> None:
    for _, done in requests:
        if not done.cancelled():
            done.set_exception(error)
