"""Events as the journal holds them.

Intake has validated them, so these twins of `schemas.events` check only types, at a sixth of the
cost. The engine reads events by attribute and takes either kind.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, ClassVar

import msgspec

from learnstream.schemas.events import DEFAULT_COURSE, Event


class _Event(
    msgspec.Struct,
    kw_only=True,
    gc=False,
    omit_defaults=True,
    forbid_unknown_fields=True,
    tag=lambda name: name.lower(),
):
    event_id: str
    student_id: str
    course: str = DEFAULT_COURSE
    group: str | None = None
    timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class Response(_Event, kw_only=True):
    type: ClassVar[str] = "response"
    item: str | None = None
    skills: tuple[str, ...] = ()
    correct: bool
    attempt: int = 1
    location: str | None = None
    values: dict[str, float | str] = {}


class Action(_Event, kw_only=True):
    type: ClassVar[str] = "action"
    action: str
    target: str | None = None
    location: str | None = None
    values: dict[str, float | str] = {}


class Profile(_Event, kw_only=True):
    type: ClassVar[str] = "profile"
    values: dict[str, float | str]


class Resume(_Event, kw_only=True):
    type: ClassVar[str] = "resume"
    skills: tuple[str, ...]


_DECODER: Any = msgspec.json.Decoder(Response | Action | Profile | Resume)
read_event: Callable[[bytes], Event] = _DECODER.decode
