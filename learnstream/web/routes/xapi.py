"""The sending half of a learning record store, so that stock xAPI clients can post."""

import re
from collections import Counter
from datetime import UTC, datetime
from email import message_from_bytes
from functools import partial
from typing import Annotated, Any
from uuid import NAMESPACE_OID, uuid4, uuid5

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from fastapi.routing import APIRoute
from msgspec.json import encode
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import Message, Receive, Scope, Send

from learnstream.engine.outcomes import CONFLICT
from learnstream.formats.documents import parse_document
from learnstream.formats.live import MAX_EVENTS_PER_RECORD, Received, Rules, VoidError, receive
from learnstream.formats.statements.records import XAPI, format_of
from learnstream.formats.summary import SetAside
from learnstream.schemas.errors import InputError
from learnstream.web.posting import cause_of, parsed_body
from learnstream.web.routes.context import BasicCaller, gateway_of
from learnstream.web.statements import post_received
from learnstream.web.tokens import Grant

_VERSIONS = ("1.0.3", "2.0.0")
_VERSION_HEADER = "X-Experience-API-Version"
_Version = Annotated[str, Header(alias=_VERSION_HEADER)]
_SPOKEN = re.compile(r"[12]\.0(\.\d+)?")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": {"description": "As xAPI defines it."}}},
    }
}


class _VersionedRoute(APIRoute):
    """Puts the version header on every reply, errors included."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        asked = Headers(scope=scope).get(_VERSION_HEADER, "")

        async def with_version(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)[_VERSION_HEADER] = _VERSIONS[asked.startswith("2")]
            await send(message)

        await super().handle(scope, receive, with_version)


async def _spoken(version: _Version = "") -> None:
    if not _SPOKEN.fullmatch(version):
        raise HTTPException(400, f"{_VERSION_HEADER}: send {' or '.join(_VERSIONS)}")


router = APIRouter(prefix="/xapi", route_class=_VersionedRoute)


@router.get("/about", summary="The xAPI versions")
async def about(version: _Version = "") -> dict[str, list[str]]:
    """It needs no token."""
    # A client of 1.0 may fail on a version that it does not know.
    return {"version": list(_VERSIONS[:1] if version.startswith("1") else _VERSIONS)}


@router.post(
    "/statements",
    summary="Post xAPI statements",
    dependencies=[Depends(_spoken)],
    openapi_extra=_BODY,
)
async def post_statements(grant: BasicCaller, request: Request) -> list[str]:
    """One statement or a list, answered with their ids. The token may be the Basic password.
    None is stored if one is malformed (400), or has a used id and other content (409)."""
    return await _store(grant, request, None)


@router.put(
    "/statements",
    summary="Put one xAPI statement",
    status_code=204,
    dependencies=[Depends(_spoken)],
    openapi_extra=_BODY,
)
async def put_statement(
    grant: BasicCaller,
    request: Request,
    statement_id: Annotated[str, Query(alias="statementId", description="A UUID.")] = "",
) -> Response:
    """As posting it under that id."""
    if not _UUID.fullmatch(statement_id):
        raise HTTPException(400, "statementId: give the statement's UUID")
    await _store(grant, request, statement_id)
    return Response(status_code=204)


async def _store(grant: Grant | None, request: Request, statement_id: str | None) -> list[str]:
    gateway = gateway_of(request)
    rules = gateway.rules_for((grant or gateway.rules).course)
    parse = partial(_parse, request.headers.get("content-type", ""), statement_id, rules)
    async with parsed_body(gateway, request, parse) as received:
        ids = [member.document["id"] for member, _ in received]
        outcomes = post_received(gateway, grant, rules.course, received, whole=True)
        refusals = [
            (409 if outcome == CONFLICT else 400, f"statement {ids[place]}: {cause}")
            async for place, _, outcome in outcomes
            if (cause := cause_of(outcome))
        ]
    if refusals:
        raise HTTPException(*max(refusals))
    return ids


def _parse(
    content_type: str, statement_id: str | None, rules: Rules, body: bytes
) -> list[Received]:
    try:
        document = parse_document(_statements_in(body, content_type))
    except InputError as error:
        raise HTTPException(400, str(error)) from None
    statements = document if isinstance(document, list) and not statement_id else [document]
    if len(statements) > MAX_EVENTS_PER_RECORD:
        raise HTTPException(413, f"the body has over {MAX_EVENTS_PER_RECORD} statements; split it")
    if any(format_of(statement) != XAPI for statement in statements):
        raise HTTPException(400, "each statement must be an object with an actor and a verb")
    if (
        statement_id
        and str(document.setdefault("id", statement_id)).lower() != statement_id.lower()
    ):
        raise HTTPException(400, "id: it differs from statementId")
    _give_ids(statements)
    received = receive(statements, rules, origin="")
    for number, (_, result) in enumerate(received, 1):
        if isinstance(result, InputError) and not isinstance(result, SetAside | VoidError):
            raise HTTPException(400, f"statement {number}: {result}")
    return received


def _statements_in(body: bytes, content_type: str) -> bytes:
    """With attachments, which are not kept, the statements are the first of several parts."""
    if content_type.lower().startswith("multipart/mixed"):
        whole = message_from_bytes(b"Content-Type: %b\r\n\r\n%b" % (content_type.encode(), body))
        first = next((part for part in whole.walk() if not part.is_multipart()), whole)
        if isinstance(payload := first.get_payload(decode=True), bytes):
            body = payload
    return body.removeprefix(b"\xef\xbb\xbf")


def _give_ids(statements: list[dict[str, Any]]) -> None:
    """A dated statement's id comes from its content, so that sending it again adds nothing."""
    ranks: Counter[bytes] = Counter()
    for statement in statements:
        if "id" not in statement and "timestamp" in statement:
            ranks[content := encode(statement, order="sorted")] += 1
            statement["id"] = str(uuid5(NAMESPACE_OID, f"{ranks[content]} {content.decode()}"))
        elif "id" not in statement:
            statement.update(id=str(uuid4()), timestamp=datetime.now(UTC).isoformat())
        elif not _UUID.fullmatch(str(statement["id"])):
            raise HTTPException(400, "id: must be a UUID")
    if len({statement["id"].lower() for statement in statements}) < len(statements):
        raise HTTPException(400, "id: two statements of this batch have the same one")
