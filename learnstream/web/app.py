"""The FastAPI application."""

from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import ASGIApp, Receive, Scope, Send

from learnstream.formats.live import Rules
from learnstream.hosts.host import Host
from learnstream.schemas.errors import InputError, OperationError
from learnstream.web.api_document import api_document
from learnstream.web.classroom.roster import Roster
from learnstream.web.dispatch import Dispatch
from learnstream.web.guard import SiteGuard
from learnstream.web.limits import Metering, Shares
from learnstream.web.metrics import Metrics, Observe, Warnings, failed
from learnstream.web.revocations import Revocations
from learnstream.web.routes import (
    classroom,
    courses,
    decisions,
    events,
    marks,
    session,
    students,
    xapi,
)
from learnstream.web.routes.context import Gateway
from learnstream.web.settings import GatewaySettings

_FILES = Path(__file__).parent
_PAGE = _FILES / "page"


class _Application(FastAPI):
    front: ASGIApp
    """Our middleware. It goes round FastAPI's own, which a turn's requests do without."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self
        await self.front(scope, receive, send)

    def openapi(self) -> dict[str, Any]:
        self.openapi_schema = self.openapi_schema or api_document(self)
        return self.openapi_schema


def create_app(
    host: Host,
    settings: GatewaySettings,
    rules: Rules,
    roster: Roster | None = None,
) -> FastAPI:
    """The API and the pages over a host that is running."""
    metrics = Metrics(host.registry)
    app = _Application(
        # FastAPI's own pages load their scripts from another site.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={
            RequestValidationError: _bad_parameter,
            InputError: _bad_input,
            Exception: failed,
            OperationError: partial(_unavailable, Warnings()),
        },
    )
    app.state.gateway = Gateway(
        host,
        settings,
        rules,
        roster or Roster(),
        metrics,
        Shares(settings.rate_limit),
        Revocations(host),
    )
    for routes in (events, students, courses, decisions, classroom, session, marks, xapi):
        app.include_router(routes.router)
    _add_operations(app, host)
    _add_pages(app)
    front: ASGIApp = Dispatch(app, [*events.router.routes, *students.router.routes])
    front = Observe(Metering(front) if settings.token_secret else front, metrics)
    if settings.allow_origin:
        front = CORSMiddleware(
            front,
            allow_origins=settings.allow_origin,
            allow_methods=["GET", "POST", "PUT"],
            allow_headers=["*"],
            expose_headers=["ETag", "Retry-After", "X-Experience-API-Version"],
            allow_private_network=True,
        )
    app.front = SiteGuard(front, settings)
    return app


def _add_operations(app: FastAPI, host: Host) -> None:
    @app.get("/healthz", summary="Whether the process is alive")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz", summary="Whether events can be accepted")
    async def readiness() -> dict[str, str]:
        await host.check()
        return {"status": "ok"}

    @app.get("/metrics", summary="Prometheus metrics", response_class=Response)
    async def prometheus() -> Response:
        return Response(generate_latest(host.registry), media_type=CONTENT_TYPE_LATEST)


def _add_pages(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def class_page() -> FileResponse:
        return FileResponse(_PAGE / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def api_page() -> FileResponse:
        return FileResponse(_PAGE / "api.html")

    app.mount("/page", StaticFiles(directory=_PAGE), name="page")
    app.mount("/client", StaticFiles(directory=_FILES / "client"), name="client")
    app.mount("/game", StaticFiles(directory=_FILES / "game", html=True), name="game")


async def _bad_parameter(_: Request, error: RequestValidationError) -> JSONResponse:
    problems = (f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors())
    return JSONResponse({"detail": "; ".join(problems)}, 422)


async def _bad_input(_: Request, error: InputError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422)


async def _unavailable(log: Warnings, _: Request, error: OperationError) -> JSONResponse:
    log.warn(f"answering 503: {error}")
    return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "1"})
