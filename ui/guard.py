"""Checks every request's `Host`, `Origin` and the owner's token."""

import logging
from collections.abc import Collection
from urllib.parse import parse_qs

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from .access import GUESS_SECONDS, SESSION_SECONDS, Credentials, GuessLimiter
from .dashboard.markup import render
from .http import LOOPBACK, body_within, editing_headers, error_response, is_cross_site

log = logging.getLogger(__name__)

_FORM_BYTES = 4096
# Gradio would build its addresses from these, which `Host` is checked to prevent.
_DROPPED = (b"x-forwarded-host", b"x-gradio-server")
# Gradio needs inline scripts and eval. What matters here is that nothing loads from elsewhere.
_POLICY = (
    "default-src 'self' data: blob:; script-src 'self' 'unsafe-inline' 'unsafe-eval' blob:; "
    "style-src 'self' 'unsafe-inline'; object-src 'none'; base-uri 'self'; "
    "form-action 'self'; frame-ancestors 'self'; frame-src 'self'"
)
_CACHEABLE = ("/assets/", "/static/")


class Guard:
    """ASGI middleware that admits only the owner, and signs browsers in and out."""

    def __init__(
        self,
        app: ASGIApp,
        keys: Credentials,
        hosts: Collection[str],
        unguarded: Collection[str],
        frames: Collection[str],
    ) -> None:
        self._app, self._keys, self._unguarded = app, keys, unguarded
        self._hosts = {*LOOPBACK, *hosts}
        self._guesses = GuessLimiter()
        self._headers = {
            "Content-Security-Policy": " ".join([_POLICY, *frames]),
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        scope["headers"] = [pair for pair in scope["headers"] if pair[0] not in _DROPPED]

        def add_headers(headers: MutableHeaders) -> None:
            for name, value in self._headers.items():
                headers.setdefault(name, value)
            # A copy in the browser's cache would outlive `forget`.
            if not scope["path"].startswith(_CACHEABLE):
                headers["Cache-Control"] = "no-store"

        visit = HTTPConnection(scope)
        session = self._keys.session_of(visit.cookies.get(self._keys.cookie_name, ""))
        answer = await self._intercept(visit, session, receive)
        if answer and scope["type"] == "websocket":
            answer = WebSocketClose(1008)
        app = self._keys.sessions.until_signed_out(session, self._app) if session else self._app
        return await (answer or app)(scope, receive, editing_headers(send, add_headers))

    async def _intercept(
        self, visit: HTTPConnection, session: str | None, receive: Receive
    ) -> ASGIApp | None:
        """The answer to a request that goes no further."""
        if not self._is_our_host(visit):
            return error_response(
                403, "This host name is not served. Add it to the setting web.hosts."
            )
        opens_page = visit.headers.get("sec-fetch-dest") == "document"
        if is_cross_site(visit.headers, follows_a_link=opens_page and visit.scope["path"] == "/"):
            return error_response(403, "Requests from other sites are refused.")
        route = visit.scope.get("method"), visit.scope["path"]
        if visit.scope["path"] in self._unguarded:
            return None
        if route == ("GET", "/") and "token" in visit.query_params:
            return self._sign_in(visit, session, visit.query_params["token"])
        if route == ("POST", "/sign-in"):
            return self._sign_in(visit, session, await _typed_token(Request(visit.scope, receive)))
        if session:
            return self._sign_out(session) if route == ("POST", "/sign-out") else None
        scheme, _, token = visit.headers.get("authorization", "").partition(" ")
        return self._check(visit, token if scheme.lower() == "bearer" else "")

    def _is_our_host(self, visit: HTTPConnection) -> bool:
        host = visit.headers.get("host", "").lower()
        name, _, port = host.rpartition(":")
        name = (name if port.isdecimal() else host).strip("[]")
        return name in self._hosts or name == (visit.scope.get("server") or [None])[0]

    def _check(self, visit: HTTPConnection, token: str) -> Response | None:
        if not token:
            return _ask_to_sign_in(visit, 401, "")
        client = visit.client.host if visit.client else ""
        if self._guesses.is_exhausted(client):
            refusal = _ask_to_sign_in(visit, 429, "Too many wrong tokens. Try again in a minute.")
            refusal.headers["Retry-After"] = str(GUESS_SECONDS)
            return refusal
        if self._keys.is_token(token):
            return None
        self._guesses.note(client, token)
        log.debug("%s offered a wrong token.", client)
        return _ask_to_sign_in(visit, 401, "That is not the token.")

    def _sign_in(self, visit: HTTPConnection, session: str | None, token: str) -> Response:
        if refusal := self._check(visit, token):
            return refusal
        log.debug("A browser signed in.")
        query = visit.url.remove_query_params("token").query
        redirect = RedirectResponse(f"/?{query}" if query else "/", 303)
        redirect.set_cookie(
            self._keys.cookie_name,
            # One session a browser, or signing out would leave its earlier ones open.
            self._keys.new_cookie(session),
            max_age=SESSION_SECONDS,
            httponly=True,
            samesite="lax",
            secure=visit.scope["scheme"] == "https",
        )
        return redirect

    def _sign_out(self, session: str) -> Response:
        self._keys.sessions.end(session)
        redirect = RedirectResponse("/", 303)
        redirect.delete_cookie(self._keys.cookie_name)
        return redirect


async def _typed_token(request: Request) -> str:
    body = await body_within(request, _FORM_BYTES) or b""
    return parse_qs(body.decode(errors="replace")).get("token", [""])[0]


def _ask_to_sign_in(visit: HTTPConnection, status: int, problem: str) -> Response:
    if "text/html" in visit.headers.get("accept", ""):
        return HTMLResponse(render("sign_in", problem=problem), status)
    refusal = error_response(status, problem or "Send the token as 'Authorization: Bearer'.")
    refusal.headers["WWW-Authenticate"] = "Bearer"
    return refusal
