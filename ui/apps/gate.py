"""Takes the requests for the apps' host name. None of them reaches the dashboard."""

import asyncio
import hashlib
from urllib.parse import quote, urlencode, urlsplit

from fastapi import FastAPI, Request
from starlette.datastructures import URL, MutableHeaders, QueryParams
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ...agent import Agent, EverthreadError
from ..access import Keys
from .site import Site


def add(app: FastAPI, agent: Agent) -> None:
    origins = Origins(agent)

    @app.get("/apps/{path:path}")
    async def enter(request: Request, path: str) -> RedirectResponse:
        # A link in a reply does not name its agent, but the page that it was on does.
        linked_from = QueryParams(URL(request.headers.get("referer", "")).query)
        fork = request.query_params.get("agent", linked_from.get("agent"))
        query = request.url.remove_query_params("agent").query
        address = quote(path) + f"?{query}" * bool(query)
        fork = None if agent.home.parent else fork
        cookie = request.cookies.get(origins.cookie_name, "")
        return RedirectResponse(origins.entrance(request.url, fork, address, cookie), 303)


ENTRANCE = "/.enter"
TICKET_SECONDS = 60
PASS_SECONDS = 7 * 24 * 3600

_OF_THE_TOKEN = "bearer"
"""The session of programs, which send the token and never sign out."""
_LOCAL = "apps.localhost"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Origins(Keys):
    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._url = agent.settings.sandbox.apps_url
        self.host = (self._url and urlsplit(self._url).hostname) or _LOCAL

    def covers(self, host: str) -> bool:
        return f".{host}".endswith(f".{self.host}")

    def host_of(self, fork: str | None) -> str:
        """Each forked agent has its own, so that no agent's apps read another's."""
        return (
            f"{hashlib.sha256(fork.encode()).hexdigest()[:12]}.{self.host}" if fork else self.host
        )

    def entrance(self, dashboard: URL, fork: str | None, path: str, cookie: str) -> str:
        """An address that signs the browser in to the apps, if it is opened soon."""
        if not self._url and dashboard.hostname not in _LOOPBACK:
            raise EverthreadError(
                "Apps need a host name of their own. Point one at this server and set "
                "sandbox.apps_url, or reach the dashboard through an SSH tunnel."
            )
        base, host = URL(self._url) if self._url else dashboard, self.host_of(fork)
        session = self.session_of(cookie) or self.sessions.begin(_OF_THE_TOKEN)
        ticket = self.issue(f"ticket {host}", TICKET_SECONDS, session)
        query = urlencode({"ticket": ticket, "to": path})
        return str(base.replace(hostname=host, path=ENTRANCE, query=query))

    def frames(self) -> list[str]:
        scheme = urlsplit(self._url).scheme if self._url else "http"
        return [f"{scheme}://{self.host}:*", f"{scheme}://*.{self.host}:*"]


# An app runs in the owner's browser, which has the network even when the sandbox has not.
_OFFLINE = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'"
_OURS = "everthread-"


class Gate:
    def __init__(self, app: ASGIApp, agent: Agent) -> None:
        self._app, self._origins = app, Origins(agent)
        name = self._origins.cookie_name
        self._cookie, self._framed_cookie = f"{name}-apps", f"{name}-framed"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        visit = HTTPConnection(scope)
        host = visit.headers.get("host", "").lower().partition(":")[0]
        if not self._origins.covers(host):
            return await self._app(scope, receive, send)
        session = self._admit(visit, host)
        if isinstance(session, Response) or not (agent := await self._agent_at(visit, host)):
            unknown = PlainTextResponse("There is no such agent.", 404)
            answer = session if isinstance(session, Response) else unknown
            answer = WebSocketClose(1008) if scope["type"] == "websocket" else answer
            return await answer(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Cache-Control"] = "no-store"
                headers.setdefault("Referrer-Policy", "same-origin")
                if not agent.settings.sandbox.network:
                    headers.append("Content-Security-Policy", _OFFLINE)
            await send(message)

        scope = {**scope, "headers": _without_our_secrets(visit)}
        site = self._origins.sessions.within(session, Site(agent.sandbox))
        return await site(scope, receive, send_with_headers)

    def _admit(self, visit: HTTPConnection, host: str) -> str | Response:
        """The visitor's session, or the answer to a request that goes no further."""
        if visit.scope["path"] == ENTRANCE:
            ticket = visit.query_params.get("ticket", "")
            if session := self._origins.session_of(ticket, f"ticket {host}"):
                return self._welcome(visit, host, session)
        elif _is_foreign(visit):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        elif "service-worker" in visit.headers:  # It could answer without our headers.
            return PlainTextResponse("Service workers are not served.", 403)
        else:
            for name in (self._cookie, self._framed_cookie):
                if session := self._origins.session_of(visit.cookies.get(name, ""), f"pass {host}"):
                    return session
        return PlainTextResponse("Open this app from the dashboard's Web tab.", 401)

    def _welcome(self, visit: HTTPConnection, host: str, session: str) -> Response:
        welcome = RedirectResponse("/" + visit.query_params.get("to", "").lstrip("/\\"), 303)
        value = self._origins.issue(f"pass {host}", PASS_SECONDS, session)
        common = f"{value}; Path=/; Max-Age={PASS_SECONDS}; HttpOnly"
        secure = "; Secure" * (visit.scope["scheme"] == "https")
        welcome.headers.append("Set-Cookie", f"{self._cookie}={common}; SameSite=Lax{secure}")
        # In the Web tab the app is a third party, which may keep only a cookie of this kind.
        framed = "SameSite=None; Secure; Partitioned"
        welcome.headers.append("Set-Cookie", f"{self._framed_cookie}={common}; {framed}")
        return welcome

    async def _agent_at(self, visit: HTTPConnection, host: str) -> Agent | None:
        agents = visit.app.state.agents
        if host == self._origins.host:
            return agents.served
        for name in agents.names():
            if self._origins.host_of(name) == host:
                return await asyncio.to_thread(agents.get, name)
        return None


def _is_foreign(visit: HTTPConnection) -> bool:
    """Another site may link to an app, and no more."""
    headers = visit.headers
    if "origin" in headers:
        return headers["origin"].lower().partition("://")[2] != headers["host"].lower()
    is_elsewhere = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return is_elsewhere and headers.get("sec-fetch-mode") != "navigate"


def _without_our_secrets(visit: HTTPConnection) -> list[tuple[bytes, bytes]]:
    # `Authorization` may hold the password of a proxy in front of us.
    kept = [pair for pair in visit.headers.raw if pair[0] not in (b"cookie", b"authorization")]
    cookies = (each.strip() for line in visit.headers.getlist("cookie") for each in line.split(";"))
    theirs = "; ".join(each for each in cookies if not each.startswith(_OURS))
    return [*kept, (b"cookie", theirs.encode("latin-1"))] if theirs else kept
