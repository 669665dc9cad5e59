"""The routes by which `publish --gateway` hands over an export's marks and events."""

from typing import Annotated, TypeVar

from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import Field, TypeAdapter, ValidationError

from learnstream.engine.description import models_digest
from learnstream.engine.outcomes import AFTER_ACCEPTING, Refused
from learnstream.schemas.canonical import as_struct, canonical_json
from learnstream.schemas.errors import InputError, describe
from learnstream.schemas.events import Event, within_limit
from learnstream.schemas.marks import AnyMark
from learnstream.web.api_document import documented_body
from learnstream.web.posting import cause_of, status_of
from learnstream.web.routes.context import Caller, Parts, read_body
from learnstream.web.routes.events import Result, Results

_MARKS: TypeAdapter[list[AnyMark]] = TypeAdapter(Annotated[list[AnyMark], Field(fail_fast=True)])
_EVENTS: TypeAdapter[list[Event]] = TypeAdapter(Annotated[list[Event], Field(fail_fast=True)])
_MARK = {"type": "mark", "student": "0" * 32, "generation": 2, "erased_at": None}
_EVENT = {"type": "action", "event_id": "e1", "student_id": "s1", "action": "open_menu"}
_LEARNT_UNDER = Query(description="The `options` of the export's parameters, if it has any.")

_Member = TypeVar("_Member")

router = APIRouter()


@router.post(
    "/v1/marks",
    summary="Take over an export's marks",
    status_code=204,
    openapi_extra=documented_body(_MARKS, [_MARK]),
)
async def marks(gateway: Parts, grant: Caller, request: Request) -> None:
    """Erases whom the exporting host had erased, keeps generations from going backwards, and
    takes over what it had learnt, decided and revoked. Where tokens are on, it needs an operator's.
    Sending again is safe."""
    await gateway.host.carry(await _operators_list(grant, request, _MARKS, "marks"))


@router.post(
    "/v1/marks/events",
    summary="Take over an export's events",
    openapi_extra=documented_body(_EVENTS, [_EVENT]),
)
async def exported_events(
    gateway: Parts,
    grant: Caller,
    request: Request,
    learnt_under: Annotated[str, _LEARNT_UNDER] = "",
) -> Results:
    """They are stored in the list's order, ahead of later marks, and not learnt from twice. The
    results have no outputs, and one that is stored but changes nothing is `applied` with a `cause`.
    Where tokens are on, it needs an operator's. Sending again is safe."""
    host = gateway.host
    events = [*map(as_struct, await _operators_list(grant, request, _EVENTS, "events"))]
    for event in events:
        within_limit(canonical_json(event))
    results = [
        Result(event_id=one.event_id, status="rejected", cause=host.engine.why_not(one.course))
        for one in events
    ]
    served = {at: one for at, one in enumerate(events) if host.engine.serves(one.course)}
    teach = learnt_under != models_digest(host.engine.describe())
    for at, outcome in zip(served, await host.carry_events([*served.values()], teach), strict=True):
        is_kept = isinstance(outcome, Refused) and outcome.kind in AFTER_ACCEPTING
        results[at].status = "applied" if is_kept else status_of(outcome)
        results[at].cause = cause_of(outcome)
    return Results(results=results)


async def _operators_list(
    grant: Caller, request: Request, schema: TypeAdapter[list[_Member]], members: str
) -> list[_Member]:
    if grant and grant.role != "operator":
        raise HTTPException(403, "marks can erase students, so they need an operator's token")
    try:
        return schema.validate_json(await read_body(request))
    except ValidationError as error:
        raise InputError(f"the body must be a list of {members}: {describe(error)}") from None
