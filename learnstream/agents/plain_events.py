"""Intake's short cut: a small, valid native event becomes its canonical JSON without pydantic.

It never refuses anything. Whatever is in doubt is left to `parse_record`, which names the cause.
"""

import re
from datetime import UTC
from typing import Any

import msgspec

from learnstream.runtime.cluster.journaled_events import read_event
from learnstream.schemas import limits
from learnstream.schemas.events import DEFAULT_COURSE, Event

# A record of this size cannot hold too long a text or too many values.
_LARGEST_BYTES = min(limits.MAX_TEXT_LENGTH, 5 * limits.MAX_VALUES_PER_EVENT)
# msgspec rounds what is below a microsecond, where pydantic cuts it off.
_FINE_SECONDS = re.compile(rb"\.\d{7}\d*[Zz+-]")
_encode = msgspec.json.Encoder(order="deterministic").encode


def read_plain(record: bytes) -> tuple[Event, bytes] | None:
    """What `parse_event` and `canonical_json` would give, at a quarter of the cost."""
    # Two quotes may be an empty id, and an escape may hide anything from these searches.
    if len(record) > _LARGEST_BYTES or b'""' in record or b"\\" in record:
        return None
    try:
        event: Any = read_event(record)  # Unlike pydantic's events, a twin can be changed.
    except (ValueError, RecursionError):
        return None
    if not _within_limits(event):
        return None
    if moment := event.timestamp:
        if not limits.EARLIEST_YEAR < moment.year < limits.LATEST_YEAR:
            return None
        if _FINE_SECONDS.search(record):
            return None
        if moment.tzinfo is not UTC:
            event.timestamp = moment.astimezone(UTC)
    if event.course == DEFAULT_COURSE:
        # The encoder leaves out only the very object that is the default.
        event.course = DEFAULT_COURSE
    return event, _encode(event)


def _within_limits(event: Event) -> bool:
    if event.type == "resume":
        return False  # Too rare to be worth a second set of rules.
    for value in event.values.values():
        if type(value) is float and abs(value) > limits.MAX_MAGNITUDE:
            return False
    if event.type == "response":
        each_once = len(set(event.skills)) == len(event.skills) <= limits.MAX_SKILLS_PER_ANSWER
        return each_once and 1 <= event.attempt <= limits.MAX_ATTEMPT
    return True
