"""The web, MCP servers, skills, images and settings, as tools."""

import asyncio
import logging
import os
import shutil
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from ..config.errors import InputError, SettingsError
from ..config.loading import load_settings
from ..config.paths import Home
from ..config.settings import Settings
from ..config.showing import as_lines, in_force
from ..memory.erasure.erasing import Intent
from ..memory.erasure.plans import Preview
from ..memory.health import Check
from ..tools.images.album import Album
from ..tools.images.painter import Painter
from ..tools.mcp_client.health import check_servers
from ..tools.mcp_client.servers import Servers, ServerStatus
from ..tools.skills.skills import Skills
from ..tools.taint import Section
from ..tools.tool import Tool, ToolContext
from ..tools.web.reader import Reader
from ..tools.web.tools import Web
from .feature import Feature

if TYPE_CHECKING:
    from ..agent.core import Core

log = logging.getLogger(__name__)

_ATTACHMENTS, _SKILLS = "attachments", "skills"
_LIVE_SECTIONS = ("search", "images", "speech", "mcpServers")


class Integrations(Feature):
    def __init__(self, core: "Core") -> None:
        super().__init__(core)
        self.skills = Skills(core.home.root / _SKILLS)
        self.album = Album(core.home.root / _ATTACHMENTS, core.memory.record)
        self._reader = Reader()
        self._settings, self._version = core.settings, self._files_version()

    @cached_property
    def _servers(self) -> Servers:
        return Servers(self.core.home, self.album)

    def settings(self) -> Settings:
        """The agent's, with this part's sections as config.toml has them now."""
        if (version := self._files_version()) != self._version:
            self._version = version
            try:
                saved = load_settings(self.core.home)
            except SettingsError as error:
                log.warning("The earlier settings stay in force. %s", error)
            else:
                live = {name: getattr(saved, name) for name in _LIVE_SECTIONS}
                self._settings = self.core.settings.model_copy(update=live)
        return self._settings

    def settings_text(self, key: str | None = None) -> str:
        """One setting, one section or all, a line each. Secrets are hidden."""
        value = in_force(self.core.home, key)
        return as_lines({key: value} if key else value)

    def set_setting(self, key: str, typed_value: str) -> str:
        """Save a setting, or unset it if the value is empty. Says when that takes effect."""
        from ..config.editing import set_typed, unset

        if typed_value.strip():
            set_typed(self.core.home, key, typed_value.strip())
        else:
            unset(self.core.home, key)
        if (variable := f"EVERTHREAD_{key.upper().replace('.', '__')}") in os.environ:
            return f"Saved {key}, but the variable {variable} overrides it."
        when = (
            "from the next message"
            if key.partition(".")[0] in _LIVE_SECTIONS
            else "after a restart"
        )
        return f"Saved {key}. It applies {when}."

    def mcp_servers(self) -> list[ServerStatus]:
        """Connects to each server that is not disabled, and says what it offers."""
        return self.core.loop.run(self._servers.check(self.settings().mcpServers))

    def mcp_notices(self) -> list[str]:
        """Which servers are down or need a sign-in, and which tools are left out, as last seen."""
        return list(self._servers.notices())

    def start_sign_in(self, server: str) -> str:
        """Begin an OAuth sign-in to an MCP server. Gives the address that the owner must open."""
        return self.core.loop.run(self._servers.start_sign_in(self.settings().mcpServers, server))

    def finish_sign_in(self, server: str, address: str = "", *, wait: bool = False) -> ServerStatus:
        """`address` is where the browser ended. One on this machine needs none; `wait` for it."""
        wanted = self.settings().mcpServers
        return self.core.loop.run(self._servers.finish_sign_in(wanted, server, address, wait=wait))

    def sign_out(self, server: str) -> str:
        """Delete an MCP server's tokens, and say whether they were revoked too."""
        if self.core.loop.run(self._servers.sign_out(self.settings().mcpServers, server)):
            return f"Signed out of {server}."
        return f"Signed out of {server}, but it did not revoke the access. Do that on its site."

    async def prepare(self) -> None:
        await self._servers.prepare((await asyncio.to_thread(self.settings)).mcpServers)

    def tools(self) -> Iterator[Tool]:
        settings = self._settings
        yield from Web(settings.search, self._reader).tools()
        yield Tool.of(
            self.config_read, risk="read", external=False, repeatable=True, result_chars=8_000
        )
        yield Tool.of(self.config_write, risk="destructive", external=False)
        if self.skills.all():
            yield Tool.of(self.skill_load, risk="read", external=False, result_chars=16_000)
        if settings.images.name:
            # Like a search, it goes only to a server that the owner chose.
            yield Tool.of(
                Painter(settings, self.album).image_create, risk="contained", external=False
            )
        yield from self._servers.tools()

    def prompt(self) -> Section:
        locked = (
            f"The MCP server {name} has no tools until the owner signs in to it: with "
            f"`everthread mcp-servers sign-in {name}`, or under Settings in the dashboard."
            for name in self._servers.locked()
        )
        text = "\n".join(filter(None, [*locked, self.skills.listing()]))
        return Section(text, "owner", needs_tools=True)

    def config_read(self, context: ToolContext, key: str = "") -> str:
        """Show your settings, or one section or dotted key. Secrets are hidden."""
        _require_owner(context)
        return self.settings_text(key or None)

    def config_write(self, context: ToolContext, key: str, value: str | bool | int | float) -> str:
        """Change a setting that the owner asks to. An empty value restores the default."""
        _require_owner(context)
        return self.set_setting(key, str(value).lower() if isinstance(value, bool) else str(value))

    def skill_load(self, context: ToolContext, name: str, file: str = "") -> str:
        """Read one of the listed skills, or a file that it refers to."""
        skill = self.skills.get(name)
        return skill.file(file) if file else skill.instructions()

    def preview_forgetting(self, plan: Preview) -> None:
        folder = self.skills.folder
        texts = {
            path.relative_to(folder).as_posix(): path.read_text(encoding="utf-8", errors="ignore")
            for path in folder.rglob("*")
            if path.is_file()
        }
        plan.note_files(
            "Skills are not changed, but for one drafted from what is erased.", texts, always=False
        )

    def erase(self, intent: Intent) -> None:
        self.album.erase(intent.items)

    def tidy_up(self) -> None:
        self.album.sweep()
        self._reader.drop_reports()

    async def stop(self) -> None:
        await self._servers.close()

    @staticmethod
    def clone(source: Home, copy: Home) -> None:
        for name in (_ATTACHMENTS, _SKILLS):
            if (source.root / name).is_dir():
                shutil.copytree(source.root / name, copy.root / name, True, dirs_exist_ok=True)

    @staticmethod
    def examine(home: Home, settings: Settings) -> Iterator[Check]:
        for problem in Skills(home.root / _SKILLS).problems():
            yield Check("skills", "fault", problem)
        if settings.search.chosen == "brave" and not settings.search.api_key:
            yield Check("search", "fault", "Brave needs search.api_key.")
        if settings.search.chosen == "searxng" and not settings.search.base_url:
            yield Check("search", "fault", "SearXNG needs search.base_url.")
        yield from check_servers(home, settings.mcpServers)

    def _files_version(self) -> list[tuple[int, int, int]]:
        homes = (self.core.home, self.core.home.parent)
        states = (home.config.stat() for home in homes if home and home.config.exists())
        return [(each.st_mtime_ns, each.st_size, each.st_ino) for each in states]


def _require_owner(context: ToolContext) -> None:
    """The policy lets a job read, but the settings are the owner's alone."""
    if context.run.terms.driver != "owner":
        raise InputError("Only the owner may see or change the settings.")
