"""The subscriber for one thread."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Self

from learnstream.client.outputs import Outputs, OutputTopic, Tombstone
from learnstream.client.publisher import EventOrFields, as_event, settings_from_environment
from learnstream.client.replies import POLL_SECONDS, Replies, Wait
from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.errors import OperationError
from learnstream.schemas.outputs import Output, Prediction


class Subscriber:
    """Receives outputs without repeats, for one thread at a time. It listens once it exists.

    It gives the current decision on each skill, and then every new output; with `history`, all
    that the topics still hold. `course` and `student_id` narrow that down. Repeats are known for
    the `remember` keys that were active most recently, which bounds its memory.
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
        # A signal handler may close it in the middle of a call.
        self._in_use = threading.RLock()
        with ExitStack() as opening:
            outputs = Outputs(settings, topics, history, course, student_id, remember)
            self._outputs = opening.enter_context(closing(outputs))
            self._replies = opening.enter_context(closing(Replies(settings)))
            self._connections = opening.pop_all()

    def __iter__(self) -> Iterator[Output | Tombstone]:
        return self.read()

    def read(self, timeout: float | None = None) -> Iterator[Output | Tombstone]:
        """Outputs as they come, until there was none for `timeout` seconds. Can be called again."""
        return self._one_at_a_time(self._outputs.read(timeout))

    def backlog(self) -> Iterator[Output | Tombstone]:
        """The outputs that were published before this call and have not been read yet."""
        return self._one_at_a_time(self._outputs.backlog())

    def wait_for(self, event: EventOrFields, timeout: float = 30) -> Prediction:
        """The prediction for an event that was published after this subscriber was made.

        `InputError` if the event was refused; `OperationError` after `timeout` seconds.
        """
        wait, replies = Wait(as_event(event), time.monotonic(), timeout), self._replies
        with self._alone():
            prediction = replies.take(wait)
            while prediction is None:
                replies.keep(replies.fetch(min(POLL_SECONDS, wait.left)))
                if (prediction := replies.take(wait)) is None:
                    wait.check()
            return prediction

    def close(self) -> None:
        with self._alone():
            self._connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _one_at_a_time(self, outputs: Iterator[Output | Tombstone]) -> Iterator[Output | Tombstone]:
        while True:
            with self._alone():
                output = next(outputs, None)
            if output is None:
                return
            yield output

    @contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._in_use.acquire(blocking=False):
            raise OperationError(
                "another thread is using this Subscriber; give each thread its own, "
                "or share one AsyncSubscriber among asyncio tasks"
            )
        try:
            yield
        finally:
            self._in_use.release()
