"""The output topics as a sequence without repeats."""

import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Literal

from pydantic import BaseModel

from learnstream.broker import Reader, Record
from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.errors import InputError
from learnstream.schemas.outputs import OUTPUT_ADAPTER, Output
from learnstream.schemas.topics import student_key

OutputTopic = Literal["predictions", "decisions"]

_DELETED = (0, 0)  # Lower than any output's (generation, seq).


class Tombstone(BaseModel):
    """Word that the decision under this `decision_key` is gone, as after an erasure."""

    type: Literal["tombstone"] = "tombstone"
    key: bytes


class Outputs:
    """The half of a subscriber that `read` and `backlog` use. `Subscriber` has the arguments."""

    def __init__(
        self,
        settings: KafkaSettings,
        topics: Sequence[OutputTopic],
        history: bool,
        course: str | None,
        student_id: str | None,
        remember: int,
    ) -> None:
        if not topics or not set(topics) <= {"predictions", "decisions"}:
            raise InputError("topics must be a list that holds 'predictions', 'decisions' or both")
        self._decisions_topic = settings.topics.decisions
        self._course, self._student_id, self._remember = course, student_id, remember
        self._key_prefix = student_key(course, student_id) if course and student_id else b""
        self._versions: OrderedDict[bytes, tuple[int, int]] = OrderedDict()
        self._unread_decisions: OrderedDict[bytes | None, Output | Tombstone] = OrderedDict()
        self._earlier: Reader | None = None
        with ExitStack() as opening:
            names = [getattr(settings.topics, name) for name in topics]
            self._stream = opening.enter_context(
                closing(Reader(settings, names, from_start=history))
            )
            if "decisions" in topics and not history:
                self._earlier = Reader(settings, [self._decisions_topic], from_start=True)
            opening.pop_all()

    def read(self, timeout: float | None) -> Iterator[Output | Tombstone]:
        yield from self._current_decisions()
        quiet_since = time.monotonic()
        while record := self._stream.next(timeout and quiet_since + timeout - time.monotonic()):
            if output := self._unless_repeated(record):
                yield output
                quiet_since = time.monotonic()

    def backlog(self) -> Iterator[Output | Tombstone]:
        yield from self._current_decisions()
        yield from filter(None, map(self._unless_repeated, self._stream.backlog()))

    def close(self) -> None:
        for reader in filter(None, (self._stream, self._earlier)):
            reader.close()

    def _current_decisions(self) -> Iterator[Output | Tombstone]:
        """The last word on each key when this subscriber began; compaction may not have run yet."""
        topic, unread = self._decisions_topic, self._unread_decisions
        if self._earlier:
            ends = {part: end for part, end in self._stream.opened_at.items() if part[0] == topic}
            for record in self._earlier.backlog(ends):
                is_earlier = record.offset < ends.get((topic, record.partition), 0)
                if is_earlier and (output := self._unless_repeated(record)):
                    unread[record.key] = output
                    unread.move_to_end(record.key)
                    if len(unread) > self._remember:
                        yield unread.popitem(last=False)[1]
            self._earlier.close()
            self._earlier = None
        while unread:
            yield unread.popitem(last=False)[1]

    def _unless_repeated(self, record: Record) -> Output | Tombstone | None:
        key = record.key or b""
        if not key.startswith(self._key_prefix):
            return None
        output = _parse(record)
        seen = self._versions.get(key)
        if isinstance(output, Tombstone):
            version = _DELETED
            is_new = seen != _DELETED
        else:
            version = (output.generation, output.seq)
            is_new = self._follows(output) and (seen is None or version > seen)
        if not is_new:
            return None
        self._versions[key] = version
        self._versions.move_to_end(key)
        if len(self._versions) > self._remember:
            self._versions.popitem(last=False)
        return output

    def _follows(self, output: Output) -> bool:
        in_course = self._course in (None, output.course)
        return in_course and self._student_id in (None, output.student_id)


def _parse(record: Record) -> Output | Tombstone:
    if record.value is None:
        return Tombstone(key=record.key or b"")
    return record.parsed(OUTPUT_ADAPTER)
