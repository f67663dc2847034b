"""Hands each request to the app of the person whose token, cookie or code it carries.

Each member has a whole app of their own, built on their agent, so no route can reach another's.
This only chooses the app: its guard then checks the request as the owner's does.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from fastapi import FastAPI
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ..agent import Agent, EverthreadError
from ..config.event_loop import cancel_all
from ..config.members import Member
from .access import HOST_ONLY, Credentials
from .apps.gate import AppHosts
from .apps.hosts import apps_hosts_of
from .guard import FORM_BYTES, bearer_token, token_in_form
from .http import body_within, editing_headers, error_response

log = logging.getLogger(__name__)

LOOK_SECONDS = 2.0


@dataclass(frozen=True)
class MemberSite:
    """A member's app, and the task in which it lives."""

    agent: Agent
    app: FastAPI
    life: asyncio.Task[None]


class MemberSites:
    """The members' apps. Keeping them up also keeps their agents, and so their reminders, going."""

    def __init__(self, owner: Agent, build: Callable[[Agent], FastAPI]) -> None:
        self._members, self._build = owner.members, build
        self._sites: dict[str, MemberSite] = {}
        self._lock = asyncio.Lock()

    async def app_of(self, member: Member) -> FastAPI:
        agent = await asyncio.to_thread(self._members.agent, member.name)
        if (site := self._sites.get(member.id)) and site.agent is agent:
            return site.app
        async with self._lock:
            if (site := self._sites.get(member.id)) and site.agent is agent:
                return site.app
            await self._end(member.id)
            app = await asyncio.to_thread(self._build, agent)
            self._sites[member.id] = MemberSite(agent, app, asyncio.create_task(_live(app)))
            return app

    async def keep_up(self) -> None:
        """Follow the roster until cancelled."""
        try:
            while True:
                with suppress(EverthreadError):  # The next request says why.
                    await self._follow_roster()
                await asyncio.sleep(LOOK_SECONDS)
        finally:
            await cancel_all([site.life for site in self._sites.values()])

    async def _follow_roster(self) -> None:
        if not ((members := self._members.all()) or self._sites):
            return
        opened = await asyncio.to_thread(self._members.agents)
        for member_id in self._sites.keys() - {each.id for each in self._members.all()}:
            await self._end(member_id)
        for member in members:
            if member.id in opened:
                await self.app_of(member)

    async def _end(self, member_id: str) -> None:
        if site := self._sites.pop(member_id, None):
            await cancel_all([site.life])


async def _live(app: FastAPI) -> None:
    async with app.router.lifespan_context(app):
        await app.state.push.run()


class HouseholdRouter:
    """ASGI middleware around the owner's app, which gets whatever is not a member's."""

    def __init__(self, app: ASGIApp, owner: Agent, sites: MemberSites) -> None:
        self._app, self._owner, self._sites = app, owner, sites
        self._owners_keys = AppHosts(owner)
        self._known: dict[tuple[str, int], Credentials] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        app, member = self._app, None
        try:
            if members := self._owner.members.all():
                visit = HTTPConnection(scope)
                typed, receive = await _typed_token(visit, receive)
                member = self._member_behind(visit, members, typed)
                if typed:
                    send = self._signing_others_out(visit, members, member, send)
                if member:
                    app = await self._sites.app_of(member)
        except EverthreadError as error:
            log.warning("A member cannot be served: %s", error)
            if member:  # Otherwise the owner's guard judges it, so that they are not locked out.
                refusal = error_response(503, "Your agent cannot be opened. Tell the owner.")
                app = refusal if scope["type"] == "http" else WebSocketClose(1013)
        return await app(scope, receive, send)

    def _member_behind(
        self, visit: HTTPConnection, members: list[Member], typed: str
    ) -> Member | None:
        host = visit.headers.get("host", "").lower().partition(":")[0]
        base, token = self._owners_keys.base_of(host), typed or bearer_token(visit)
        for member in members:
            keys = self._keys_of(member)
            if base:
                is_theirs = host in apps_hosts_of(base, self._owner.home.of_member(member.name))
            elif typed:
                is_theirs = keys.is_token(typed) or keys.sessions.has_code(typed)
            elif token:
                is_theirs = keys.is_token(token)
            else:
                is_theirs = bool(keys.session_in(visit))
            if is_theirs:
                return member
        return None

    def _keys_of(self, member: Member) -> Credentials:
        if (key := (member.id, member.revision)) not in self._known:
            self._known[key] = Credentials(self._owner.home.of_member(member.name))
        return self._known[key]

    def _signing_others_out(
        self, visit: HTTPConnection, members: list[Member], chosen: Member | None, send: Send
    ) -> Send:
        """A browser is one person's at a time, and the next must not find the last one's drafts."""
        others = [self._keys_of(each) for each in members if each != chosen]
        if chosen:
            others.append(self._owners_keys)

        def sign_out(headers: MutableHeaders) -> None:
            if "set-cookie" not in headers:  # The sign-in was refused.
                return
            for keys in others:
                if session := keys.session_in(visit):
                    keys.sessions.end(session)
                if visit.cookies.keys() & {keys.cookie_name, HOST_ONLY + keys.cookie_name}:
                    headers.append("Set-Cookie", keys.cookie(HTTPConnection(visit.scope), None))
                    headers["Clear-Site-Data"] = '"storage"'

        return editing_headers(send, sign_out)


async def _typed_token(visit: HTTPConnection, receive: Receive) -> tuple[str, Receive]:
    """What the request signs in with, if it does, and its body to be read again."""
    route = visit.scope.get("method"), visit.scope["path"]
    if route == ("GET", "/"):
        return visit.query_params.get("token", ""), receive
    if route != ("POST", "/sign-in"):
        return "", receive
    body = await body_within(Request(visit.scope, receive), FORM_BYTES) or b""

    async def again() -> Message:
        return {"type": "http.request", "body": body}

    return token_in_form(body), again
