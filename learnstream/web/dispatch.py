"""Finding a request's route. Those of a player's turn are called directly.

FastAPI's routing, middleware and dependencies would cost as much as all the rest of a turn.
"""

from collections.abc import Iterable
from typing import Any, Generic, Literal, TypeVar, cast
from urllib.parse import unquote_plus

from fastapi import FastAPI, HTTPException, Request
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.routing import BaseRoute
from starlette.types import Receive, Scope, Send

from learnstream.schemas.errors import InputError, OperationError, describe

_Value = TypeVar("_Value")


class DirectRoute(APIRoute):
    """A POST whose function takes only the request, and gives a response."""


class Parameter(Generic[_Value]):
    """A parameter of a `DirectRoute`, which names `documented` in its `openapi_extra`.

    With `header`, that header may give it instead.
    """

    def __init__(
        self,
        place: Literal["path", "query"],
        name: str,
        kind: Any,
        description: str,
        header: bytes = b"",
    ) -> None:
        self._header = header
        self._name, self._place, adapter = name, place, TypeAdapter(kind)
        self._validate = adapter.validator.validate_python
        self.documented = {
            "name": name,
            "in": place,
            "required": place == "path",
            "description": description,
            "schema": adapter.json_schema(),
        }

    def of(self, request: Request) -> _Value:
        """Its value, which is None if the query has none."""
        given = request.scope[f"{self._place}_params"].get(self._name)
        if given is None and self._header:
            for name, value in request.scope["headers"]:
                if name == self._header:
                    given = value.decode("latin-1")
        try:
            return cast(_Value, given if given is None else self._validate(given))
        except ValidationError as error:
            remedy = "; in an address, write + as %2B" if " " in given else ""
            raise InputError(f"{self._name}: {describe(error)}{remedy}") from None


class Dispatch:
    """Calls the `DirectRoute`s among `routes`, and leaves every other request to FastAPI."""

    def __init__(self, app: FastAPI, routes: Iterable[BaseRoute]) -> None:
        self._app, self._routes = app, [one for one in routes if isinstance(one, DirectRoute)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The path as it was sent, so that a %2F in an id is not taken for a slash.
        path = scope["path"] = scope["raw_path"].decode("latin-1")
        for route in self._routes if scope["method"] == "POST" else ():
            if match := route.path_regex.match(path):
                scope["query_params"] = _parameters_in(scope["query_string"])
                scope["route"], scope["path_params"] = route, match.groupdict()
                request = Request(scope, receive)
                try:
                    response = await route.endpoint(request)
                except (HTTPException, InputError, OperationError) as error:
                    handlers: dict[Any, Any] = self._app.exception_handlers
                    handle = next(filter(None, map(handlers.get, type(error).__mro__)))
                    response = await handle(request, error)
                await response(scope, receive, send)
                return
        await FastAPI.__call__(self._app, scope, receive, send)


def _parameters_in(query: bytes) -> dict[str, str]:
    found = {}
    for pair in query.decode("latin-1").split("&") if query else ():
        name, _, value = pair.partition("=")
        found[unquote_plus(name)] = unquote_plus(value)
    return found
