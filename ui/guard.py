"""Checks every request's `Host`, `Origin` and the owner's token."""

import logging
from collections.abc import Callable, Collection
from urllib.parse import parse_qs

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ..config.settings import Settings
from .access import GUESS_SECONDS, Credentials, GuessLimiter
from .dashboard.markup import render
from .http import LOOPBACK, SHARE_PATH, body_within, editing_headers, error_response, is_cross_site

log = logging.getLogger(__name__)

FORM_BYTES = 4096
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
        settings: Callable[[], Settings],
        unguarded: Collection[str],
        frames: Callable[[], Collection[str]],
    ) -> None:
        self._app, self._keys, self._unguarded = app, keys, unguarded
        self._settings, self._frames = settings, frames
        self._guesses = GuessLimiter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        scope["headers"] = [pair for pair in scope["headers"] if pair[0] not in _DROPPED]
        if f"https://{Headers(scope=scope).get('host', '').lower()}" == self._settings().https.url:
            scope["scheme"] = "https" if scope["type"] == "http" else "wss"
        visit = HTTPConnection(scope)
        session = scope["device"] = self._keys.session_in(visit)

        def add_headers(headers: MutableHeaders) -> None:
            headers.setdefault("Content-Security-Policy", " ".join([_POLICY, *self._frames()]))
            headers.setdefault("Referrer-Policy", "same-origin")
            headers.setdefault("X-Content-Type-Options", "nosniff")
            # A device that is in use stays signed in.
            if session and scope["path"] == "/" and not answer:
                self._keys.sessions.note_use(session)
                headers.append("Set-Cookie", self._keys.cookie(visit, session))
            # A copy in the browser's cache would outlive `forget`.
            if not scope["path"].startswith(_CACHEABLE):
                headers["Cache-Control"] = "no-store"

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
        route = visit.scope.get("method"), visit.scope["path"]
        opens_page = visit.headers.get("sec-fetch-dest") == "document" and route[1] == "/"
        # The system's share sheet posts with no origin. No page can make a browser send "none".
        is_shared = route == ("POST", SHARE_PATH) and visit.headers.get("sec-fetch-site") == "none"
        if is_cross_site(visit.headers, follows_a_link=opens_page) and not is_shared:
            return error_response(403, "Requests from other sites are refused.")
        if visit.scope["path"] in self._unguarded:
            return None
        if route == ("GET", "/") and "token" in visit.query_params:
            return self._sign_in(visit, session, visit.query_params["token"])
        if route == ("POST", "/sign-in"):
            body = await body_within(Request(visit.scope, receive), FORM_BYTES) or b""
            return self._sign_in(visit, session, token_in_form(body))
        if session:
            return self._sign_out(visit, session) if route == ("POST", "/sign-out") else None
        return self._check(visit, bearer_token(visit))

    def _is_our_host(self, visit: HTTPConnection) -> bool:
        host = visit.headers.get("host", "").lower()
        name, _, port = host.rpartition(":")
        name = (name if port.isdecimal() else host).strip("[]")
        settings, listening = self._settings(), (visit.scope.get("server") or [None])[0]
        public = settings.https.host if settings.https.url else None
        return name in (*LOOPBACK, *settings.web.hosts, public, listening)

    def _check(self, visit: HTTPConnection, token: str, *, pairs: bool = False) -> Response | None:
        if not token:
            return _ask_to_sign_in(visit, 401, "")
        client = visit.client.host if visit.client else ""
        if self._guesses.is_exhausted(client):
            refusal = _ask_to_sign_in(visit, 429, "Too many wrong tokens. Try again in a minute.")
            refusal.headers["Retry-After"] = str(GUESS_SECONDS)
            return refusal
        if self._keys.is_token(token) or (pairs and self._keys.sessions.use_code(token)):
            return None
        self._guesses.note(client, token)
        log.debug("%s offered a wrong token.", client)
        nor = ", nor a pairing code that is still good" if pairs else ""
        return _ask_to_sign_in(visit, 401, f"That is not the token{nor}.")

    def _sign_in(self, visit: HTTPConnection, session: str | None, token: str) -> Response:
        if refusal := self._check(visit, token, pairs=visit.scope["method"] == "POST"):
            return refusal
        log.debug("A browser signed in.")
        query = visit.url.remove_query_params("token").query
        # One session a browser, or signing out would leave its earlier ones open.
        session = self._keys.sessions.begin(session, visit.headers.get("user-agent", ""))
        cookie = {"Set-Cookie": self._keys.cookie(visit, session)}
        return RedirectResponse(f"/?{query}" if query else "/", 303, cookie)

    def _sign_out(self, visit: HTTPConnection, session: str) -> Response:
        self._keys.sessions.end(session)
        return RedirectResponse("/", 303, {"Set-Cookie": self._keys.cookie(visit, None)})


def bearer_token(visit: HTTPConnection) -> str:
    scheme, _, token = visit.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else ""


def token_in_form(body: bytes) -> str:
    return parse_qs(body.decode(errors="replace")).get("token", [""])[0]


def _ask_to_sign_in(visit: HTTPConnection, status: int, problem: str) -> Response:
    if "text/html" in visit.headers.get("accept", ""):
        return HTMLResponse(render("sign_in", problem=problem), status)
    refusal = error_response(status, problem or "Send the token as 'Authorization: Bearer'.")
    refusal.headers["WWW-Authenticate"] = "Bearer"
    return refusal
