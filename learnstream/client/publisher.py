"""The publisher, and the readings of events and settings that the subscribers share with it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from pydantic import ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from learnstream.broker import Writer
from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.errors import InputError, describe
from learnstream.schemas.events import Event, dump_event, dump_with_course, make_event
from learnstream.schemas.list_order import in_list_order
from learnstream.schemas.topics import student_key

EventOrFields = Event | Mapping[str, Any]


class _Environment(BaseSettings, KafkaSettings):
    model_config = SettingsConfigDict(env_prefix="LEARNSTREAM_", env_ignore_empty=True)


class Publisher:
    """Sends events to one topic, keyed by student, so that each student's stay in order."""

    def __init__(self, settings: KafkaSettings | None = None) -> None:
        settings = settings or settings_from_environment()
        self._writer = Writer(settings, settings.topics.gameplay)

    def publish(self, events: EventOrFields | Iterable[EventOrFields]) -> int:
        """Send one event or many, and return their number once Kafka has stored them all.

        A bad event is an `InputError` and a failed delivery an `OperationError`. Either way some
        of the events may have been stored; it is safe to publish them all again.
        """
        many: Iterable[Event]
        many = map(as_event, [events] if isinstance(events, Event | Mapping) else events)
        if isinstance(events, Sequence):
            many = in_list_order(list(many))
        return self._writer.write(
            (student_key(event.course, event.student_id), _as_sent(event)) for event in many
        )

    def close(self) -> None:
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def as_event(event: EventOrFields) -> Event:
    """The event itself, or the one with these fields."""
    return event if isinstance(event, Event) else make_event(dict(event))


def settings_from_environment() -> KafkaSettings:
    """Where the LEARNSTREAM_ variables say that Kafka is."""
    try:
        return _Environment()
    except ValidationError as error:
        raise InputError(f"bad LEARNSTREAM_ variable: {describe(error)}") from None


def _as_sent(event: Event) -> bytes:
    return dump_with_course(event) if "course" in event.model_fields_set else dump_event(event)
