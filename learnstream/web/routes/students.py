"""Reading one student."""

import asyncio

from fastapi import APIRouter, HTTPException, Request
from pydantic import TypeAdapter, ValidationError

from learnstream.engine.state import StudentState
from learnstream.runtime.host import Audience, Host, Student
from learnstream.schemas.errors import InputError, describe
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import CandidateForecast, StudentStatus
from learnstream.schemas.questions import Candidate, Candidates
from learnstream.web.access import readable
from learnstream.web.api_document import documented_body
from learnstream.web.routes.context import Caller, Parts, PathId, read_body
from learnstream.web.tokens import Grant

router = APIRouter(prefix="/v1/courses/{course}/students/{student_id:path}")


_CANDIDATES: TypeAdapter[list[Candidate]] = TypeAdapter(Candidates)


async def find_student(host: Host, grant: Grant | None, key: StudentKey) -> Student | None:
    """The student, if they have events. A teacher cannot tell another's student from no student."""
    audience = readable(grant, Audience(*key))
    if not host.engine.serves(audience.course):
        raise HTTPException(404, "course: no bundle serves it")
    found = await host.read(audience)
    if not found and audience.groups is not None:
        raise HTTPException(403, "student_id: not a student of this token's groups")
    return found[0] if found else None


async def existing_student(host: Host, grant: Grant | None, key: StudentKey) -> Student:
    """As `find_student`, with 404 for a student who has no events."""
    student = await find_student(host, grant, key)
    if student is None:
        raise HTTPException(404, "student_id: this student has no events in this course")
    return student


@router.get("", summary="A student's current state")
async def student(
    gateway: Parts, grant: Caller, course: PathId, student_id: PathId
) -> StudentStatus:
    """Every skill that the student has met, and the post-test forecast."""
    found = await existing_student(gateway.host, grant, (course, student_id))
    return gateway.host.engine.status((course, student_id), found.state)


@router.post(
    "/predict",
    summary="Predict candidate questions",
    openapi_extra=documented_body(_CANDIDATES, [{"item": "p12", "skills": ["slope"]}]),
)
async def predict(
    gateway: Parts, grant: Caller, course: PathId, student_id: PathId, request: Request
) -> list[CandidateForecast]:
    """The chance of each question if it were asked next. Changes nothing; a student may be new."""
    found = await find_student(gateway.host, grant, (course, student_id))
    try:
        candidates = _CANDIDATES.validate_json(await read_body(request))
    except ValidationError as error:
        raise InputError(f"the body must be a list of candidates: {describe(error)}") from None
    table = gateway.rules.item_skills
    return await asyncio.to_thread(
        gateway.host.engine.predict,
        (course, student_id),
        found.state if found else StudentState(),
        [(one.item, one.skills or table.get(one.item or "", ())) for one in candidates],
    )
