"""The caller's side of the HTTP API, for the demo and for `publish --gateway`."""

import json
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener

from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.schemas.marks import AnyMark
from learnstream.schemas.workload import in_batches

_TIMEOUT_SECONDS = 120
_TRIES = 30
_MARKS_BYTES = 256 * 1024


class Remote:
    """A gateway, reached as a game's server would reach it."""

    def __init__(self, address: str, token: str | None) -> None:
        if not address.startswith(("http://", "https://")):
            raise InputError("--gateway must be an address such as http://127.0.0.1:8000")
        self._address = address.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._opener = build_opener(ProxyHandler({}))

    def post(self, records: Iterable[bytes], *, live: bool = False) -> list[dict[str, Any]]:
        """The result of each event. Its JSON must name its course, or the gateway's applies.

        `live` events are dated by this machine's clock, which the gateway then corrects.
        """
        body = b"[%b]" % b",".join(records)
        results: list[dict[str, Any]] = self._call("/v1/events", body, live)["results"]
        return results

    def carry(self, marks: Sequence[AnyMark]) -> None:
        lines = (mark.model_dump_json().encode() for mark in marks)
        for some in in_batches(lines, len, _MARKS_BYTES):
            self._call("/v1/marks", b"[%b]" % b",".join(some))

    def carry_events(self, records: Iterable[bytes], learnt_under: str) -> list[dict[str, Any]]:
        """As `post`, for the events of an export."""
        path = f"/v1/marks/events?learnt_under={quote(learnt_under)}"
        results: list[dict[str, Any]] = self._call(path, b"[%b]" % b",".join(records))["results"]
        return results

    def next_item(self, student_id: str, candidates: object, at: datetime) -> str | None:
        """The item to ask a student of the default course at a moment; None if none is left."""
        path = f"/v1/courses/{DEFAULT_COURSE}/students/{quote(student_id, safe='')}/next"
        body = json.dumps({"candidates": candidates}).encode()
        item: str | None = self._call(f"{path}?at={quote(at.isoformat())}", body)["item"]
        return item

    def groups(self) -> list[dict[str, Any]]:
        groups: list[dict[str, Any]] = self._call("/v1/class/groups")["groups"]
        return groups

    def _call(self, path: str, body: bytes | None = None, with_clock: bool = False) -> Any:
        for _ in range(_TRIES):
            query = f"?sent_at={quote(datetime.now(UTC).isoformat())}" if with_clock else ""
            request = Request(self._address + path + query, body, self._headers)
            try:
                with self._opener.open(request, timeout=_TIMEOUT_SECONDS) as reply:
                    return json.loads(reply.read() or "null")
            except HTTPError as error:
                cause = f"{error.code} {error.read(500).decode(errors='replace')}"
                wait = error.headers.get("Retry-After", "")
            except (OSError, HTTPException, ValueError) as error:
                cause, wait = str(error), ""
            if not wait.isdecimal():
                break
            time.sleep(min(int(wait), _TIMEOUT_SECONDS))
        raise OperationError(f"the gateway at {self._address} failed: {cause}")
