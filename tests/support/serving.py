"""The real server on a loopback port, and Chromium to look at it with."""

import json
import shutil
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlencode

import httpx
from fastapi import FastAPI
from helpers import eventually, missing
from websockets.sync.client import connect

from everthread.ui.access import owner_token
from everthread.ui.listening import listen
from everthread.ui.server import WebServer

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
def serving(agent, port=0):
    server, listener = WebServer(agent), listen("127.0.0.1", port)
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
def feed(client, name, headers=None, **query):
    """A page's feed. Gives a function that reads on until the page's state meets a condition."""
    url = client.base_url.join(f"/ui/feed/{name}").copy_with(scheme="ws", params=query)
    headers, state = headers or {"Authorization": client.headers["Authorization"]}, {}
    with connect(str(url), additional_headers=headers, proxy=None, max_size=None) as socket:

        def until(condition):
            while True:
                state.update(json.loads(socket.recv(120)))
                if condition(state):
                    return state

        yield until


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
def browsing(served, view=None, flags=(), **options):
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
        if view:
            open_view(page, view)
        yield page
        ours = (f"{served.url}/", "data:", "blob:")
        foreign = [url for url in asked if not url.startswith(ours)]
        assert foreign == [], foreign
        assert thrown == [], thrown


def open_view(page, name, **query):
    """Goes to a view as a link would, waits until it is drawn, and gives it."""
    page.locator(".et-rail [aria-current]").wait_for()
    href = f"/?{urlencode({'page': name, **query})}"
    page.evaluate("href => import('/ui/static/location.js').then(({go}) => go(href))", href)
    if name == "talk":
        return page.locator("#et-chat")
    page.locator("#et-view[data-shows]").wait_for(state="attached")
    return page.locator("#et-view")
