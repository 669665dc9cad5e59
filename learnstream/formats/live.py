"""One record from Kafka or HTTP: native events, xAPI statements or Caliper events."""

from collections import Counter
from typing import Any

from learnstream.formats.documents import parse_document
from learnstream.formats.ids import PENDING, derived_id, digest, fingerprint
from learnstream.formats.rules import Rules, load_rules
from learnstream.formats.statements.caliper import Entities
from learnstream.formats.statements.fields import Fields
from learnstream.formats.statements.records import NATIVE, read_members, unwrap
from learnstream.formats.statements.xapi import VoidError
from learnstream.formats.summary import SetAside
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import DEFAULT_COURSE, Event, dump_event, make_event, parse_event

__all__ = ["MAX_RECORD_BYTES", "Rules", "VoidError", "load_rules", "parse_json", "parse_record"]

MAX_RECORD_BYTES = 1024 * 1024
MAX_EVENTS_PER_RECORD = 10_000

_NO_RULES = Rules()


def parse_record(
    record: bytes, rules: Rules = _NO_RULES, origin: str = ""
) -> list[Event | InputError]:
    """Each member of a record as an event, or as the reason why it cannot be used. Never raises.

    `origin` names this delivery for good, such as its topic, partition and offset. It gives an id
    to a statement that has neither id nor timestamp.

    >>> [event] = parse_record(b'{"type":"action","event_id":"e","student_id":"s","action":"read"}')
    >>> event.action
    'read'
    """
    try:
        event = parse_event(record)
    except InputError:
        return _parse_other(record, rules, origin)
    if rules.item_skills or rules.course != DEFAULT_COURSE:
        event = rules.with_skills(rules.with_course(event))
    return [event]


def parse_json(
    document: Any, rules: Rules = _NO_RULES, origin: str = ""
) -> list[Event | InputError]:
    """The same for JSON that is already parsed. A Caliper entity is no event and gives nothing."""
    if (size := sum(1 for _ in unwrap(document))) > MAX_EVENTS_PER_RECORD:
        return [InputError(f"the record has {size} events; the limit is {MAX_EVENTS_PER_RECORD}")]
    results: list[Event | InputError] = []
    ranks: Counter[int] = Counter()
    for kind, fields in read_members(document, rules.pass_mark, Entities()):
        if isinstance(fields, SetAside):
            results.append(InputError(f"{fields} are not used"))
        elif isinstance(fields, InputError):
            results.append(fields)
        elif fields is not None:
            try:
                if kind == NATIVE or "event_id" in fields:
                    event = rules.with_course(make_event(fields))
                else:
                    event = _with_derived_id(fields, rules, origin, ranks)
                event = rules.with_skills(event)
                dump_event(event)
                results.append(event)
            except InputError as error:
                results.append(error)
    return results


def _parse_other(record: bytes, rules: Rules, origin: str) -> list[Event | InputError]:
    if len(record) > MAX_RECORD_BYTES:
        return [InputError(f"the record has {len(record)} bytes; the limit is {MAX_RECORD_BYTES}")]
    if not record.strip():
        return [InputError("the record is empty")]
    try:
        document = parse_document(record.removeprefix(b"\xef\xbb\xbf"))
    except InputError as error:
        return [error]
    if document == []:
        return [InputError("the record is an empty list")]
    results = parse_json(document, rules, origin)
    for number, result in enumerate(results, 1):
        if isinstance(result, InputError) and len(results) > 1:
            result.args = (f"event {number}: {result}",)
    return results


def _with_derived_id(fields: Fields, rules: Rules, origin: str, ranks: Counter[int]) -> Event:
    event = rules.with_course(make_event(fields | {"event_id": PENDING}))
    stem = fingerprint(event)
    if event.timestamp is None:
        if not origin:
            raise InputError(
                "id: without it or a timestamp, a repeat cannot be told from a new one"
            )
        stem = digest(f"{stem} {origin}".encode())
    ranks[stem] += 1
    return event.model_copy(update={"event_id": derived_id(stem, ranks[stem])})
