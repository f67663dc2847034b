"""Finds the installed Chromium, and runs it behind the checking proxy."""

import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...config.browser import BrowserSettings
from ...config.errors import InputError, one_line
from ...config.paths import user_path
from ...config.settings import Settings
from .proxy import CheckingProxy

if TYPE_CHECKING:
    from playwright.async_api import Browser, BrowserContext

_PROGRAMS = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "microsoft-edge"),
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
)
# Each closes a way past the proxy: UDP, and look-ups of Chromium's own.
_FLAGS = (
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
# Only pages get the real proxy, so that Chromium's own calls to its maker go nowhere.
_DEAD_PROXY = "socks5://nowhere.invalid:1080"
_NO_AUTOFILL = "--autofill-server-url=https://autofill.invalid/"
# The others may hold keys.
_VARIABLES = (
    *("PATH", "HOME", "LANG", "TMPDIR", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY"),
    *("XDG_RUNTIME_DIR", "SYSTEMROOT", "TEMP", "TMP", "LOCALAPPDATA", "USERPROFILE"),
)


def find_chromium(settings: BrowserSettings) -> str:
    if settings.path:
        if not (found := shutil.which(user_path(settings.path))):
            raise InputError(f"browser.path is {settings.path}, which is no program.")
        return str(found)
    if not (found := next(filter(None, map(shutil.which, _PROGRAMS)), None)):
        raise InputError(
            "No Chromium or Chrome was found. Install one (`sudo apt install chromium`), or give "
            "its place in browser.path."
        )
    return found


def is_sandboxed(settings: BrowserSettings) -> bool:
    """Whether Chromium keeps pages in its own sandbox, which it cannot do for root."""
    return settings.sandbox and not (sys.platform == "linux" and os.geteuid() == 0)


@dataclass(frozen=True)
class Chromium:
    """A running browser."""

    browser: "Browser"
    proxy: CheckingProxy
    proxy_url: str
    zone: str

    async def new_profile(self, state: Any = None) -> "BrowserContext":
        """A profile in memory, so that no history, cache or typed text reaches the disk."""
        return await self.browser.new_context(
            proxy={"server": self.proxy_url, "bypass": "<-loopback>"},
            storage_state=state,
            accept_downloads=False,
            timezone_id=self.zone,
        )


@asynccontextmanager
async def run_chromium(
    settings: Callable[[], Settings], *, window: bool = False
) -> AsyncIterator[Chromium]:
    from playwright.async_api import Error, async_playwright

    chosen = settings().browser
    program = find_chromium(chosen)
    proxy = CheckingProxy(lambda: settings().search.private_networks)
    async with AsyncExitStack() as held:
        held.push_async_callback(proxy.stop)
        address, playwright = await proxy.start(), await async_playwright().start()
        held.push_async_callback(playwright.stop)
        try:
            browser = await playwright.chromium.launch(
                executable_path=program,
                headless=not window,
                args=[*_FLAGS, _NO_AUTOFILL],
                proxy={"server": _DEAD_PROXY, "bypass": "<-loopback>"},
                chromium_sandbox=is_sandboxed(chosen),
                env={name: os.environ[name] for name in _VARIABLES if name in os.environ},
                handle_sigint=False,
            )
        except Error as error:
            raise InputError(f"{program} did not start. {_cause(error.message)}") from None
        held.push_async_callback(browser.close)
        yield Chromium(browser, proxy, address, str(settings().zone))


def _cause(message: str) -> str:
    if "XServer" in message or "X server" in message:
        return "There is no screen here for its window."
    if "sandboxing failed" in message or "No usable sandbox" in message:
        return "This system denies it a sandbox. To go without, set browser.sandbox to false."
    return one_line(message.partition("\n")[0], 200)
