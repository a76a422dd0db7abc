"""Who may ask, and what the log may show. Lists reveal users' histories."""

import logging
import secrets
import traceback
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

TOKEN_VARIABLE = "RECBOLE_GUESR_TOKEN"
# A page from this server can fetch nothing from another.
_POLICY = (
    "default-src 'self'; img-src 'self' data:; script-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
)
HEADERS = [("Content-Security-Policy", _POLICY), ("X-Content-Type-Options", "nosniff")]
_log = logging.getLogger(__name__)


def is_loopback(host: str | None) -> bool:
    """By its spelling alone, since anyone can point a name of their own at a loopback address."""
    with suppress(ValueError):
        return ip_address(host or "").is_loopback
    return host == "localhost"


class Guard:
    """Refuses a request before its body is read, and keeps what a failing one held out of the log."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await (self._refusal(scope) or self._app)(scope, receive, send)
        except Exception as error:
            frames = "".join(traceback.format_tb(error.__traceback__))
            _log.error("A request raised %s, whose text may hold ids:\n%s", type(error).__name__, frames)
            await _reply(500, "The request failed. The server's log says where.")(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if self._token is None:
            # A page in the user's browser can reach loopback, but cannot hide its own name.
            if _is_local(f"//{headers.get('host')}") and _is_local(headers.get("origin", "//localhost")):
                return None
            return _reply(403, f"Host and Origin must be loopback addresses, unless {TOKEN_VARIABLE} is set.")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scope["method"] in ("GET", "HEAD") or (  # health and the docs, which hold no ids
            scheme.lower() == "bearer"
            and secrets.compare_digest(given.strip().encode(), self._token.encode())
        ):
            return None
        return _reply(
            401, "Send the token, as `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"}
        )


def _is_local(url: str) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(url).hostname)
    return False


def _reply(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": detail}, status, headers)
