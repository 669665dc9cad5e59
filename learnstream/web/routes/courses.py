"""The routes that read and change a course."""

import asyncio
from typing import Annotated

import msgspec
from fastapi import APIRouter, Header, HTTPException, Query, Request, Response
from pydantic import TypeAdapter

from learnstream.schemas.course import Course, CourseChange
from learnstream.schemas.errors import StaleError
from learnstream.schemas.limits import MAX_COURSE_BYTES
from learnstream.tutoring.editing import document_of, read_course
from learnstream.web.api_document import documented_body
from learnstream.web.routes.context import Caller, Gateway, Parts, PathId, read_body
from learnstream.web.tokens import Grant

_EXAMPLE = {"items": [{"item": "p12", "skills": ["slope"]}]}

router = APIRouter(prefix="/v1/courses/{course}")


@router.get("", name="course", summary="A course", response_model=Course)
async def show(gateway: Parts, grant: Caller, course: PathId) -> Response:
    """Its items, prerequisites, tests and placement, with an `ETag`. Where tokens are on, it needs
    a server's."""
    _check(gateway, grant, course)
    content = (await gateway.host.read_courses()).of(course)
    body, etag = await asyncio.to_thread(
        lambda: (msgspec.json.encode(document_of(content)), content.etag)
    )
    return Response(body, media_type="application/json", headers={"ETag": etag})


@router.put(
    "",
    summary="Change a course",
    response_model=CourseChange,
    openapi_extra=documented_body(TypeAdapter(Course), _EXAMPLE),
)
async def set_course(
    gateway: Parts,
    grant: Caller,
    course: PathId,
    request: Request,
    dry_run: Annotated[bool, Query(description="Only say what would change.")] = False,
    if_match: Annotated[str | None, Header(description="412 unless it is the `ETag`.")] = None,
) -> Response:
    """Replaces the parts that it names, once the whole course has passed its check. Past answers
    to an item count for its new skills. Where tokens are on, it needs a server's."""
    _check(gateway, grant, course)
    async with gateway.large_bodies:
        given = await asyncio.to_thread(read_course, await read_body(request, MAX_COURSE_BYTES))
        try:
            outcome = (await gateway.host.set_courses({course: given}, if_match, dry_run))[course]
        except StaleError as error:
            raise HTTPException(412, f"If-Match: {error}") from None
    headers = {} if dry_run else {"ETag": outcome.etag}
    return Response(outcome.model_dump_json(), media_type="application/json", headers=headers)


def _check(gateway: Gateway, grant: Grant | None, course: str) -> None:
    if grant and not (grant.role in ("server", "operator") and grant.opens(course)):
        raise HTTPException(403, "a course needs a server's token for that course")
    if not gateway.host.engine.serves(course):
        raise HTTPException(404, "course: no bundle serves it")
