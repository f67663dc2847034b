"""The Gradio app: the frame, and the views and routes that are found in `places` and `routes`."""

import asyncio
import os
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from types import ModuleType
from typing import Any

import gradio as gr
from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from gradio.queueing import Queue
from starlette.types import ASGIApp, Receive, Scope, Send

from ...agent import ConfirmationNeeded, EverthreadError
from ...config.loading import load_settings
from . import places, routes, tabs, themes
from .live.hub import ServedAgents
from .markup import escape, render
from .page import PLACES, TabPage, View, ViewRouter

FAST_SECONDS, SLOW_SECONDS = 0.06, 0.3
LULL_SECONDS = 30.0
UPLOAD_BYTES = 4_000_000_000
_UPLOAD_SECONDS = 3600
_STATIC = Path(__file__).parent / "static"


class QueuePacer:
    """Middleware that has Gradio poll its queue often only while requests are coming in."""

    def __init__(self, app: ASGIApp, queue: Queue) -> None:
        self._app, self._queue = app, queue
        self._lull: asyncio.TimerHandle | None = None
        queue.progress_update_sleep_when_free = 0.5
        self._poll_every(SLOW_SECONDS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            self._poll_every(FAST_SECONDS)
            if self._lull:
                self._lull.cancel()
            loop = asyncio.get_running_loop()
            self._lull = loop.call_later(LULL_SECONDS, self._poll_every, SLOW_SECONDS)
        await self._app(scope, receive, send)

    def _poll_every(self, seconds: float) -> None:
        self._queue.sleep_when_free = seconds


def _without_view_address(app: ASGIApp) -> ASGIApp:
    """Middleware that hides the page's query from Gradio, which takes `page` for one of its own."""

    async def hiding(scope: Scope, receive: Receive, send: Send) -> None:
        is_page = scope.get("path") == "/"
        await app({**scope, "query_string": b""} if is_page else scope, receive, send)

    return hiding


class _Dashboard(gr.Blocks):
    async def call_function(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super().call_function(*arguments, **options)
        except EverthreadError as error:
            raise gr.Error(str(escape(error)), print_exception=False) from None


def mount_dashboard(app: FastAPI, agents: ServedAgents, uploads: Path) -> None:
    routers = [each.router for each in modules_in(routes, places) if hasattr(each, "router")]
    routers.append(_hosted_router())
    for router in routers:
        app.include_router(router)
    views = [view for each in routers if isinstance(each, ViewRouter) for view in each.views]
    app.state.views = sorted(views, key=lambda view: view.order)
    os.environ["GRADIO_TEMP_DIR"] = str(uploads)
    blocks = _build(agents, app.state.views)
    app.add_middleware(QueuePacer, blocks._queue)
    app.add_middleware(_without_view_address)
    app.mount("/ui/static", StaticFiles(directory=_STATIC))

    @app.exception_handler(ConfirmationNeeded)
    def ask(_: Request, needed: ConfirmationNeeded) -> JSONResponse:
        """Nothing was done. If the owner says yes, the page sends the form again as `confirmed`."""
        return JSONResponse({"ask": f"{needed.leaving.warning} Go on?"})

    # Gradio waits for this sheet before it draws, so ours go with it.
    @app.get("/theme.css")
    def stylesheet() -> Response:
        try:
            settings = load_settings(agents.served.home)
        except EverthreadError:
            settings = agents.served.settings
        ours = themes.stylesheet(themes.chosen_theme(settings.web))
        return Response(f"{blocks.theme_css}\n{ours}", media_type="text/css")

    @app.get("/favicon.ico")
    def icon() -> FileResponse:
        return FileResponse(_STATIC / "icon.svg")

    gr.mount_gradio_app(
        app,
        blocks,
        "/",
        footer_links=[],
        run_history=False,
        show_error=False,
        max_file_size=UPLOAD_BYTES,
        ssr_mode=False,
        enable_monitoring=False,
        mcp_server=False,
        theme=themes.gradio_theme(),
        css_paths=sorted(_STATIC.glob("*.css")),
    )


def _hosted_router() -> ViewRouter:
    router = ViewRouter()
    for module in modules_in(tabs):
        page, title, order = tabs.HOSTED[module.__name__.rpartition(".")[2]]
        router.view(page, title, order=order, live=False)(_marker(module.TITLE))
    return router


def _marker(title: str) -> Any:
    return lambda: f'<div data-hosted="{title}"></div>'


def _build(agents: ServedAgents, views: list[View]) -> gr.Blocks:
    with _Dashboard(
        title="Everthread",
        analytics_enabled=False,
        fill_width=True,
        delete_cache=(_UPLOAD_SECONDS, _UPLOAD_SECONDS),
    ) as blocks:
        gr.HTML(
            render("frame", places=PLACES, views=views),
            js_on_load="import('/ui/static/frame.js').then(({ mount }) => mount(element));",
            apply_default_css=False,
        )
        with gr.Tabs(elem_id="et-tabs"):
            gr.Tab("None", elem_id="tab-none")
            for module in sorted(modules_in(tabs), key=lambda module: module.ORDER):
                name = module.TITLE.lower()
                with gr.Tab(module.TITLE, id=name, elem_id=f"tab-{name}") as tab:
                    module.build(TabPage(agents, tab))
    # Left alone, the queue runs pandas after every event.
    blocks.queue(default_concurrency_limit=4)._queue.ANAYLTICS_CACHE_FREQUENCY = 10**9
    return blocks


def modules_in(*packages: ModuleType) -> list[ModuleType]:
    """The modules in these folders and below. Views and routes are added by putting one there."""
    found = (each for top in packages for each in walk_packages(top.__path__, f"{top.__name__}."))
    return [import_module(each.name) for each in found if not each.ispkg]
