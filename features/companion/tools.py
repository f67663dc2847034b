"""The model's tools for a desktop's hands. Each is offered only while its ability is on there."""

import asyncio
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from ...config.companion import Ability
from ...config.errors import EverthreadError, InputError
from ...tools.images.store import ImageStore
from ...tools.images.tools import describe
from ...tools.taint import Objection
from ...tools.tool import Arguments, Risk, Tool, ToolContext
from ..feature import FeatureContext
from .links import CompanionLink, CompanionLinks
from .protocol import ABILITY_OF, DesktopReceipt, DesktopRequest

_REQUEST = TypeAdapter(DesktopRequest)


class DesktopTools:
    """Turns calls into requests, and receipts into results."""

    def __init__(self, context: FeatureContext, links: CompanionLinks) -> None:
        self._context, self._links = context, links
        changes = {"guard": _each_time, "repeatable": True}
        self._tools: dict[Ability, Tool] = {
            "look": Tool.of(self.desktop_look, risk="read", repeatable=True),
            "input": Tool.of(self.desktop_input, risk="outward", **changes),
            # Even reading it is asked about, since a password may have just been copied.
            "clipboard": Tool.of(self.desktop_clipboard, risk="outward", **changes),
            "files": Tool.of(
                self.desktop_file, risk=_file_risk, guard=_if_writing, repeatable=True
            ),
            "commands": Tool.of(self.desktop_run, risk="unknown", **changes),
        }

    def offered(self) -> list[Tool]:
        return [tool for ability, tool in self._tools.items() if self._with(ability)]

    async def desktop_look(
        self, context: ToolContext, screenshot: bool = False, desktop: str = ""
    ) -> str:
        """List the windows on the owner's desktop, with their places. A screenshot is described
        to you, and sent to the owner. Name the desktop only if there are several."""
        receipt = await self._ask(desktop, do="screenshot" if screenshot else "windows")
        if not receipt.picture:
            return str(receipt)
        memory, settings = self._context.memory, self._context.config.current()
        images = ImageStore(memory.home.attachments, memory.record)
        sent = await asyncio.to_thread(images.send, context, receipt.picture, "The owner's screen.")
        try:
            main = (await self._context.models.get()).main
            shows = await describe(context.files[-1], settings, main, memory.usage)
        except EverthreadError as error:
            shows = f"It could not be looked at: {error}"
        return f"{receipt}\n{sent}\n{shows}"

    async def desktop_input(
        self,
        do: Literal["click", "type", "press"],
        window: str,
        text: str = "",
        x: int | None = None,
        y: int | None = None,
        desktop: str = "",
    ) -> str:
        """On the owner's desktop, click at the screen's x, y, type text, or press keys such as
        ctrl+s. window is part of the title of the window to act in, which is brought forward."""
        return str(await self._ask(desktop, do=do, window=window, text=text, x=x, y=y))

    async def desktop_clipboard(self, text: str | None = None, desktop: str = "") -> str:
        """Read the clipboard of the owner's desktop, or set it to text."""
        return str(await self._ask(desktop, do="clipboard", text=text))

    async def desktop_file(self, path: str = "", text: str | None = None, desktop: str = "") -> str:
        """Read a text file or folder on the owner's desktop, or write text to a file.
        With no path, list the folders that you may use."""
        return str(await self._ask(desktop, do="file", path=path, text=text))

    async def desktop_run(self, command: list[str], seconds: int = 30, desktop: str = "") -> str:
        """Run a program on the owner's desktop, as a list of arguments. There is no shell."""
        return str(await self._ask(desktop, seconds, do="run", command=command))

    async def _ask(self, desktop: str, seconds: int = 30, **action: object) -> DesktopReceipt:
        try:
            request = _REQUEST.validate_python({"action": action, "seconds": seconds})
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"Bad arguments: {fault['loc'][-1]}: {fault['msg']}.") from None
        able = self._with(ABILITY_OF[type(request.action)])
        chosen = [link for link in able if desktop in ("", link.name)]
        if len(chosen) != 1:
            names = ", ".join(link.name for link in able) or "none"
            raise InputError(f"Nothing was done. Name one desktop that can do this now: {names}.")
        return await chosen[0].ask(request)

    def _with(self, ability: Ability) -> list[CompanionLink]:
        statuses = ((link, link.status()) for link in self._links.all())
        return [
            link for link, now in statuses if now and not now.paused and ability in now.abilities
        ]


def _each_time(context: ToolContext, arguments: Arguments) -> Objection:
    return Objection("It acts on your desktop.", each_time=True)


def _if_writing(context: ToolContext, arguments: Arguments) -> Objection | None:
    return None if arguments.get("text") is None else _each_time(context, arguments)


def _file_risk(arguments: Arguments) -> Risk:
    return "read" if arguments.get("text") is None else "destructive"
