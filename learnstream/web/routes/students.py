"""The routes that read one student: their state, predictions, the next question, and why."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import BeforeValidator, TypeAdapter, ValidationError
from pydantic_core import to_json

from learnstream.engine.engine import Engine
from learnstream.engine.explanation import explain
from learnstream.engine.forecasts import forecast
from learnstream.engine.state import StudentState, is_unsettled
from learnstream.hosts.checking import Taker
from learnstream.hosts.host import Audience, Host, Student
from learnstream.journal.checking import forecast_before
from learnstream.schemas.errors import InputError, OperationError, describe
from learnstream.schemas.events import Timestamp
from learnstream.schemas.explanation import Explanation
from learnstream.schemas.forecasts import StudentForecast
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import CandidateForecast, StudentStatus
from learnstream.schemas.questions import Candidate, Candidates, NextQuestion, NextRequest
from learnstream.tutoring.next_question import next_question
from learnstream.web.access import readable
from learnstream.web.api_document import documented_body
from learnstream.web.dispatch import DirectRoute, Parameter
from learnstream.web.posting import parsed_body
from learnstream.web.routes.context import (
    Caller,
    EncodedId,
    Gateway,
    Parts,
    PathId,
    ReadingRoute,
    caller_of,
    gateway_of,
)
from learnstream.web.tokens import Grant

_Body = TypeVar("_Body")

_CANDIDATES: TypeAdapter[list[Candidate]] = TypeAdapter(Candidates)
_NEXT_REQUEST, _USUAL = TypeAdapter(NextRequest), NextRequest()
_QUICK_CHOICE = 500
"""Among so few skills and items, a choice takes less than a thread would hold the interpreter."""
_EXAMPLE = [{"item": "p12", "skills": ["slope"]}]

dump_question = TypeAdapter(NextQuestion).serializer.to_json
router = APIRouter(
    prefix="/v1/courses/{course}/students/{student_id:path}", route_class=ReadingRoute
)


def _with_its_plus(moment: str) -> str:
    """In a query, an offset's + that was not escaped arrives as a space."""
    return re.sub(r"(T[\d:.]+) (\d\d:\d\d)$", r"\1+\2", moment)


_Time = Annotated[Timestamp, BeforeValidator(_with_its_plus)]
_COURSE = Parameter[str]("path", "course", EncodedId, "Percent-encoded.")
_STUDENT = Parameter[str]("path", "student_id", EncodedId, "Percent-encoded.")
_WHEN = "The moment that chances are for, in RFC 3339. Default: now."
_AT = Parameter[datetime | None]("query", "at", _Time, _WHEN)


async def _moment(at: Annotated[_Time | None, Query(description=_WHEN)] = None) -> datetime:
    return at or datetime.now(UTC)


_Moment = Annotated[datetime, Depends(_moment)]


async def find_student(host: Host, grant: Grant | None, key: StudentKey) -> Student | None:
    """The student, if they have events. A teacher cannot tell another's student from no student."""
    audience = readable(grant, Audience(*key))
    if not host.engine.serves(audience.course):
        raise HTTPException(404, "course: no bundle serves it")
    found = await host.settled(key)
    if audience.groups is not None and not (found and found.state.group in audience.groups):
        raise HTTPException(403, "student_id: not a student of this token's groups")
    return found


async def existing_student(host: Host, grant: Grant | None, key: StudentKey) -> Student:
    """As `find_student`, with 404 for a student who has no events."""
    student = await find_student(host, grant, key)
    if student is None:
        raise HTTPException(404, "student_id: this student has no events in this course")
    return student


# These two come before the student's own route, whose id would take in the rest of the path.
@router.get("/tests/{test:path}", summary="A forecast for a test", response_model=StudentForecast)
async def one_test(
    gateway: Parts,
    grant: Caller,
    course: PathId,
    student_id: PathId,
    test: PathId,
    at: Annotated[
        _Time | None, Query(description="When it is taken. Default: its date, or now.")
    ] = None,
) -> Response:
    """Every item, the expected score and its interval, if the student practises no more. Once
    there is a result, it comes with the forecast from just before. A student may be new."""
    host, key, contents = gateway.host, (course, student_id), gateway.host.contents
    state, content = _state(await find_student(host, grant, key)), contents.of(course)
    try:
        found = content.test(test)
    except InputError as error:
        raise HTTPException(404, str(error)) from None
    if test in state.results:
        takers = {student_id: Taker.of(state)}
        played = await gateway.checker.played(host, host.engine, contents, course, takers)
        if before := forecast_before(played.sittings, student_id, test):
            return await _computed(lambda: before)
    view = host.engine.view(key, state, await host.learnt(), at or found.at or datetime.now(UTC))
    return await _computed(lambda: forecast(view, content, found))


@router.get("/explanation", summary="Explain a student's forecast", response_model=Explanation)
async def explanation(
    gateway: Parts, grant: Caller, course: PathId, student_id: PathId
) -> Response:
    """The expected post-test score, split into named parts that add up to it."""
    host, key = gateway.host, (course, student_id)
    found = await existing_student(host, grant, key)
    if host.engine.course(course).bundle.posttest is None:
        raise HTTPException(
            404,
            "course: it has no post-test model; train one with --posttest, or ask for tests/NAME",
        )
    return await _computed(lambda: explain(host.engine, key, found.state))


@router.get("", summary="A student's current state", response_model=StudentStatus)
async def student(
    gateway: Parts,
    grant: Caller,
    course: PathId,
    student_id: PathId,
    at: _Moment,
    or_new: Annotated[bool, Query(description="Give a new student's state, not 404.")] = False,
) -> Response:
    """Every skill that the student has met, and the post-test forecast."""
    host, key = gateway.host, (course, student_id)
    found = await (find_student if or_new else existing_student)(host, grant, key)
    learnt = await host.learnt()
    return await _computed(lambda: host.engine.status(key, _state(found), learnt, at))


@router.post(
    "/predict",
    summary="Predict candidate questions",
    response_model=list[CandidateForecast],
    openapi_extra=documented_body(_CANDIDATES, _EXAMPLE),
)
async def predict(
    gateway: Parts, grant: Caller, course: PathId, student_id: PathId, at: _Moment, request: Request
) -> Response:
    """The chance of each question if it were asked next. Changes nothing; a student may be new."""
    host, key = gateway.host, (course, student_id)
    parse = partial(_parse, _CANDIDATES, "a list of candidates")
    async with parsed_body(gateway, request, parse) as candidates:
        found, learnt = await find_student(host, grant, key), await host.learnt()
        content = host.contents.of(course)
        return await _computed(
            lambda: host.engine.predict(
                key, _state(found), content.curriculum.questions(candidates), learnt, at
            )
        )


async def choose_next(request: Request) -> Response:
    """Practice on a few skills whose prerequisites are met, among the reviews that are due, with
    an item whose chance is near the target. Changes nothing; a student may be new."""
    gateway, grant = gateway_of(request), await caller_of(request)
    key, at = (_COURSE.of(request), _STUDENT.of(request)), _AT.of(request) or datetime.now(UTC)

    async def choose() -> NextQuestion:
        state = _state(await find_student(gateway.host, grant, key))
        return await _next(gateway.host, key, state, asked, at)

    async with parsed_body(gateway, request, _next_request) as asked:
        chosen = await gateway.host.under_one_engine(choose)
        return Response(dump_question(chosen), media_type="application/json")


router.add_api_route(
    "/next",
    choose_next,
    methods=["POST"],
    name="next",
    summary="Choose the next question",
    response_model=NextQuestion,
    openapi_extra=documented_body(_NEXT_REQUEST, {"candidates": _EXAMPLE}, required=False)
    | {"parameters": [one.documented for one in (_COURSE, _STUDENT, _AT)]},
    route_class_override=DirectRoute,
)


async def next_after_post(
    gateway: Gateway,
    grant: Grant | None,
    key: StudentKey,
    posted: StudentState | None,
    posted_under: Engine,
    choice: str | None,
) -> NextQuestion | None:
    """The next question, if it shows all that was applied. No failure may hide the results.

    `posted` is the state that the post left, if the host gave it. A rebuild since outdates it.
    """
    host = gateway.host

    async def choose() -> NextQuestion | None:
        state = posted if host.engine is posted_under else None
        if not state or is_unsettled(state) or (grant and readable(grant, Audience(*key)).groups):
            state = _state(await find_student(host, grant, key))
        if state.seq and not is_unsettled(state):
            asked = _NEXT_REQUEST.validate_json(choice) if choice else _USUAL
            return await _next(host, key, state, asked, datetime.now(UTC))
        return None

    with suppress(HTTPException, InputError, OperationError, ValidationError):
        return await host.under_one_engine(choose)
    return None


async def _next(
    host: Host, key: StudentKey, state: StudentState, asked: NextRequest, at: datetime
) -> NextQuestion:
    if "curriculum" not in vars(content := host.contents.of(key[0])):
        await asyncio.to_thread(lambda: content.curriculum)  # A large one is slow to make.
    learnt, curriculum = await host.learnt(), content.curriculum
    choose = partial(next_question, host.engine.view(key, state, learnt, at), curriculum, asked, at)
    size = curriculum.breadth + len(state.skills) + len(asked.skills or ())
    for one in asked.candidates or ():
        size += 1 + len(one.skills or curriculum.known.get(one.item or "", ()))
    return choose() if size <= _QUICK_CHOICE else await asyncio.to_thread(choose)


def _next_request(body: bytes) -> NextRequest:
    return _USUAL if body in (b"", b"{}") else _parse(_NEXT_REQUEST, "an object, such as {}", body)


def _parse(schema: TypeAdapter[_Body], expected: str, body: bytes) -> _Body:
    try:
        return schema.validate_json(body)
    except ValidationError as error:
        raise InputError(f"the body must be {expected}: {describe(error)}") from None


def _state(student: Student | None) -> StudentState:
    return student.state if student else StudentState()


async def _computed(compute: Callable[[], Any]) -> Response:
    """A JSON reply, made in a thread: a state or a list of candidates can be large."""
    body = await asyncio.to_thread(lambda: to_json(compute()))
    return Response(body, media_type="application/json")
