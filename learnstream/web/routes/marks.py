"""The route by which `publish --gateway` hands over an export's marks."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Request
from pydantic import Field, TypeAdapter, ValidationError

from learnstream.schemas.errors import InputError, describe
from learnstream.schemas.marks import Mark
from learnstream.web.api_document import documented_body
from learnstream.web.routes.context import Caller, Parts, read_body

_MARKS: TypeAdapter[list[Mark]] = TypeAdapter(Annotated[list[Mark], Field(fail_fast=True)])
_EXAMPLE = [{"type": "mark", "student": "0" * 32, "generation": 2, "erased_at": None}]

router = APIRouter()


@router.post(
    "/v1/marks",
    summary="Take over an export's marks",
    status_code=204,
    openapi_extra=documented_body(_MARKS, _EXAMPLE),
)
async def marks(gateway: Parts, grant: Caller, request: Request) -> None:
    """Erases whom the exporting host had erased, and keeps generations from going backwards.
    Where tokens are on, it needs an operator's. Sending again is safe."""
    if grant and grant.role != "operator":
        raise HTTPException(403, "marks can erase students, so they need an operator's token")
    try:
        given = _MARKS.validate_json(await read_body(request))
    except ValidationError as error:
        raise InputError(f"the body must be a list of marks: {describe(error)}") from None
    await gateway.host.carry(given)
