"""The owner's own sign-in to a site, and the cookies that are kept from it."""

import json
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from ...config.errors import InputError
from ...config.paths import Home, write_private
from .chromium import Chromium
from .tab import BrowserStep, BrowserTab, site_of, web_address
from .tree import BUTTONS, FIELDS

_State = Any
"""Playwright's storage state: `cookies`, and `origins` with what each has stored."""


class SignIns:
    """A file for each site. They are keys, so no export, backup or clone has them."""

    def __init__(self, home: Home) -> None:
        self._folder = home.root / "browser"

    def sites(self) -> list[str]:
        return sorted(unquote(path.stem) for path in self._files())

    def version(self) -> list[tuple[str, int]]:
        """It changes whenever any process signs in or out."""
        return [(path.name, path.stat().st_mtime_ns) for path in self._files()]

    def state(self) -> _State:
        """All of them together. Where two share a cookie, the newer one counts."""
        states = [self._read(path) for path in self._files()]
        origins = {each["origin"]: each for state in states for each in state["origins"]}
        cookies = [each for state in states for each in state["cookies"]]
        return {"cookies": cookies, "origins": [*origins.values()]}

    def save(self, site: str, state: _State) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        write_private(self._path(site), json.dumps(state))

    def renew(self, state: _State) -> None:
        """Keep what those sites have changed since, and nothing of any other site's."""
        for path in self._files():
            old = self._read(path)
            new = {}
            for part, key in (("cookies", "domain"), ("origins", "origin")):
                own = {each[key] for each in old[part]}
                new[part] = [each for each in state[part] if each[key] in own]
            if new != old:
                self.save(unquote(path.stem), new)

    def remove(self, site: str) -> None:
        if not (path := self._path(site)).exists():
            raise InputError(f"You are not signed in to {site}.")
        path.unlink()

    def _path(self, site: str) -> Path:
        return self._folder / f"{quote(site, safe='')}.json"

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("http*.json"), key=lambda path: path.stat().st_mtime_ns)

    def _read(self, path: Path) -> _State:
        try:
            return json.loads(path.read_text(encoding="utf-8"))
        except ValueError:
            site = unquote(path.stem)
            raise InputError(f"The sign-in to {site} is damaged. Sign out of it.") from None


@dataclass(frozen=True)
class SignInControl:
    """A field or a button of the site's page."""

    label: str
    name: str
    is_password: bool = False


@dataclass(frozen=True)
class SignInPage:
    """The site's page, for an interface to show as a form of its own."""

    url: str
    text: str
    screenshot: bytes
    fields: list[SignInControl]
    buttons: list[SignInControl]


class SignInSession:
    """A sign-in under way, in a browser that no tool can reach and of which nothing is recorded."""

    def __init__(self, url: str) -> None:
        self.url = web_address(url)
        self.held = AsyncExitStack()

    async def start(self, chromium: Chromium) -> None:
        self._profile = await chromium.new_profile()
        self._tab = await BrowserTab.new(self._profile, chromium.proxy)
        await self._tab.open(self.url)

    async def page(self) -> SignInPage:
        tab = self._tab
        text, fields, buttons = await tab.read(), [], []
        for label, each in tab.tree.elements.items():
            if each.role in FIELDS:
                with suppress(InputError):  # It has gone since.
                    is_password = await tab.is_password(label)
                    fields.append(SignInControl(label, each.name or "Text", is_password))
            elif each.name and each.role in (*BUTTONS, "generic"):
                buttons.append(SignInControl(label, each.name))
        buttons.sort(key=lambda each: not each.label.startswith("button"))
        return SignInPage(tab.tree.url, text, await tab.screenshot(), fields, buttons)

    async def submit(self, typed: dict[str, str], button: str) -> None:
        """Fill in the fields, by label, and click the button. With none, Enter is pressed."""
        steps = [BrowserStep(do="type", element=k, text=v) for k, v in typed.items() if v]
        if button:
            steps.append(BrowserStep(do="click", element=button))
        elif steps:
            steps.append(BrowserStep(do="press", element=steps[-1].element, text="Enter"))
        for step in steps:
            await self._tab.act(step)

    async def save(self, sign_ins: SignIns) -> str:
        from playwright.async_api import Error

        try:
            state = await self._profile.storage_state(indexed_db=True)
        except Error:
            raise InputError("The browser was closed too early. Sign in again.") from None
        if not any(state.values()):
            raise InputError("The site has stored no sign-in, so nothing was kept.")
        sign_ins.save(site := site_of(self.url), state)
        return site
