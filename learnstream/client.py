"""A publisher for games and a subscriber for tutors, on kafka-python.

    with Subscriber() as subscriber, Publisher() as publisher:
        answer = Response(event_id="e1", student_id="s1", skills=("slope",), correct=True)
        publisher.publish(answer)
        print(subscriber.wait_for(answer).skills["slope"].stop)

Without settings, both read LEARNSTREAM_KAFKA, LEARNSTREAM_PREFIX and so on, as the commands do.
"""

import os
import time
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import chain
from typing import Any, Literal, Self

from pydantic import BaseModel, TypeAdapter, ValidationError

from learnstream.broker import Reader, Record, Writer
from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.dead_letters import DeadLetter
from learnstream.schemas.errors import InputError, OperationError, describe
from learnstream.schemas.events import Event, dump_event, dump_with_course, make_event, parse_event
from learnstream.schemas.identity import content_digest
from learnstream.schemas.outputs import OUTPUT_ADAPTER, Output, Prediction
from learnstream.schemas.topics import student_key

OutputTopic = Literal["predictions", "decisions"]
EventOrFields = Event | Mapping[str, Any]

_DEAD_LETTER = TypeAdapter(DeadLetter)
_REPLIES_KEPT = 10_000
_DELETED = (0, 0)  # Lower than any output's (generation, seq).


class Tombstone(BaseModel):
    """The decision under this `decision_key` is gone, as after an erasure: delete your copy."""

    type: Literal["tombstone"] = "tombstone"
    key: bytes


class _Connected:
    """Closes its connections at the end of a `with` block."""

    _connections: ExitStack

    def close(self) -> None:
        self._connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Publisher(_Connected):
    """Sends events to one topic, keyed by student, so that each student's stay in order."""

    def __init__(self, settings: KafkaSettings | None = None) -> None:
        settings = settings or _settings_from_environment()
        self._connections = ExitStack()
        self._writer = Writer(settings, settings.topics.gameplay)
        self._connections.callback(self._writer.close)

    def publish(self, events: EventOrFields | Iterable[EventOrFields]) -> int:
        """Send one event or many, and return their number once Kafka has stored them all.

        A bad event is an `InputError` and a failed delivery an `OperationError`. Either way some
        of the events may have been stored; it is safe to publish them all again.
        """
        many = [events] if isinstance(events, Event | Mapping) else events
        return self._writer.write(
            (student_key(event.course, event.student_id), _as_sent(event))
            for event in map(_as_event, many)
        )


class Subscriber(_Connected):
    """Receives outputs without repeats. It is listening as soon as it exists. For one thread.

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
        if not topics or not set(topics) <= {"predictions", "decisions"}:
            raise InputError("topics must be a list that holds 'predictions', 'decisions' or both")
        self._settings = settings = settings or _settings_from_environment()
        self._course, self._student_id, self._remember = course, student_id, remember
        self._key_prefix = student_key(course, student_id) if course and student_id else b""
        self._versions: OrderedDict[bytes, tuple[int, int]] = OrderedDict()
        self._replies: deque[Record] = deque(maxlen=_REPLIES_KEPT)
        self._unread_decisions: OrderedDict[bytes | None, Output | Tombstone] = OrderedDict()
        self._earlier: Reader | None = None
        with ExitStack() as opening:

            def reader(names: Sequence[str], from_start: bool) -> Reader:
                full_names = [getattr(settings.topics, name) for name in names]
                opened = Reader(settings, full_names, from_start=from_start)
                return opening.enter_context(closing(opened))

            self._stream = reader(topics, from_start=history)
            # A reader of its own, so that `wait_for` takes nothing away from `read`.
            self._reply_stream = reader(["predictions", "dead_letters"], from_start=False)
            if "decisions" in topics and not history:
                self._earlier = reader(["decisions"], from_start=True)
            self._connections = opening.pop_all()

    def __iter__(self) -> Iterator[Output | Tombstone]:
        return self.read()

    def read(self, timeout: float | None = None) -> Iterator[Output | Tombstone]:
        """Outputs as they come, until there was none for `timeout` seconds. Can be called again."""
        yield from self._current_decisions()
        quiet_since = time.monotonic()
        while record := self._stream.next(timeout and quiet_since + timeout - time.monotonic()):
            if output := self._unless_repeated(record):
                yield output
                quiet_since = time.monotonic()

    def backlog(self) -> Iterator[Output | Tombstone]:
        """The outputs that were published before this call and have not been read yet."""
        yield from self._current_decisions()
        yield from filter(None, map(self._unless_repeated, self._stream.backlog()))

    def wait_for(self, event: EventOrFields, timeout: float = 30) -> Prediction:
        """The prediction for an event that was published after this subscriber was made.

        `InputError` if the event was refused; `OperationError` after `timeout` seconds.
        """
        event = _as_event(event)
        key = student_key(event.course, event.student_id)
        deadline = time.monotonic() + timeout
        for record in chain(list(self._replies), self._new_replies(deadline)):
            if reply := self._reply_to(event, key, record):
                self._replies.remove(record)
                if isinstance(reply, DeadLetter):
                    raise InputError(f"event {event.event_id!r} was refused: {reply.cause}")
                return reply
        raise OperationError(
            f"no prediction for event {event.event_id!r} in {timeout:g} s: the workers are stopped "
            "or behind, or this student has sent this event before, and a repeat has no output"
        )

    def _new_replies(self, deadline: float) -> Iterator[Record]:
        while record := self._reply_stream.next(deadline - time.monotonic()):
            self._replies.append(record)
            yield record
            if time.monotonic() > deadline:
                return

    def _reply_to(self, event: Event, key: bytes, record: Record) -> Prediction | DeadLetter | None:
        if record.topic == self._settings.topics.dead_letters and record.value:
            letter = record.parsed(_DEAD_LETTER)
            return letter if letter.key == key and _holds(letter, event) else None
        output = _parse(record) if record.key == key else None
        return output if isinstance(output, Prediction) and is_about(output, event) else None

    def _current_decisions(self) -> Iterator[Output | Tombstone]:
        """The last word on each key when this subscriber began; compaction may not have run yet."""
        topic, unread = self._settings.topics.decisions, self._unread_decisions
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


def is_about(prediction: Prediction, event: Event) -> bool:
    """The id alone is not enough: another event that reuses it must hear that it was refused."""
    predicted = prediction.response and (prediction.response.item, prediction.response.correct)
    answered = (event.item, event.correct) if event.type == "response" else None
    skills = event.skills if event.type == "response" or event.type == "resume" else ()
    return (
        prediction.event_id == event.event_id
        and predicted == answered
        and set(skills).issubset(prediction.skills or ())  # A table of items may have added some.
    )


def _holds(letter: DeadLetter, event: Event) -> bool:
    """The workers respell an event, and their table of items may give it skills."""
    try:
        refused = parse_event(letter.value or b"")
    except InputError:
        return False
    if event.type == "response" and not event.skills:
        refused = refused.model_copy(update={"skills": ()})
    return content_digest(refused) == content_digest(event)


def _as_sent(event: Event) -> bytes:
    return dump_with_course(event) if "course" in event.model_fields_set else dump_event(event)


def _as_event(event: EventOrFields) -> Event:
    return event if isinstance(event, Event) else make_event(dict(event))


def _settings_from_environment() -> KafkaSettings:
    given = {name: os.getenv(f"LEARNSTREAM_{name.upper()}") for name in KafkaSettings.model_fields}
    try:
        return KafkaSettings.model_validate({name: text for name, text in given.items() if text})
    except ValidationError as error:
        raise InputError(f"bad LEARNSTREAM_ variable: {describe(error)}") from None
