"""The browser's tools, its set-up, and the owner's sign-ins."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property, partial

from ...config.browser import BrowserSettings
from ...config.errors import EverthreadError, InputError
from ...config.event_loop import EventLoopThread
from ...config.health import Check
from ...config.members import is_granted, require_owner
from ...config.paths import Home
from ...config.settings import Settings
from ...tools.images.store import ImageStore
from ...tools.images.tools import describe
from ...tools.tool import Arguments, Tool, ToolContext
from ..feature import Feature, FeatureContext, Periodic
from .chromium import find_chromium, is_sandboxed, run_chromium
from .session import BrowserSession
from .sign_ins import SignInPage, SignIns, SignInSession
from .tab import BrowserStep, BrowserTab, site_of, web_address

IDLE_SECONDS = 1_800
STEPS = 30

_RESULT_CHARS = 6_000
_TEST_PAGE = "<script>document.write('<button>It ' + 'runs</button>')</script>"
_NO_PASSWORDS = (
    "You never type passwords. Ask the owner to sign in, under Settings, Browser in the "
    "dashboard or with `everthread browser sign-in ADDRESS`, and not to send you the password."
)


class WebBrowser(Feature):
    """Pages that need JavaScript, clicks or forms, as `agent.browser`."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self._settings, self._loop = context.config.current, context.loop
        self._sign_ins = SignIns(self.memory.home)
        self._session = BrowserSession(self._settings, self._sign_ins)
        self._signing_in: SignInSession | None = None
        self._last_used: float | None = None

    @property
    def settings(self) -> BrowserSettings:
        return self._settings().browser

    def set_up(self, path: str = "") -> str:
        """Test the browser, and turn it on if it works. `path` is its program, if not on PATH."""
        require_owner(self.memory.home, "set the browser up, and grant it")
        now = self._settings()
        tried = now.browser.model_copy(update={"path": path or now.browser.path})
        version = self._loop.run(_test(now.model_copy(update={"browser": tried})))
        if path:
            self.context.config.set("browser.path", path)
        self.context.config.set("browser.enabled", "true")
        return f"The browser works: {find_chromium(tried)}, version {version}."

    def turn_off(self) -> None:
        self.context.config.set("browser.enabled", "false")
        self._loop.run(self.stop())

    def signed_in(self) -> list[str]:
        """The sites that the owner has signed in to."""
        return self._sign_ins.sites()

    def start_sign_in(self, url: str, *, window: bool = False) -> None:
        """Open a site for the owner: in a window, or to be shown by `sign_in_page`."""
        self._loop.run(self._start_sign_in(SignInSession(url), window))

    def sign_in_page(self) -> SignInPage | None:
        """What the site shows now, if a sign-in is under way."""
        return self._loop.run(self._signing_in.page()) if self._signing_in else None

    def submit_sign_in(self, typed: dict[str, str], button: str = "") -> None:
        """Fill in that page's fields, by their labels, and click a button or press Enter."""
        self._loop.run(self._sign_in().submit(typed, button))

    def finish_sign_in(self) -> str:
        """Keep the site's cookies, and return its name."""
        site = self._loop.run(self._sign_in().save(self._sign_ins))
        self.cancel_sign_in()
        return site

    def cancel_sign_in(self) -> None:
        self._loop.run(self._end_sign_in())

    def sign_out(self, url: str) -> None:
        """Delete a site's cookies. The site itself is not told."""
        self._sign_ins.remove(site_of(web_address(url)))
        self._loop.run(self._session.stop())

    def tools(self) -> list[Tool]:
        return self._tools if self.settings.enabled else []

    async def browser_open(self, context: ToolContext, url: str) -> str:
        """Open a page in your browser, if it needs scripts, clicks or the owner's sign-in."""
        url, self._last_used = web_address(url), time.monotonic()
        async with self._session.tab(context.run.thread_id, create=True) as tab:
            await tab.open(url)
            return await tab.read()

    async def browser_read(
        self, context: ToolContext, find: str = "", screenshot: bool = False
    ) -> str:
        """Read the open page again, or only around `find`, with links' addresses.
        A screenshot is described to you, and sent to the owner."""
        self._last_used = time.monotonic()
        async with self._session.tab(context.run.thread_id) as tab:
            if not screenshot:
                return await tab.read(find)
            image, url = await tab.screenshot(), tab.page.url
        images = ImageStore(self.memory.home.attachments, self.memory.record)
        sent = await asyncio.to_thread(images.send, context, image, f"A screenshot of {url}")
        try:
            main = (await self.context.models.get()).main
            shows = await describe(context.files[-1], self._settings(), main, self.memory.usage)
        except EverthreadError as error:
            shows = f"It could not be looked at: {error}"
        return f"{sent}\n{shows}"

    async def browser_act(self, context: ToolContext, url: str, steps: list[BrowserStep]) -> str:
        """Act on the open page, whose url you repeat. The owner is asked, so do a whole form at
        once. Copy each element as shown: button 'Send' #e7. text is the words, option or key."""
        if not 0 < len(steps) <= STEPS:
            raise InputError(f"Give 1 to {STEPS} steps.")
        self._last_used = time.monotonic()
        async with self._session.tab(context.run.thread_id) as tab:
            for done, step in enumerate(steps):
                try:
                    await tab.check_target(url, step.element)
                    if step.do != "click" and await tab.is_password(step.element):
                        raise InputError(_NO_PASSWORDS)
                    await tab.act(step)
                except InputError as error:
                    progress = f"{done} of {len(steps)} steps were done."
                    raise InputError(f"{progress} {error}\n{await _page_after(tab)}") from None
            return f"Done.\n{await _page_after(tab)}"

    def periodic(self) -> list[Periodic]:
        return [Periodic(self._stop_if_idle, seconds=300, at_start=False)]

    def after_erase(self) -> None:
        if self._last_used is not None:  # An open page may hold the words.
            self._loop.start(self._session.stop())

    async def stop(self) -> None:
        self._last_used = None
        await self._end_sign_in()
        await self._session.stop()

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterator[Check]:
        if not settings.browser.enabled:
            return
        try:
            with closing(EventLoopThread()) as loop:
                version = loop.run(_test(settings))
            sign_ins = SignIns(home)
            sign_ins.state()
        except EverthreadError as error:
            yield Check("browser", "fault", str(error))
            return
        sites = f"; signed in to {', '.join(sign_ins.sites())}" if sign_ins.sites() else ""
        yield Check("browser", "ok", f"{find_chromium(settings.browser)} {version} runs{sites}")
        if not is_sandboxed(settings.browser):
            why = (
                "Everthread runs as root" if settings.browser.sandbox else "browser.sandbox is off"
            )
            yield Check("browser", "note", f"pages run without Chromium's sandbox, since {why}")

    @cached_property
    def _tools(self) -> list[Tool]:
        tool = partial(Tool.of, repeatable=True, result_chars=_RESULT_CHARS, category="a browser")
        return [
            tool(self.browser_open, risk="read", fetches="url", site=_site_of_call),
            tool(self.browser_read, risk="read"),
            # Any click may submit something, and a choice among links can carry data out.
            tool(self.browser_act, risk="outward", site=_site_of_call),
        ]

    def _sign_in(self) -> SignInSession:
        if not self._signing_in:
            raise InputError("No sign-in is under way. Start it again.")
        self._last_used = time.monotonic()
        return self._signing_in

    async def _start_sign_in(self, session: SignInSession, window: bool) -> None:
        if not is_granted(self.memory.home, "browser"):
            raise InputError("The owner of this install has not granted you the browser.")
        await self._end_sign_in()
        self._signing_in, self._last_used = session, time.monotonic()
        try:
            chromium = run_chromium(self._settings, window=window)
            await session.start(await session.held.enter_async_context(chromium))
        except BaseException:
            await self._end_sign_in()
            raise

    async def _end_sign_in(self) -> None:
        session, self._signing_in = self._signing_in, None
        if session:
            await session.held.aclose()

    async def _stop_if_idle(self) -> None:
        if self._last_used is not None and time.monotonic() > self._last_used + IDLE_SECONDS:
            await self.stop()


def _site_of_call(arguments: Arguments) -> str:
    return site_of(web_address(arguments["url"]))


async def _page_after(tab: BrowserTab) -> str:
    """What was done must be told, even if the page cannot be read afterwards."""
    try:
        return await tab.read()
    except InputError as error:
        return f"The page could not be read afterwards. {error}"


async def _test(settings: Settings) -> str:
    """Run a script in the browser, with no network. Gives its version."""
    async with run_chromium(lambda: settings) as chromium:
        tab = await BrowserTab.new(await chromium.new_profile(), chromium.proxy)
        await tab.page.set_content(_TEST_PAGE)
        if "It runs" not in await tab.read():
            raise InputError("The browser started, but did not run a page's script.")
        return chromium.browser.version
