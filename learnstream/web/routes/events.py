"""Posting events."""

from collections import Counter
from collections.abc import Sequence
from secrets import token_hex
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import BaseModel, Field, TypeAdapter

from learnstream.engine.outcomes import Refused
from learnstream.formats.documents import parse_document
from learnstream.formats.live import MAX_EVENTS_PER_RECORD, Rules, parse_json
from learnstream.formats.statements.records import unwrap
from learnstream.runtime.erasure import ERASED_CAUSE
from learnstream.runtime.host import Host, Outcome
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Event, Identifier
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Output, StudentStatus
from learnstream.web.access import postable
from learnstream.web.routes.context import Caller, Parts, documented_body, read_body

MAX_WHOLE_STATES = 100

_EXAMPLE = {"type": "response", "event_id": "e1", "student_id": "s1", "skills": ["slope"]}

router = APIRouter()


class Result(BaseModel):
    """What became of one event."""

    event_id: str | None = Field(description="Null where a rejected event shows none.")
    status: Literal["applied", "duplicate", "rejected", "pending"]
    cause: str | None = Field(default=None, description="Why it was rejected.")
    outputs: list[Output] = Field(default=[], description="Its prediction, then its decisions.")
    state: StudentStatus | None = Field(default=None, description="For a duplicate: the current.")


class Results(BaseModel):
    """One result for each event, in the order of the request."""

    results: list[Result]


@router.post(
    "/v1/events",
    summary="Post events",
    openapi_extra=documented_body(TypeAdapter(Event | list[Event]), _EXAMPLE | {"correct": True}),
)
async def events(
    gateway: Parts,
    grant: Caller,
    request: Request,
    course: Annotated[Identifier | None, Query(description="Of events that name none.")] = None,
) -> Results:
    """Native events, xAPI statements or Caliper envelopes: one, or a list. A list is applied in
    timestamp order, and a rejected event does not affect the others. Sending again is safe."""
    rules = gateway.rules._replace(course=course or (grant or gateway.rules).course)
    members = _parse(await read_body(request), rules)
    host = gateway.host
    usable = await postable(grant, host, [one for one in members if not isinstance(one, Result)])
    submitted = iter(await _submit(host, usable))
    results = [one if isinstance(one, Result) else next(submitted) for one in members]
    for status, count in Counter(result.status for result in results).items():
        gateway.metrics.events.labels(status).inc(count)
    return Results(results=results)


def _parse(body: bytes, rules: Rules) -> list[Event | Result]:
    document = parse_document(body.removeprefix(b"\xef\xbb\xbf"))
    given = list(unwrap(document))
    if len(given) > MAX_EVENTS_PER_RECORD:
        raise HTTPException(413, f"the body has over {MAX_EVENTS_PER_RECORD} events; split it")
    # As in a record store, a statement with neither id nor timestamp is new each time it comes.
    parsed = parse_json(document, rules, origin=token_hex())
    # Caliper's entities give no entry, and then the two lists do not line up.
    ids = map(_given_id, given) if len(given) == len(parsed) else [None] * len(parsed)
    return [
        Result(event_id=id_, status="rejected", cause=str(one))
        if isinstance(one, InputError)
        else one
        for one, id_ in zip(parsed, ids, strict=True)
    ]


def _given_id(given: Any) -> str | None:
    found = given.get("event_id", given.get("id")) if isinstance(given, dict) else None
    return found if isinstance(found, str) else None


async def _submit(host: Host, events: Sequence[Event]) -> list[Result]:
    """The results in the events' own order."""
    outcomes: dict[int, Outcome] = {}
    for place, event in enumerate(events):
        try:
            host.engine.course(event.course)
        except InputError as error:
            outcomes[place] = Refused("unknown_course", f"course: {error}")
    if order := [place for place in _timestamp_order(events) if place not in outcomes]:
        submitted = await host.apply([events[place] for place in order])
        outcomes.update(zip(order, submitted, strict=True))
    repeats = [events[place] for place, outcome in outcomes.items() if outcome is None]
    states = await _current_states(host, repeats)
    results = []
    for place, event in enumerate(events):
        result = _result(event, outcomes[place])
        if result.status == "duplicate" and (state := states.get((event.course, event.student_id))):
            # Thousands of copies of every skill would make a reply far larger than its request.
            result.state = state if len(repeats) <= MAX_WHOLE_STATES else _cut_to(event, state)
        results.append(result)
    return results


def _timestamp_order(events: Sequence[Event]) -> list[int]:
    """Places in applying order. Undated events stay where they are, and ties keep their order."""
    dated = [(event.timestamp, place) for place, event in enumerate(events) if event.timestamp]
    earliest_first = (place for _, place in sorted(dated))
    return [next(earliest_first) if event.timestamp else at for at, event in enumerate(events)]


async def _current_states(host: Host, events: Sequence[Event]) -> dict[StudentKey, StudentStatus]:
    return {
        key: host.engine.status(key, student.state)
        for key in {(event.course, event.student_id) for event in events}
        if (student := await host.student(key))
    }


def _cut_to(event: Event, state: StudentStatus) -> StudentStatus:
    named = event.skills if event.type == "response" or event.type == "resume" else ()
    skills = {name: state.skills[name] for name in named if name in state.skills}
    return state.model_copy(update={"skills": skills})


def _result(event: Event, outcome: Outcome) -> Result:
    if isinstance(outcome, list):
        return Result(event_id=event.event_id, status="applied", outputs=outcome)
    if isinstance(outcome, Refused):
        return Result(event_id=event.event_id, status="rejected", cause=outcome.cause)
    if outcome == "erased":
        return Result(event_id=event.event_id, status="rejected", cause=ERASED_CAUSE)
    return Result(event_id=event.event_id, status=outcome or "duplicate")
