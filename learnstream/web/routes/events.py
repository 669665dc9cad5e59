"""The route that posts events, and its reply."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from secrets import token_hex
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, Field, TypeAdapter
from pydantic_core import to_json

from learnstream.engine.dating import CLOCK_ERROR_SECONDS
from learnstream.engine.state import StudentState
from learnstream.formats.documents import parse_document
from learnstream.formats.live import MAX_EVENTS_PER_RECORD, Received, Rules, VoidError, receive
from learnstream.formats.statements.records import NATIVE, Member, unwrap
from learnstream.hosts.host import Host, Outcome, Published
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import Event, Identifier, Timestamp, dump_event, make_event
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.limits import EARLIEST_YEAR, LATEST_YEAR
from learnstream.schemas.outputs import Output, StudentStatus
from learnstream.schemas.questions import NextQuestion
from learnstream.web.api_document import documented_body
from learnstream.web.dispatch import DirectRoute, Parameter
from learnstream.web.posting import Status, cause_of, parsed_body, post_event, status_of
from learnstream.web.routes.context import Caller, Parts, caller_of, gateway_of
from learnstream.web.routes.students import dump_question, next_after_post
from learnstream.web.statements import post_received

MAX_REPLY_BYTES = 16 * 1024 * 1024
MAX_WHOLE_STATES = 100
MAX_WHOLE_STATE_BYTES = 2 * 1024 * 1024

_EXAMPLE = {"type": "response", "event_id": "e1", "student_id": "s1", "skills": ["slope"]}
_COURSE = Parameter[str | None]("query", "course", Identifier, "Of events that name none.")
_SENT_AT = Parameter[datetime | None](
    "query",
    "sent_at",
    Timestamp,
    "What the sender's clock reads now, to correct the timestamps by. Or the header `Sent-At`.",
    header=b"sent-at",
)
_NEXT = Parameter[bool | None](
    "query", "next", bool, "Also choose the next question for the last event's student."
)
_CHOICE = Parameter[str | None](
    "query", "choice", str, "With `next`: a `NextRequest` as JSON. A bad one gets no question."
)
_APPLIED = b'{"event_id":%b,"status":"applied","cause":null,"outputs":[%b],"state":null}'
_TRANSIT = timedelta(seconds=5)
"""Clocks that differ by less may differ only by the time that the request took."""

router = APIRouter()


class Result(BaseModel):
    """What became of one event."""

    event_id: str | None = Field(description="Null where a rejected event shows none.")
    status: Status = Field(
        description="`applied`: stored, with its outputs. `duplicate`: applied earlier, so nothing "
        "changed. `rejected`: see `cause`, and do not retry. `pending`: stored, and its outputs "
        "have not come yet; send it again for the state."
    )
    cause: str | None = Field(default=None, description="Why it was rejected.")
    outputs: list[Output] = Field(default=[], description="Its prediction, then its decisions.")
    state: StudentStatus | None = Field(default=None, description="For a duplicate: the current.")
    abridged: bool = Field(
        default=False,
        exclude_if=lambda abridged: not abridged,
        description="The reply had no room for its outputs or state; read the student instead.",
    )


class Results(BaseModel):
    """One result for each event, in the order of the request."""

    results: list[Result]
    next: NextQuestion | None = Field(
        default=None,
        description="With `?next=true`: the question after these events. Absent if the last is "
        "rejected, if any is pending, or if none can be chosen now; then ask the `next` route.",
    )


class _Reply:
    """`Results` as JSON, written as they come, since objects take many times the memory."""

    def __init__(self, results: int) -> None:
        self.size = 0
        self._results = [b""] * results
        self.repeats: list[tuple[int, Event]] = []
        self.is_pending = False
        self.last: StudentKey | None = None
        """The student of the last event, unless that was rejected."""
        self.state: StudentState | None = None
        """Theirs after all the events, where the host gave it."""

    def take(self, place: int, event: Event, outcome: Outcome) -> None:
        """Add an event's result, or keep it among the `repeats`, whose results need a read."""
        key, state = (event.course, event.student_id), None
        if isinstance(outcome, Published):
            self._add_applied(place, event.event_id, outcome.outputs)
            state = outcome.state
        elif outcome is None:
            self.repeats.append((place, event))
        else:
            status, cause = status_of(outcome), cause_of(outcome)
            self.add(place, Result(event_id=event.event_id, status=status, cause=cause))
            self.is_pending |= status == "pending"
        if place == len(self._results) - 1 and (state or not cause_of(outcome)):
            self.last = key
        if key == self.last:
            self.state = state

    def add(self, place: int, result: Result) -> None:
        if self.size > MAX_REPLY_BYTES and (result.outputs or result.state):
            result = Result(event_id=result.event_id, status=result.status, abridged=True)
        self._results[place] = written = to_json(result)
        self.size += len(written)

    def _add_applied(self, place: int, event_id: str, outputs: list[bytes]) -> None:
        if self.size > MAX_REPLY_BYTES:
            self.add(place, Result(event_id=event_id, status="applied", abridged=True))
        else:
            self._results[place] = written = _APPLIED % (to_json(event_id), b",".join(outputs))
            self.size += len(written)

    def response(self, question: NextQuestion | None) -> Response:
        rest = b',"next":%b' % dump_question(question) if question else b""
        body = b'{"results":[%b]%b}' % (b",".join(self._results), rest)
        return Response(body, media_type="application/json")


async def events(request: Request) -> Response:
    """Native events, xAPI statements or Caliper envelopes: one, or a list. In a list, each
    student's events apply in timestamp order, but none passes an undated one. A rejected event does
    not affect the others. Sending again is safe."""
    gateway, grant = gateway_of(request), await caller_of(request)
    rules = gateway.rules_for(_COURSE.of(request) or (grant or gateway.rules).course)
    sent_at, wants_next = _SENT_AT.of(request), _NEXT.of(request)
    parse = partial(_parse, rules=rules, clocks=(sent_at, datetime.now(UTC)) if sent_at else None)
    async with parsed_body(gateway, request, parse) as received:
        reply, lone, engine = _Reply(len(received)), None, gateway.host.engine
        for place, (member, result) in enumerate(received):
            if not isinstance(result, InputError):
                lone = result if len(received) == 1 and member.format == NATIVE else None
            elif not isinstance(result, VoidError):
                given = _given_id(member.document)
                reply.add(place, Result(event_id=given, status="rejected", cause=str(result)))
        if lone:
            reply.take(0, lone, await post_event(gateway, grant, lone))
        else:
            async for posted in post_received(gateway, grant, rules.course, received):
                reply.take(*posted)
        if reply.repeats:
            await _add_duplicates(gateway.host, reply.repeats, reply)
        if wants_next and reply.last and not reply.is_pending:
            asked = reply.last, reply.state, engine, _CHOICE.of(request)
            return reply.response(await next_after_post(gateway, grant, *asked))
        return reply.response(None)


router.add_api_route(
    "/v1/events",
    events,
    methods=["POST"],
    summary="Post events",
    response_model=Results,
    openapi_extra=documented_body(TypeAdapter(Event | list[Event]), _EXAMPLE | {"correct": True})
    | {"parameters": [one.documented for one in (_COURSE, _SENT_AT, _NEXT, _CHOICE)]},
    route_class_override=DirectRoute,
)


@router.get("/v1/course", summary="The course of events that name none")
async def default_course(gateway: Parts, grant: Caller) -> dict[str, str]:
    """The token's course, or else that of `--course`."""
    return {"course": (grant or gateway.rules).course}


def _parse(body: bytes, rules: Rules, clocks: tuple[datetime, datetime] | None) -> list[Received]:
    document = parse_document(body.removeprefix(b"\xef\xbb\xbf"))
    lone = document[0] if isinstance(document, list) and len(document) == 1 else document
    if isinstance(lone, dict) and "student_id" in lone:
        members = [_one_native(lone, rules)]
    elif sum(1 for _ in unwrap(document)) > MAX_EVENTS_PER_RECORD:
        raise HTTPException(413, f"the body has over {MAX_EVENTS_PER_RECORD} events; split it")
    else:
        # As in a record store, a statement with neither id nor timestamp is new each time it comes.
        members = receive(document, rules, origin=token_hex())
    received = [_fitting(one, rules) for one in members]
    return [_on_our_clock(one, *clocks) for one in received] if clocks else received


def _one_native(document: dict[str, Any], rules: Rules) -> Received:
    """As `receive`, which first prepares to read members in the light of each other."""
    member = Member(NATIVE, document, document)
    try:
        dump_event(event := rules.with_course(make_event(document)))
    except InputError as error:
        return Received(member, error)
    return Received(member, event)


def _fitting(received: Received, rules: Rules) -> Received:
    """A result is refused unless it fits one of its course's tests."""
    event = received.result
    try:
        if not isinstance(event, InputError) and event.type == "result":
            rules.contents.of(event.course).check_result(event)
    except InputError as error:
        return Received(received.member, error)
    return received


def _on_our_clock(received: Received, sent_at: datetime, now: datetime) -> Received:
    """The member with its timestamp corrected. The sender's own stays, to know a retry by."""
    event = received.result
    if isinstance(event, InputError) or not (stated := event.timestamp) or event.sender_timestamp:
        return received
    corrected = stated if abs(now - sent_at) < _TRANSIT else stated + (now - sent_at)
    is_live = corrected == stated and (now - stated).total_seconds() < CLOCK_ERROR_SECONDS
    # A time beyond the calendar shows that the clock has been set since, so it tells nothing.
    if is_live or not EARLIEST_YEAR <= corrected.year <= LATEST_YEAR:
        return received
    event = event.model_copy(update={"timestamp": corrected, "sender_timestamp": stated})
    try:
        dump_event(event)
    except InputError as error:
        return Received(received.member, error)
    return Received(received.member, event)


def _given_id(given: Any) -> str | None:
    found = given.get("event_id", given.get("id")) if isinstance(given, dict) else None
    return found if isinstance(found, str) else None


async def _add_duplicates(host: Host, repeats: Sequence[tuple[int, Event]], reply: _Reply) -> None:
    """Each has its student's state: whole in a short reply, else cut to the event's skills."""
    by_student: defaultdict[StudentKey, list[tuple[int, Event]]] = defaultdict(list)
    for place, event in repeats:
        by_student[event.course, event.student_id].append((place, event))
    room = reply.size + (MAX_WHOLE_STATE_BYTES if len(repeats) <= MAX_WHOLE_STATES else 0)

    def add(status: StudentStatus | None, own: list[tuple[int, Event]]) -> None:
        for place, event in own:
            counted = host.contents.tagged(as_struct(event))
            state = status if status is None or reply.size < room else _cut_to(counted, status)
            reply.add(place, Result(event_id=event.event_id, status="duplicate", state=state))

    async def status_now(key: StudentKey) -> StudentStatus | None:
        if student := await host.student(key):
            learnt, now = await host.learnt(), datetime.now(UTC)
            return await asyncio.to_thread(host.engine.status, key, student.state, learnt, now)
        return None

    for key, own in by_student.items():
        status = await host.under_one_engine(partial(status_now, key))
        await asyncio.to_thread(add, status, own)


def _cut_to(event: EventStruct, state: StudentStatus) -> StudentStatus:
    named = event.skills if event.type == "response" or event.type == "resume" else ()
    skills = {name: state.skills[name] for name in named if name in state.skills}
    return state.model_copy(update={"skills": skills})
