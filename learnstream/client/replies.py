"""Finding the prediction or the refusal that answers one published event."""

import time
from collections import deque
from typing import NamedTuple

from pydantic import TypeAdapter

from learnstream.broker import Reader, Record
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.dead_letters import DeadLetter
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import Event, parse_event
from learnstream.schemas.identity import content_digest
from learnstream.schemas.outputs import OUTPUT_ADAPTER, Prediction
from learnstream.schemas.topics import student_key

POLL_SECONDS = 0.2

_DEAD_LETTER = TypeAdapter(DeadLetter)
_KEPT = 10_000
_FETCHED_AT_ONCE = 1000
_REFUSAL_SECONDS = 1.0


class Wait(NamedTuple):
    """A call of `wait_for`: its event, when it began by `time.monotonic`, and its timeout."""

    event: Event
    began: float
    timeout: float

    @property
    def left(self) -> float:
        return self.began + self.timeout - time.monotonic()

    def check(self) -> None:
        """`OperationError` if the time is up."""
        if self.left <= 0:
            raise OperationError(
                f"no prediction for event {self.event.event_id!r} in {self.timeout:g} s: the "
                "workers are stopped or behind, or this student has sent this event before, "
                "and a repeat has no output"
            )


class Replies:
    """The half of a subscriber that `wait_for` uses. It takes nothing away from `read`."""

    def __init__(self, settings: KafkaSettings) -> None:
        topics = settings.topics
        self._letters_topic = topics.dead_letters
        self._reader = Reader(settings, [topics.predictions, topics.dead_letters], from_start=False)
        self._by_student: dict[bytes | None, list[Record]] = {}
        self._oldest_first: deque[tuple[bytes | None, Record]] = deque()

    def fetch(self, seconds: float = POLL_SECONDS) -> list[Record]:
        """New records, for `keep`. Only this blocks, so it may run in a thread of its own."""
        records: list[Record] = []
        while len(records) < _FETCHED_AT_ONCE and (
            record := self._reader.next(0 if records else seconds)
        ):
            records.append(record)
        return records

    def keep(self, records: list[Record]) -> None:
        for record in records:
            key = record.key
            if record.topic == self._letters_topic:
                try:
                    key = record.parsed(_DEAD_LETTER).key
                except OperationError:
                    continue  # Not a worker's letter, so it answers nobody.
            elif not record.value:
                continue
            self._by_student.setdefault(key, []).append(record)
            self._oldest_first.append((key, record))
            if len(self._oldest_first) > _KEPT:
                self._drop(*self._oldest_first.popleft())

    def take(self, wait: Wait) -> Prediction | None:
        """The event's prediction, if it has come; `InputError` if its refusal has."""
        event = wait.event
        key = student_key(event.course, event.student_id)
        # Other skills mean that one was renamed, or that another event had this id first.
        no_refusal_came = time.monotonic() > wait.began + _REFUSAL_SECONDS
        for record in self._by_student.get(key, ()):
            if record.topic == self._letters_topic:
                if _holds(letter := record.parsed(_DEAD_LETTER), event):
                    self._drop(key, record)
                    raise InputError(f"event {event.event_id!r} was refused: {letter.cause}")
            elif (output := record.parsed(OUTPUT_ADAPTER)).type == "prediction" and is_about(
                output, as_struct(event), any_skills=no_refusal_came
            ):
                self._drop(key, record)
                return output
        return None

    def close(self) -> None:
        self._reader.close()

    def _drop(self, key: bytes | None, record: Record) -> None:
        if record in (own := self._by_student.get(key, [])):
            own.remove(record)
            if not own:
                del self._by_student[key]


def is_about(prediction: Prediction, event: EventStruct, *, any_skills: bool = False) -> bool:
    """Whether a prediction is this event's, and not that of another event with the same id."""
    predicted = prediction.response and (prediction.response.item, prediction.response.correct)
    answered = (event.item, event.correct) if event.type == "response" else None
    skills = event.skills if event.type == "response" or event.type == "resume" else ()
    return (
        prediction.event_id == event.event_id
        and predicted == answered
        # A table of items may have added some.
        and (any_skills or set(skills).issubset(prediction.skills or ()))
    )


def _holds(letter: DeadLetter, event: Event) -> bool:
    """Whether a letter is this event's. Workers respell an event, and may give it skills."""
    try:
        refused = parse_event(letter.value or b"")
    except InputError:
        return False
    if event.type == "response" and not event.skills:
        refused = refused.model_copy(update={"skills": ()})
    return content_digest(as_struct(refused)) == content_digest(as_struct(event))
