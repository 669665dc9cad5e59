"""One record from Kafka or HTTP: native events, xAPI statements or Caliper events."""

from collections import Counter, OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from learnstream.formats.documents import parse_document
from learnstream.formats.ids import PENDING, derived_ids, digest, fingerprint, microseconds
from learnstream.formats.order import goes_backwards
from learnstream.formats.rules import Rules, load_rules
from learnstream.formats.statements.fields import Fields
from learnstream.formats.statements.records import NATIVE, Member, Members, unwrap
from learnstream.formats.summary import SetAside, Summary
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Event, Void, dump_event, make_event, parse_event
from learnstream.schemas.list_order import list_order

__all__ = ["MAX_RECORD_BYTES", "Rules", "VoidError", "load_rules", "parse_json", "parse_record"]

MAX_RECORD_BYTES = 1024 * 1024
MAX_EVENTS_PER_RECORD = 10_000

_NO_RULES = Rules()
_OWNERS_REMEMBERED = 200_000


class VoidError(InputError):
    """An xAPI void whose target is not in its record, so that its student is still to be found.

    Its actor may be that student, or as well their teacher.
    """

    def __init__(self, void: Void) -> None:
        super().__init__(
            "the voided statement was not found, so the void will take it back only if it is its "
            "own actor's; for another student's, send a native void that names them"
        )
        self.void = void
        """The void, for its actor."""

    def void_for(self, student_id: str | None) -> Void:
        """The void for the target's student, or for its actor if they are not known."""
        return self.void.model_copy(update={"student_id": student_id or self.void.student_id})


class RecentOwners:
    """The students of the latest event ids, for a reader that has no histories to look in."""

    def __init__(self) -> None:
        self._owners: OrderedDict[int, str] = OrderedDict()

    def add(self, event: Event) -> None:
        self._owners[hash((event.course, event.event_id))] = event.student_id
        if len(self._owners) > _OWNERS_REMEMBERED:
            self._owners.popitem(last=False)

    def of_target(self, void: Void) -> str | None:
        return self._owners.get(hash((void.course, void.target)))


class Received(NamedTuple):
    """A member of a record, and its event or the reason why it has none."""

    member: Member
    result: Event | InputError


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
    return [rules.with_course(event)]


def parse_json(
    document: Any, rules: Rules = _NO_RULES, origin: str = ""
) -> list[Event | InputError]:
    """The same for JSON that is already parsed."""
    if (size := sum(1 for _ in unwrap(document))) > MAX_EVENTS_PER_RECORD:
        return [InputError(f"the record has {size} events; the limit is {MAX_EVENTS_PER_RECORD}")]
    received = receive(document, rules, origin)
    return [received[place].result for place in applying_order(received)]


def receive(document: Any, rules: Rules, origin: str) -> list[Received]:
    """The members in the order given. A Caliper entity is no event, and is left out."""
    members = Members(lambda: [document], rules, Summary(), from_files=False)
    ranks: Counter[int] = Counter()
    received = []
    for member in members.read(document):
        if isinstance(member.fields, SetAside):
            received.append(Received(member, SetAside(f"not used: {member.fields}")))
        elif isinstance(member.fields, InputError):
            received.append(Received(member, member.fields))
        elif member.fields is not None:
            try:
                if member.format == NATIVE or "event_id" in member.fields:
                    event = make_event(member.fields)
                else:
                    event = _with_derived_id(member.fields, rules, origin, ranks)
                event = rules.with_course(event)
                dump_event(event)
                if (
                    member.format != NATIVE
                    and event.type == "void"
                    and not members.has(event.target)
                ):
                    raise VoidError(event)
                received.append(Received(member, event))
            except InputError as error:
                received.append(Received(member, error))
    return received


def applying_order(received: Sequence[Received]) -> list[int]:
    """Places in `list_order`. Statements with equal times go as they would in a file."""
    events = [None if isinstance(result, InputError) else result for _, result in received]
    numbers: dict[str, int] = {}
    statements = [
        (numbers.setdefault(one.student_id, len(numbers)), microseconds(one.timestamp), sent.stored)
        for one, (sent, _) in zip(events, received, strict=True)
        if sent.format != NATIVE and one and one.timestamp
    ]
    if len(statements) < 2:
        return list_order(events)
    step = -1 if goes_backwards(*map(np.array, zip(*statements, strict=True))) else 1
    stored = np.nan_to_num([member.stored for member, _ in received]).tolist()
    return list_order(events, [(at, step * place) for place, at in enumerate(stored)])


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
    stem = fingerprint(as_struct(event))
    if event.timestamp is None:
        if not origin:
            raise InputError(
                "id: without it or a timestamp, a repeat cannot be told from a new one"
            )
        stem = digest(f"{stem} {origin}".encode())
    ranks[stem] += 1
    (event_id,) = derived_ids(stem.to_bytes(8), [ranks[stem]])
    return event.model_copy(update={"event_id": event_id})
