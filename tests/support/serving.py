"""The real server on a loopback port, and Chromium to look at it with."""

import shutil
import threading
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
from fastapi import FastAPI
from helpers import eventually, missing

from everthread.ui.access import owner_token
from everthread.ui.server import WebServer, listen

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@dataclass
class Served:
    url: str
    token: str
    app: FastAPI
    client: httpx.Client
    """Sends the token. Its addresses are relative to the server."""

    @property
    def link(self):
        return f"{self.url}/?token={self.token}"

    @property
    def headers(self):
        return {"Authorization": f"Bearer {self.token}"}


@contextmanager
def serving(agent):
    server, listener = WebServer(agent), listen("127.0.0.1", 0)
    url, token = f"http://127.0.0.1:{listener.getsockname()[1]}", owner_token(agent)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        eventually(lambda: server.started or not thread.is_alive())
        assert server.started, "the server did not start"
        with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
            served = Served(url, token, server.app, client)
            client.headers.update(served.headers)
            yield served
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def chromium(*flags):
    from playwright.sync_api import expect, sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        missing("Install Chromium to run the browser tests.")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*QUIET, *flags])
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def browsing(served, tab=None, flags=(), **options):
    """A signed-in Playwright page. It fails if the page threw, or asked another host for anything.

    The options are those of Playwright's `new_page`, such as `viewport` and `color_scheme`.
    """
    with chromium(*flags) as browser:
        page = browser.new_page(**{"viewport": {"width": 1440, "height": 900}, **options})
        page.set_default_timeout(90_000)
        asked, thrown = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", lambda error: thrown.append(error.stack or error.message))
        page.goto(served.link)
        if tab:
            open_tab(page, tab)
        yield page
        ours = (f"{served.url}/", "data:", "blob:")
        foreign = [url for url in asked if not url.startswith(ours)]
        assert foreign == [], foreign
        assert thrown == [], thrown


def open_tab(page, title):
    """Clicks the tab, and gives its panel."""
    page.get_by_role("tab", name=title, exact=True).first.click()
    return page.locator(f"#tab-{title.lower()}")
