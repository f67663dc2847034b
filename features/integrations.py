"""The web, MCP servers, skills, images and settings, as tools."""

import asyncio
import shutil
from collections.abc import Iterator
from functools import cached_property, partial

from ..config.errors import InputError
from ..config.health import Check
from ..config.paths import Home
from ..config.settings import Settings
from ..memory.erasure.erasing import Intent
from ..memory.erasure.plans import Preview
from ..tools.images.store import ImageStore
from ..tools.images.tools import ImageTools
from ..tools.mcp.servers import McpServers, ServerStatus, check_servers
from ..tools.skills.skills import Skills
from ..tools.taint import Section
from ..tools.tool import Tool, ToolContext
from ..tools.web.reader import WebReader
from ..tools.web.tools import WebTools
from .feature import Feature, FeatureContext


class Integrations(Feature):
    """Tools that reach outside the agent, as `agent.integrations`."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self.skills = Skills(self.memory.home.skills)
        self.images = ImageStore(self.memory.home.attachments, self.memory.record)
        self._reader = WebReader()
        self._config, self._loop = context.config, context.loop
        self._settings = self.memory.settings

    @cached_property
    def _servers(self) -> McpServers:
        return McpServers(self.memory.home, self.images)

    def mcp_servers(self) -> list[ServerStatus]:
        """Connects to each server that is not disabled, and says what it offers."""
        return self._loop.run(self._servers.check(self._config.current().mcpServers))

    def mcp_notices(self) -> list[str]:
        """Which servers are down or need a sign-in, and which tools are left out, as last seen."""
        return list(self._servers.notices())

    def start_sign_in(self, server: str) -> str:
        """Begin an OAuth sign-in to an MCP server. Gives the address that the owner must open."""
        return self._loop.run(
            self._servers.start_sign_in(self._config.current().mcpServers, server)
        )

    def finish_sign_in(self, server: str, address: str = "", *, wait: bool = False) -> ServerStatus:
        """`address` is where the browser ended. One on this machine needs none; `wait` for it."""
        wanted = self._config.current().mcpServers
        return self._loop.run(self._servers.finish_sign_in(wanted, server, address, wait=wait))

    def sign_out(self, server: str) -> str:
        """Delete an MCP server's tokens, and say whether they were revoked too."""
        if self._loop.run(self._servers.sign_out(self._config.current().mcpServers, server)):
            return f"Signed out of {server}."
        return f"Signed out of {server}, but it did not revoke the access. Do that on its site."

    async def before_turn(self) -> None:
        self._settings = await asyncio.to_thread(self._config.current)
        await self._servers.prepare(self._settings.mcpServers)

    def tools(self) -> Iterator[Tool]:
        settings = self._settings
        yield from WebTools(settings.search, self._reader).tools()
        yield from self._config_tools
        if self.skills.all():
            yield self._skill_tool
        if settings.images.name:
            yield ImageTools(settings, self.images).tool()
        yield from self._servers.tools()

    @cached_property
    def _config_tools(self) -> list[Tool]:
        tool = partial(Tool.of, external=False, category="your settings")
        return [
            tool(self.config_read, risk="read", repeatable=True, result_chars=8_000),
            tool(self.config_write, risk="destructive"),
        ]

    @cached_property
    def _skill_tool(self) -> Tool:
        return Tool.of(
            self.skill_load, risk="read", external=False, result_chars=16_000, category="skills"
        )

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
        return self._config.text(key or None)

    def config_write(self, context: ToolContext, key: str, value: str | bool | int | float) -> str:
        """Change a setting that the owner asks to. An empty value restores the default."""
        _require_owner(context)
        return self._config.set(key, str(value).lower() if isinstance(value, bool) else str(value))

    def skill_load(self, context: ToolContext, name: str, file: str = "") -> str:
        """Read one of the listed skills, or a file that it refers to."""
        skill = self.skills.get(name)
        return skill.file(file) if file else skill.instructions()

    def preview_erasure(self, plan: Preview) -> None:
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
        self.images.erase(intent.items)

    def after_erase(self) -> None:
        self.images.sweep()
        self._reader.drop_reports()

    async def stop(self) -> None:
        await self._servers.close()

    @staticmethod
    def clone(source: Home, copy: Home) -> None:
        for name in (source.attachments.name, source.skills.name):
            if (source.root / name).is_dir():
                shutil.copytree(source.root / name, copy.root / name, True, dirs_exist_ok=True)

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterator[Check]:
        for problem in Skills(home.skills).problems():
            yield Check("skills", "fault", problem)
        if settings.search.chosen == "brave" and not settings.search.api_key:
            yield Check("search", "fault", "Brave needs search.api_key.")
        if settings.search.chosen == "searxng" and not settings.search.base_url:
            yield Check("search", "fault", "SearXNG needs search.base_url.")
        yield from check_servers(home, settings.mcpServers)


def _require_owner(context: ToolContext) -> None:
    """The policy lets a job read, but the settings are the owner's alone."""
    if context.run.terms.driver != "owner":
        raise InputError("Only the owner may see or change the settings.")
