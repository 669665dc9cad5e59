"""The subscriber for asyncio."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Generic, Self, TypeVar

from learnstream.client.outputs import Outputs, OutputTopic, Tombstone
from learnstream.client.publisher import EventOrFields, as_event, settings_from_environment
from learnstream.client.replies import POLL_SECONDS, Replies, Wait
from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.errors import OperationError
from learnstream.schemas.outputs import Output, Prediction

_Half = TypeVar("_Half", Outputs, Replies)
_Result = TypeVar("_Result")

_READ_AT_ONCE = 500


class AsyncSubscriber:
    """`Subscriber` for asyncio, with the same arguments. It listens from `async with` on.

    Any number of tasks may use it at once, and cancelling one loses nothing.
    """

    def __init__(
        self,
        settings: KafkaSettings | None = None,
        *,
        topics: Sequence[OutputTopic] = ("predictions", "decisions"),
        history: bool = False,
        course: str | None = None,
        student_id: str | None = None,
        remember: int = 100_000,
    ) -> None:
        settings = settings or settings_from_environment()
        self._outputs = _InThread(
            partial(Outputs, settings, topics, history, course, student_id, remember)
        )
        self._replies = _InThread(partial(Replies, settings))
        self._unread: deque[Output | Tombstone] = deque()
        self._fetching: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        try:
            await self._outputs.open()
            await self._replies.open()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __aiter__(self) -> AsyncIterator[Output | Tombstone]:
        return self.read()

    async def read(self, timeout: float | None = None) -> AsyncIterator[Output | Tombstone]:
        """Outputs as they come, until there was none for `timeout` seconds. Can be called again."""
        patience, quiet_since = math.inf if timeout is None else timeout, time.monotonic()
        while True:
            while self._unread:
                yield self._unread.popleft()
                quiet_since = time.monotonic()
            left = quiet_since + patience - time.monotonic()
            await self._outputs.run(self._read_some, max(0, min(POLL_SECONDS, left)))
            if left <= 0 and not self._unread:
                return

    async def backlog(self) -> AsyncIterator[Output | Tombstone]:
        """The outputs that were published before this call and have not been read yet."""
        outputs, has_more = self._outputs.half.backlog(), True
        while has_more:
            has_more = await self._outputs.run(self._move_some, outputs)
            while self._unread:
                yield self._unread.popleft()

    async def wait_for(self, event: EventOrFields, timeout: float = 30) -> Prediction:
        """The prediction for an event that was published since `async with` began.

        `InputError` if the event was refused; `OperationError` after `timeout` seconds.
        """
        wait = Wait(as_event(event), time.monotonic(), timeout)
        prediction = self._replies.half.take(wait)
        while prediction is None:
            # One fetch serves every task that waits.
            if self._fetching is None or self._fetching.done():
                self._fetching = asyncio.create_task(self._fetch_replies())
            await asyncio.shield(self._fetching)
            if (prediction := self._replies.half.take(wait)) is None:
                wait.check()
        return prediction

    async def close(self) -> None:
        if self._fetching:
            await asyncio.gather(self._fetching, return_exceptions=True)
        await asyncio.gather(self._outputs.close(), self._replies.close())

    async def _fetch_replies(self) -> None:
        replies = self._replies.half
        replies.keep(await self._replies.run(replies.fetch))

    def _read_some(self, seconds: float) -> None:
        # Whatever has come with the first output, but no wait for more.
        if first := next(self._outputs.half.read(seconds), None):
            self._unread.append(first)
            self._move_some(self._outputs.half.read(0))

    def _move_some(self, outputs: Iterator[Output | Tombstone]) -> bool:
        """The thread stores them itself, so that a task that is cancelled meanwhile drops none."""
        for _ in range(_READ_AT_ONCE):
            if (output := next(outputs, None)) is None:
                return False
            self._unread.append(output)
        return True


class _InThread(Generic[_Half]):
    """Half of a subscriber, and the one thread that makes its blocking calls."""

    def __init__(self, connect: Callable[[], _Half]) -> None:
        self._connect: Callable[[], _Half] = connect
        self._half: _Half | None = None
        self._thread = ThreadPoolExecutor(1)

    @property
    def half(self) -> _Half:
        if self._half is None:
            raise OperationError(
                "use an AsyncSubscriber inside `async with`, where it is connected"
            )
        return self._half

    async def open(self) -> None:
        await self.run(self._open)

    async def run(self, call: Callable[..., _Result], *arguments: object) -> _Result:
        return await asyncio.wrap_future(self._thread.submit(call, *arguments))

    async def close(self) -> None:
        await asyncio.shield(self.run(self._close))

    def _open(self) -> None:
        self._half = self._connect()

    def _close(self) -> None:
        half, self._half = self._half, None
        if half:
            half.close()
