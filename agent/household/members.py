"""Adds and removes a household's members, and keeps their agents open."""

import logging
import secrets
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, Protocol, TypeVar

from pydantic import ValidationError

from ...config.errors import EverthreadError, InputError
from ...config.loading import load_settings
from ...config.members import (
    GRANTS,
    MCP_GRANT,
    Member,
    changing_roster,
    read_roster,
    require_owner,
)
from ...config.paths import Home, write_private
from .sharing import SharedSpace

log = logging.getLogger(__name__)


class Closable(Protocol):
    """An agent, as far as keeping it open needs."""

    def close(self) -> None: ...


A = TypeVar("A", bound=Closable)


class Members(Generic[A]):
    """The household as the owner runs it, as `agent.members`."""

    def __init__(self, home: Home, open_agent: Callable[[Home], A], shared: SharedSpace) -> None:
        self._home, self._open_agent, self._shared = home, open_agent, shared
        self._open: dict[str, tuple[Member, A]] = {}
        self._troubles: dict[str, str] = {}
        self._lock, self._is_closed = threading.RLock(), False

    def all(self) -> list[Member]:
        """The members. A member's or a forked agent has none."""
        return read_roster(self._home).members if self._home == self._home.install else []

    def get(self, name: str) -> Member:
        require_owner(self._home, "see to the members")
        return read_roster(self._home).get(name)

    def add(self, name: str) -> Member:
        with changing_roster(self._home) as roster:
            member = Member(name=roster.unused(name))
            home = self._home.of_member(member.name)
            shutil.rmtree(home.root, ignore_errors=True)  # What a removal that was cut off left.
            home.create()
            write_private(home.token, secrets.token_urlsafe(32))
            roster.members.append(member)
        return member

    def name_owner(self, name: str) -> None:
        """Say what the members call the owner."""
        with changing_roster(self._home) as roster:
            if name.strip() != roster.owner:
                roster.owner = roster.unused(name)

    def token(self, name: str, *, new: bool = False) -> str:
        """Their token. A `new` one ends the old, and signs their devices out."""
        path = self._home.of_member(self.get(name).name).token
        if new or not path.exists():
            with changing_roster(self._home) as roster:
                write_private(path, secrets.token_urlsafe(32))
                roster.get(name).revision += 1
        return path.read_text(encoding="utf-8-sig").strip()

    def grantable(self) -> dict[str, str]:
        """Each grant, with what it lets a member do."""
        servers = load_settings(self._home).mcpServers
        return GRANTS | {MCP_GRANT + name: f"use your MCP server {name}" for name in servers}

    def grant(self, name: str, *grants: str, revoke: bool = False) -> Member:
        with changing_roster(self._home) as roster:
            member, known = roster.get(name), self.grantable()
            if unknown := set(grants) - {*known, *member.grants}:
                raise InputError(f"{min(unknown)!r} is no grant. There are: {', '.join(known)}.")
            held = set(member.grants)
            member.grants = sorted(held.difference(grants) if revoke else held.union(grants))
            member.revision += 1
        return member

    def set_budget(
        self, name: str, tokens: int | None = None, dollars: float | None = None
    ) -> Member:
        """What they may spend on the owner's model in a day. It holds at once."""
        given = {"tokens_per_day": tokens, "dollars_per_day": dollars}
        with changing_roster(self._home) as roster:
            old = roster.get(name)
            try:
                new = Member(**old.model_dump() | {k: v for k, v in given.items() if v is not None})
            except ValidationError:
                raise InputError("A budget is a number, and is not below 0.") from None
            roster.members[roster.members.index(old)] = new
        return new

    def restart(self, name: str) -> None:
        """Have their agent opened anew wherever it is served, so that its settings apply."""
        with changing_roster(self._home) as roster:
            roster.get(name).revision += 1

    def remove(self, name: str) -> Member:
        """Erase all that is theirs, and the others' copies of what they shared."""
        from ...tools.sandbox.container import remove_volumes

        with changing_roster(self._home) as roster:
            member = roster.get(name)
            roster.members.remove(member)
        home = self._home.of_member(member.name)
        self._close_outdated(self.all())
        for each in (home, *map(home.fork, home.fork_names())):
            remove_volumes(each)
        shutil.rmtree(home.root, ignore_errors=True)
        self._shared.drop_person(member.id)
        return member

    def agent(self, name: str) -> A:
        """Their agent, which stays open as long as the owner's, or until it is outdated."""
        with self._lock:
            member = self.get(name)
            self._close_outdated(self.all())
            if self._is_closed:
                raise InputError("The server is stopping.")
            if member.id not in self._open:
                self._open[member.id] = member, self._open_agent(self._home.of_member(member.name))
            return self._open[member.id][1]

    def agents(self) -> dict[str, A]:
        """Everyone's agent that can be opened, by the member's id."""
        found, members = {}, self.all()
        self._close_outdated(members)
        for member in members:
            try:
                found[member.id] = self.agent(member.name)
            except EverthreadError as error:
                if self._troubles.get(member.id) != str(error):
                    log.warning("%s's agent cannot be opened: %s", member.name, error)
                self._troubles[member.id] = str(error)
        return found

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            while self._open:
                self._open.popitem()[1][1].close()

    def _close_outdated(self, members: list[Member]) -> None:
        revisions = {each.id: each.revision for each in members}
        with self._lock:
            for member, agent in list(self._open.values()):
                if revisions.get(member.id) == member.revision:
                    continue
                del self._open[member.id]
                with suppress(EverthreadError, OSError):  # Another process may have removed it.
                    agent.close()
                if all(each.name != member.name for each in self.all()):
                    shutil.rmtree(self._home.of_member(member.name).root, ignore_errors=True)
