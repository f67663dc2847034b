"""The browser that the model uses: started when first needed, with a tab for each thread."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING

from ...config.errors import InputError
from ...config.settings import Settings
from .chromium import Chromium, run_chromium
from .sign_ins import SignIns
from .tab import OPEN_SECONDS, BrowserTab

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext

TABS = 4


class BrowserSession:
    """Does one thing at a time."""

    def __init__(self, settings: Callable[[], Settings], sign_ins: SignIns) -> None:
        self._settings, self._sign_ins = settings, sign_ins
        self._lock, self._held = asyncio.Lock(), AsyncExitStack()
        self._running: tuple[Chromium, BrowserContext] | None = None
        self._tabs: dict[int, BrowserTab] = {}
        self._version: object = None

    @asynccontextmanager
    async def tab(self, thread_id: int, *, create: bool = False) -> AsyncIterator[BrowserTab]:
        async with self._lock:
            is_current = self._version == self._sign_ins.version()
            if self._running and not (is_current and self._running[0].browser.is_connected()):
                await self._stop()
            tab = self._tabs.pop(thread_id, None)
            if not (tab and tab.is_open):
                if not create:
                    raise InputError("No page is open any more. Use browser_open.")
                tab = await self._new_tab()
            self._tabs[thread_id] = tab
            yield tab
            await self._renew_sign_ins()

    async def stop(self) -> None:
        async with self._lock:
            await self._stop()

    async def _new_tab(self) -> BrowserTab:
        if not self._running:
            await self._stop()  # A start may have been cut off.
            self._version, state = self._sign_ins.version(), self._sign_ins.state()
            chromium = await self._held.enter_async_context(run_chromium(self._settings))
            self._running = chromium, await chromium.new_profile(state)
        if len(self._tabs) >= TABS:
            await self._tabs.pop(next(iter(self._tabs))).close()
        chromium, profile = self._running
        return await BrowserTab.new(profile, chromium.proxy)

    async def _renew_sign_ins(self) -> None:
        """Sites replace their tokens as they are used."""
        from playwright.async_api import Error

        if not (self._running and self._version):
            return
        with suppress(Error, TimeoutError):  # The call's result matters more.
            async with asyncio.timeout(OPEN_SECONDS):
                state = await self._running[1].storage_state(indexed_db=True)
            if self._version == self._sign_ins.version():
                self._sign_ins.renew(state)
                self._version = self._sign_ins.version()

    async def _stop(self) -> None:
        self._running, self._tabs = None, {}
        await self._held.aclose()
