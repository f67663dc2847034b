"""Where an agent's apps live, and how the owner's sign-in carries over to them.

They have a host name of their own, since browsers share cookies between the ports of one host.
"""

import asyncio
from urllib.parse import quote, urlencode, urlsplit

from fastapi import FastAPI, Request
from starlette.datastructures import URL, MutableHeaders, QueryParams
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ...agent import Agent, EverthreadError
from ..access import HOST_ONLY, Credentials
from ..devices import BEARER_SESSION
from ..http import LOOPBACK, editing_headers, is_cross_site
from .hosts import apps_host_of
from .site import AppSite

_ENTRY_PATH = "/.enter"
TICKET_SECONDS = 60
PASS_SECONDS = 7 * 24 * 3600

_LOCAL = "apps.localhost"
# An app runs in the owner's browser, which has the network even when the sandbox has not.
_OFFLINE = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'"
_OUR_COOKIES = ("everthread-", f"{HOST_ONLY}everthread-")


def add(app: FastAPI, agent: Agent) -> None:
    hosts = AppHosts(agent)

    @app.get("/apps/{path:path}")
    async def enter(request: Request, path: str) -> RedirectResponse:
        """Lead a signed-in owner from the dashboard's host to an app."""
        # A link in a reply does not name its agent, but the page that it was on does.
        linked_from = QueryParams(URL(request.headers.get("referer", "")).query)
        fork = request.query_params.get("agent", linked_from.get("agent"))
        query = request.url.remove_query_params("agent").query
        address = f"{quote(path)}?{query}" if query else quote(path)
        fork = None if agent.home.parent else fork
        return RedirectResponse(hosts.entry_url(request, fork, address), 303)


class AppHosts(Credentials):
    """The apps' host names, and the tickets that sign a browser in to them."""

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._settings, self.member = agent.config.current, agent.home.member

    def base_of(self, host: str) -> str | None:
        """The main agent's host name for apps, if `host` is that or a forked agent's."""
        bases = (str(urlsplit(url).hostname) for url in self._urls())
        return next((base for base in bases if f".{host}".endswith(f".{base}")), None)

    def entry_url(self, visit: HTTPConnection, fork: str | None, path: str) -> str:
        """An address that signs the browser in to the apps, if it is opened soon."""
        settings = self._settings()
        if settings.sandbox.apps_url:
            base = URL(settings.sandbox.apps_url)
        elif settings.https.apps_url and visit.url.hostname == settings.https.host:
            base = URL(settings.https.apps_url)
        elif visit.url.hostname in LOOPBACK:
            base = visit.url.replace(hostname=_LOCAL)
        else:
            raise EverthreadError(
                "Apps need a host name of their own. Point one at this server and set "
                "sandbox.apps_url, or reach the dashboard through an SSH tunnel."
            )
        host = apps_host_of(str(base.hostname), fork, self.member)
        session = self.session_in(visit) or self.sessions.begin(BEARER_SESSION)
        ticket = self.issue(f"ticket {host}", TICKET_SECONDS, session)
        query = urlencode({"ticket": ticket, "to": path})
        return str(base.replace(hostname=host, path=_ENTRY_PATH, query=query))

    def frames(self) -> list[str]:
        return [
            f"{url.scheme}://{fork}{url.hostname}:*"
            for url in map(urlsplit, self._urls())
            for fork in ("", "*.")
        ]

    def _urls(self) -> list[str]:
        settings = self._settings()
        if settings.sandbox.apps_url:
            return [settings.sandbox.apps_url]
        return list(filter(None, [settings.https.apps_url, f"http://{_LOCAL}"]))


class AppsGuard:
    """ASGI middleware that takes every request for the apps' host names."""

    def __init__(self, app: ASGIApp, agent: Agent) -> None:
        self._app, self._hosts = app, AppHosts(agent)
        name = self._hosts.cookie_name
        self._cookie, self._framed_cookie = f"{name}-apps", f"{name}-framed"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        visit = HTTPConnection(scope)
        host = visit.headers.get("host", "").lower().partition(":")[0]
        if not (base := self._hosts.base_of(host)):
            return await self._app(scope, receive, send)
        session = self._admit(visit, host)
        if isinstance(session, Response):
            return await _respond(session, scope, receive, send)
        if not (agent := await self._agent_at(visit, base, host)):
            unknown = PlainTextResponse("There is no such agent.", 404)
            return await _respond(unknown, scope, receive, send)

        def add_headers(headers: MutableHeaders) -> None:
            headers["Cache-Control"] = "no-store"
            headers.setdefault("Referrer-Policy", "same-origin")
            if not agent.settings.sandbox.network:
                headers.append("Content-Security-Policy", _OFFLINE)

        scope = {**scope, "headers": _without_our_secrets(visit)}
        site = self._hosts.sessions.until_signed_out(session, AppSite(agent.sandbox))
        return await site(scope, receive, editing_headers(send, add_headers))

    def _admit(self, visit: HTTPConnection, host: str) -> str | Response:
        """The visitor's session, or the answer to a request that goes no further."""
        navigates = visit.headers.get("sec-fetch-mode") == "navigate"
        if visit.scope["path"] == _ENTRY_PATH:
            ticket = visit.query_params.get("ticket", "")
            if session := self._hosts.session_of(ticket, f"ticket {host}"):
                return self._sign_in(visit, host, session)
        elif is_cross_site(visit.headers, follows_a_link=navigates):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        elif "service-worker" in visit.headers:  # It could answer without our headers.
            return PlainTextResponse("Service workers are not served.", 403)
        else:
            for name in (self._cookie, self._framed_cookie):
                if session := self._hosts.session_of(visit.cookies.get(name, ""), f"pass {host}"):
                    return session
        return PlainTextResponse("Open this app from the dashboard's Files and apps.", 401)

    def _sign_in(self, visit: HTTPConnection, host: str, session: str) -> Response:
        redirect = RedirectResponse("/" + visit.query_params.get("to", "").lstrip("/\\"), 303)
        value = self._hosts.issue(f"pass {host}", PASS_SECONDS, session)
        common = f"{value}; Path=/; Max-Age={PASS_SECONDS}; HttpOnly"
        secure = "; Secure" if visit.scope["scheme"] == "https" else ""
        redirect.headers.append("Set-Cookie", f"{self._cookie}={common}; SameSite=Lax{secure}")
        # In the dashboard the app is a third party, which may keep only a cookie of this kind.
        framed = "SameSite=None; Secure; Partitioned"
        redirect.headers.append("Set-Cookie", f"{self._framed_cookie}={common}; {framed}")
        return redirect

    async def _agent_at(self, visit: HTTPConnection, base: str, host: str) -> Agent | None:
        agents, member = visit.app.state.agents, self._hosts.member
        if host == apps_host_of(base, None, member):
            return agents.served
        for name in agents.names():
            if apps_host_of(base, name, member) == host:
                return await asyncio.to_thread(agents.get, name)
        return None


async def _respond(response: Response, scope: Scope, receive: Receive, send: Send) -> None:
    answer = WebSocketClose(1008) if scope["type"] == "websocket" else response
    await answer(scope, receive, send)


def _without_our_secrets(visit: HTTPConnection) -> list[tuple[bytes, bytes]]:
    # `Authorization` may hold the password of a proxy in front of us.
    kept = [pair for pair in visit.headers.raw if pair[0] not in (b"cookie", b"authorization")]
    cookies = (each.strip() for line in visit.headers.getlist("cookie") for each in line.split(";"))
    theirs = "; ".join(each for each in cookies if not each.startswith(_OUR_COOKIES))
    return [*kept, (b"cookie", theirs.encode("latin-1"))] if theirs else kept
