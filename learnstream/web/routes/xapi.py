"""The sending half of a learning record store, so that stock xAPI clients can post."""

import re
from collections import Counter
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from email import message_from_string
from functools import partial
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode
from uuid import NAMESPACE_OID, uuid4, uuid5

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from fastapi.routing import APIRoute
from msgspec.json import encode
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from learnstream.engine.outcomes import CONFLICT, Refused
from learnstream.formats.documents import parse_document
from learnstream.formats.live import (
    MAX_EVENTS_PER_RECORD,
    MAX_RECORD_BYTES,
    Received,
    Rules,
    receive,
)
from learnstream.formats.statements.fields import MalformedError
from learnstream.formats.statements.records import XAPI, format_of
from learnstream.schemas.errors import InputError
from learnstream.web.posting import parsed_body
from learnstream.web.routes.context import BasicCaller, gateway_of, read_body
from learnstream.web.statements import post_received
from learnstream.web.tokens import Grant

_VERSIONS = ("1.0.3", "2.0.0")
_VERSION_HEADER = "X-Experience-API-Version"
_Version = Annotated[str, Header(alias=_VERSION_HEADER)]
_SPOKEN = re.compile(r"[12]\.0(\.\d+)?")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_SURROGATES = re.compile(rb"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)
"""Half a pair is left where JavaScript cut a text in an emoji, and our parser would refuse it."""
_REFUSALS = {CONFLICT.kind: 409, "unknown_course": 400}
"""The engine's refusals that a sender is told of. After any other, it would send no more."""
_MOST_WITH_ATTACHMENTS = 256 * 1024 * 1024
_FORM_HEADERS = ("authorization", _VERSION_HEADER.lower())
_MOST_FORM_FIELDS = 100
_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": {"description": "As xAPI defines it."}}},
    }
}


class _StoreRoute(APIRoute):
    """Reads xAPI's form-encoded syntax, and puts the version on every reply, errors included."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def in_either_syntax(request: Request) -> Response:
            # Not by its Content-Type, which from Storyline is text/plain.
            is_form = request.method == "POST" and "method" in request.query_params
            return await handle(await _from_form(request) if is_form else request)

        return in_either_syntax

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_version(message: Message) -> None:
            if message["type"] == "http.response.start":
                asked = Headers(scope=scope).get(_VERSION_HEADER, "")
                MutableHeaders(scope=message)[_VERSION_HEADER] = _VERSIONS[asked.startswith("2")]
            await send(message)

        await super().handle(scope, receive, with_version)


async def _from_form(request: Request) -> Request:
    """The request whose headers, parameters and body a form holds."""
    if request.query_params["method"] not in ("POST", "PUT"):
        raise HTTPException(405, "method: statements can only be sent, by POST or PUT")
    try:
        # Latin-1 leaves the bytes as they are.
        text = (await read_body(request)).decode("latin-1")
        fields = parse_qsl(text, encoding="latin-1", max_num_fields=_MOST_FORM_FIELDS)
    except ValueError:
        raise HTTPException(400, "with ?method=, the body must be a form") from None
    form, headers = (
        {name.lower(): value for name, value in fields},
        MutableHeaders(scope=request.scope),
    )
    headers.update({name: form[name] for name in _FORM_HEADERS if name in form})
    del headers["content-type"]
    query = {"statementId": form.get("statementid", ""), **request.query_params}
    request.scope["query_string"] = urlencode(query).encode()
    request.state.body = form.get("content", "").encode("latin-1")
    return Request(request.scope, request.receive)


async def _spoken(version: _Version = "") -> None:
    """xAPI demands the header, but Ralph forwards without it."""
    if version and not _SPOKEN.fullmatch(version):
        raise HTTPException(400, f"{_VERSION_HEADER}: send {' or '.join(_VERSIONS)}")


router = APIRouter(prefix="/xapi", route_class=_StoreRoute)


@router.get("/about", summary="The xAPI versions")
async def about(version: _Version = "") -> dict[str, list[str]]:
    """It needs no token."""
    # A client of 1.0 may fail on a version that it does not know.
    return {"version": list(_VERSIONS[:1] if version.startswith("1") else _VERSIONS)}


@router.post(
    "/statements",
    summary="Post xAPI statements",
    response_model=list[str],
    dependencies=[Depends(_spoken)],
    openapi_extra=_BODY,
)
async def post_statements(grant: BasicCaller, request: Request) -> list[str] | Response:
    """One statement or a list, answered with their ids. The token may be the Basic password.
    None is stored if one is malformed (400), or has a used id and other content (409). A sound one
    that cannot be used becomes a dead letter. With `?method=`, the body is xAPI's form."""
    if request.query_params.get("method") == "PUT":
        return await put_statement(grant, request, request.query_params["statementId"])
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
    """As posting it under that id, or else under its own."""
    await _store(grant, request, statement_id)
    return Response(status_code=204)


async def _store(grant: Grant | None, request: Request, statement_id: str | None) -> list[str]:
    gateway = gateway_of(request)
    rules = gateway.rules_for((grant or gateway.rules).course)
    if request.headers.get("content-type", "").lower().startswith("multipart/mixed"):
        request.state.body = await _first_part(request)
    async with parsed_body(gateway, request, partial(_parse, statement_id, rules)) as received:
        ids = [member.document["id"] for member, _ in received]
        outcomes = post_received(gateway, grant, rules.course, received, whole=True)
        refusals = [
            (_REFUSALS[outcome.kind], f"statement {ids[place]}: {outcome.cause}")
            async for place, _, outcome in outcomes
            if isinstance(outcome, Refused) and outcome.kind in _REFUSALS
        ]
    if refusals:
        raise HTTPException(*max(refusals))
    return ids


def _parse(statement_id: str | None, rules: Rules, body: bytes) -> list[Received]:
    """`statement_id` is None for a post, and empty for a put that leaves it to the statement."""
    body = _SURROGATES.sub(lambda found: found[1] or rb"\ufffd", body)
    try:
        document = parse_document(body.removeprefix(b"\xef\xbb\xbf"))
    except InputError as error:
        raise HTTPException(400, str(error)) from None
    statements = document if isinstance(document, list) and statement_id is None else [document]
    if len(statements) > MAX_EVENTS_PER_RECORD:
        raise HTTPException(413, f"the body has over {MAX_EVENTS_PER_RECORD} statements; split it")
    if any(format_of(statement) != XAPI for statement in statements):
        raise HTTPException(400, "each statement must be an object with an actor and a verb")
    if statement_id == "" and "id" not in document:
        raise HTTPException(400, "statementId: give the statement's UUID")
    if (
        statement_id
        and str(document.setdefault("id", statement_id)).lower() != statement_id.lower()
    ):
        raise HTTPException(400, "id: it differs from statementId")
    _give_ids(statements)
    received = receive(statements, rules, origin="")
    for number, (_, result) in enumerate(received, 1):
        if isinstance(result, MalformedError):
            raise HTTPException(400, f"statement {number}: {result}")
    return received


async def _first_part(request: Request) -> bytes:
    """The statements of a body in several parts. The others are attachments, which are dropped."""
    start, size = bytearray(), 0
    try:
        async for chunk in request.stream():
            start += chunk[: 2 * MAX_RECORD_BYTES - len(start)]
            if (size := size + len(chunk)) > _MOST_WITH_ATTACHMENTS:
                raise HTTPException(413, f"the body is over {_MOST_WITH_ATTACHMENTS} bytes")
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    heading = message_from_string(f"Content-Type: {request.headers['content-type']}")
    cut = b"\n--" + heading.get_boundary("").encode()
    first = (b"\n" + start).partition(cut)[2].partition(cut)[0]
    statements = re.split(rb"\n\r?\n", first, maxsplit=1)[-1]  # After the part's own headers.
    if len(statements) > MAX_RECORD_BYTES:
        raise HTTPException(413, f"the statements are over {MAX_RECORD_BYTES} bytes; split them")
    return statements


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
