"""Keeps other sites that are open in the same browser from reading or posting."""

from functools import lru_cache
from ipaddress import ip_address

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from learnstream.web.metrics import Warnings
from learnstream.web.settings import GatewaySettings

_SHOWN = 100
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
}
"""The server adds them to every reply."""


@lru_cache(64)
def is_loopback(host: str) -> bool:
    """Whether a name or address can only ever mean this machine."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class SiteGuard:
    """Middleware that refuses other sites' requests. CORS alone would only hide the replies."""

    def __init__(self, app: ASGIApp, settings: GatewaySettings) -> None:
        self._app, self._warnings = app, Warnings()
        self._origins = set(settings.allow_origin)
        self._checks_host = is_loopback(settings.host)
        # A proxy in front passes its public name on. Without tokens there must be no such name.
        self._names = {_name(_address(site)) for site in self._origins if settings.token_secret}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(dict(reversed(scope["headers"])), scope["path"])
        app = JSONResponse({"detail": refusal}, 403) if refusal else self._app
        await app(scope, receive, send)

    def _refusal(self, headers: dict[bytes, bytes], path: str) -> str | None:
        host = headers.get(b"host", b"").decode("latin-1").lower()
        # A site can point its own name at 127.0.0.1, and so become "same origin" (DNS rebinding).
        if self._checks_host and not is_loopback(_name(host)) and _name(host) not in self._names:
            refusal = (
                "Host: this gateway answers to localhost only; behind a proxy, "
                "turn tokens on and give its public address as --allow-origin"
            )
            self._warnings.warn(f"refused a request for {host[:_SHOWN]!r}. {refusal}")
            return refusal
        if b"origin" in headers:
            origin = headers[b"origin"].decode("latin-1")
            if origin in self._origins or _address(origin) == host:
                return None
            # The browser hides our reply from the page, so its author will look in the log.
            self._warnings.warn(_how_to_allow(origin))
            return "Origin: this site is not allowed; start the gateway with --allow-origin"
        # Scripts, images and frames come without an Origin. A link may lead to a page, not to data.
        if headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site") and (
            headers.get(b"sec-fetch-dest") != b"document" or path.startswith("/v1/")
        ):
            return "another site cannot load this address"
        return None


def _how_to_allow(origin: str) -> str:
    if origin == "null":
        return (
            "refused a page that has no origin, such as a file: serve it over HTTP, "
            "and give its address as --allow-origin"
        )
    site = repr(origin[:_SHOWN])
    return f"refused a page from {site}; if it is your game, start with --allow-origin {site}"


def _address(origin: str) -> str | None:
    return origin.partition("://")[2] or None


@lru_cache(64)
def _name(address: str | None) -> str:
    """`[::1]:8000` is `::1`."""
    name, _, port = (address or "").rpartition(":")
    return (name if port.isdigit() else address or "").strip("[]")
