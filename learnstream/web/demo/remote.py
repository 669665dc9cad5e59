"""The demo's side of the HTTP API."""

import json
from collections.abc import Sequence
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.events import Event, dump_event

_TIMEOUT_SECONDS = 120


class Remote:
    """A gateway, reached as a game's server would reach it."""

    def __init__(self, address: str, token: str | None) -> None:
        if not address.startswith(("http://", "https://")):
            raise InputError("--gateway must be an address such as http://127.0.0.1:8000")
        self._address = address.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._opener = build_opener(ProxyHandler({}))

    def post(self, events: Sequence[Event]) -> list[dict[str, Any]]:
        body = b"[%b]" % b",".join(map(dump_event, events))
        results: list[dict[str, Any]] = self._call("/v1/events", body)["results"]
        return results

    def groups(self) -> list[dict[str, Any]]:
        groups: list[dict[str, Any]] = self._call("/v1/class/groups")["groups"]
        return groups

    def _call(self, path: str, body: bytes | None = None) -> Any:
        request = Request(self._address + path, body, self._headers)
        try:
            with self._opener.open(request, timeout=_TIMEOUT_SECONDS) as reply:
                return json.load(reply)
        except HTTPError as error:
            cause = f"{error.code} {error.read(500).decode(errors='replace')}"
        except (OSError, HTTPException, ValueError) as error:
            cause = str(error)
        raise OperationError(f"the gateway at {self._address} failed: {cause}")
