"""One tab: it opens a page, reads it, and acts on what it has read."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel

from ...config.errors import InputError, one_line
from .proxy import CheckingProxy
from .tree import PageTree

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Dialog, Locator, Page, Request

OPEN_SECONDS, ACT_SECONDS = 30, 5
PAGE_CHARS = 200_000

_QUIET_SECONDS, _SETTLE_SECONDS = 0.5, 5
_STUCK_SECONDS = 60
_NOTICES = 5
_DEFAULT_PORTS = {"http": 80, "https": 443}
_VALUES = "fields => fields.map(each => each.value.trim().replace(/\\s+/g, ' '))"
_IS_PASSWORD = "field => (field.control || field).type === 'password'"


class BrowserStep(BaseModel, extra="forbid"):  # A docstring would be sent with each request.
    do: Literal["click", "type", "select", "press"]
    element: str
    text: str = ""


def web_address(url: str) -> str:
    """With the scheme that a bare name stands for. Anything but the web is refused."""
    url = url.strip() if "://" in url else f"https://{url.strip()}"
    site_of(url)
    return url


def site_of(url: str) -> str:
    """The origin, such as https://example.org."""
    # A browser ends a host's name at a backslash, and Python does not.
    with suppress(ValueError):
        parts = urlsplit(url.replace("\\", "/"))
        if parts.scheme in _DEFAULT_PORTS and parts.hostname:
            host = parts.netloc.rpartition("@")[2].lower()
            is_default = parts.port == _DEFAULT_PORTS[parts.scheme]
            return f"{parts.scheme}://{host.rpartition(':')[0] if is_default else host}"
    raise InputError("Only http:// and https:// addresses can be opened.")


class BrowserTab:
    """It follows a page into any window that the page opens, and back."""

    def __init__(self, page: "Page", proxy: CheckingProxy) -> None:
        self.tree = PageTree()
        self._proxy, self._page_of_tree = proxy, page
        self._pages: list[Page] = []
        self._loading: set[Request] = set()
        self._last_request = 0.0
        self._notices: list[str] = []
        self._is_acting = False
        self._follow(page)

    @classmethod
    async def new(cls, profile: "BrowserContext", proxy: CheckingProxy) -> Self:
        return cls(await profile.new_page(), proxy)

    @property
    def is_open(self) -> bool:
        return any(not page.is_closed() for page in self._pages)

    @property
    def page(self) -> "Page":
        if not self.is_open:
            raise InputError("The page was closed. Open it again.")
        return next(page for page in reversed(self._pages) if not page.is_closed())

    async def open(self, url: str) -> None:
        async with self._explained():
            answer = await self.page.goto(
                web_address(url), wait_until="domcontentloaded", timeout=OPEN_SECONDS * 1000
            )
            if answer and answer.status >= 400:
                self._notices.append(f"The site answered {answer.status}.")
            await self._settle()

    async def read(self, find: str = "") -> str:
        """The page as text, or the lines around `find`. Its elements can then be acted on."""
        from playwright.async_api import Error

        async with self._explained():
            page, passwords = self.page, set()
            nodes = await page.aria_snapshot_json(mode="ai", timeout=OPEN_SECONDS * 1000)
            for frame in (each for each in page.frames if each.url):
                with suppress(Error):  # The frame has gone.
                    passwords.update(await frame.eval_on_selector_all("[type=password]", _VALUES))
            self.tree, self._page_of_tree = PageTree(page.url), page
            self.tree.add(nodes, passwords - {""})
            head = [f"url: {page.url}", f"title: {await page.title()}", *self._notices[:_NOTICES]]
        self._notices.clear()
        lines = (self.tree.matching(find) or ["[No line has that.]"]) if find else self.tree.lines
        text = "\n".join([*head, *lines])
        if len(text) > PAGE_CHARS:
            return f"{text[:PAGE_CHARS]}\n[The rest was cut off. `find` searches all of it.]"
        return text

    async def check_target(self, url: str, label: str) -> None:
        """Refuse an element that is not on the page, and of the site, that the owner approved."""
        async with self._explained():
            handle = await self._locate(label).element_handle(timeout=ACT_SECONDS * 1000)
            frame = await handle.owner_frame()
        while frame and frame.url.startswith("about:"):
            frame = frame.parent_frame
        if not frame:
            raise InputError(f"{label} is no longer there.")
        if url not in (self.tree.url, frame.url) or site_of(frame.url) != site_of(url):
            raise InputError(f"{label} belongs to another page or frame: {frame.url}")

    async def is_password(self, label: str) -> bool:
        async with self._explained():
            return await self._locate(label).evaluate(_IS_PASSWORD, timeout=ACT_SECONDS * 1000)

    async def act(self, step: BrowserStep) -> None:
        target, timeout = self._locate(step.element), ACT_SECONDS * 1000
        self._is_acting = True
        try:
            async with self._explained():
                match step.do:
                    case "click":
                        # A click that has been made must not fail for the next page's slowness.
                        await target.click(timeout=timeout, no_wait_after=True)
                    case "type":
                        await target.fill(step.text, timeout=timeout)
                    case "select":
                        await target.select_option(step.text, timeout=timeout)
                    case "press":
                        await target.press(step.text, timeout=timeout, no_wait_after=True)
                await self._settle()
        finally:
            self._is_acting = False

    async def screenshot(self) -> bytes:
        async with self._explained():
            return await self.page.screenshot(timeout=OPEN_SECONDS * 1000)

    async def close(self) -> None:
        for page in self._pages:
            await page.close()

    def _follow(self, page: "Page") -> None:
        self._pages.append(page)
        page.on("popup", self._follow)
        page.on("dialog", self._answer)
        page.on("crash", lambda crashed: crashed.close())
        page.on("request", self._began)
        page.on("requestfinished", self._ended)
        page.on("requestfailed", self._ended)

    def _began(self, request: "Request") -> None:
        self._loading.add(request)

    def _ended(self, request: "Request") -> None:
        self._loading.discard(request)
        self._last_request = time.monotonic()

    async def _answer(self, dialog: "Dialog") -> None:
        """Confirm what an approved step has begun, and nothing else."""
        is_accepted = self._is_acting or dialog.type == "beforeunload"
        answer = "accepted" if is_accepted else "dismissed"
        self._notices.append(f"A dialog was {answer}: {one_line(dialog.message, 300)}")
        await (dialog.accept() if is_accepted else dialog.dismiss())

    async def _settle(self) -> None:
        """Wait until the page has stopped loading things, or for a while if it never does."""
        began = self._last_request = time.monotonic()
        while self._loading or time.monotonic() < self._last_request + _QUIET_SECONDS:
            is_leaving = any(each.is_navigation_request() for each in self._loading)
            if time.monotonic() > began + (OPEN_SECONDS if is_leaving else _SETTLE_SECONDS):
                self._loading.clear()
                return
            await asyncio.sleep(0.05)

    def _locate(self, label: str) -> "Locator":
        if not (element := self.tree.elements.get(label)):
            raise InputError(f"The page has no {label}. Name it exactly as it was last shown.")
        return self._page_of_tree.locator(f"aria-ref={element.ref}")

    @asynccontextmanager
    async def _explained(self) -> AsyncIterator[None]:
        """Rewords Playwright's errors, whose logs quote what was typed."""
        from playwright.async_api import Error

        refusals = self._proxy.refusals
        try:
            async with asyncio.timeout(_STUCK_SECONDS):
                yield
        except TimeoutError:
            await self.close()
            raise InputError("The page hung, and was closed.") from None
        except Error as error:
            cause = one_line(error.message.partition("\n")[0].partition(": ")[2], 200)
            if "ERR_SOCKS" in cause and self._proxy.refusals > refusals:
                cause = "it leads to a private address, which is refused"
            elif "ERR_SOCKS" in cause:
                cause = "the site cannot be reached"
            elif "Download is starting" in cause:
                cause = "that is a file and no page. web_fetch reads documents"
            raise InputError(f"The browser could not do it: {cause.rstrip('.')}.") from None
        if self._proxy.refusals > refusals:
            self._notices.append("A request to a private address was refused.")
