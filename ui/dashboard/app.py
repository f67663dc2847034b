"""The Gradio app: the frame, and the views and routes that are found in `places` and `routes`."""

import os
import re
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from types import ModuleType

import gradio as gr
from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.routing import Mount
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ...agent import ConfirmationNeeded, EverthreadError
from ...config.loading import load_settings
from ..http import error_response
from . import places, routes, themes
from .live.hub import ServedAgents
from .markup import render
from .page import PLACES, View, ViewRouter

_QUEUE_SECONDS = 5
_OF_THE_PAGE = re.compile(r"/|/config|/gradio_api/info|/(assets|static)/.+")
_STATIC = Path(__file__).parent / "static"


def _without_view_address(app: ASGIApp) -> ASGIApp:
    """Middleware that hides the page's query from Gradio, which takes `page` for one of its own."""

    async def hiding(scope: Scope, receive: Receive, send: Send) -> None:
        is_page = scope.get("path") == "/"
        await app({**scope, "query_string": b""} if is_page else scope, receive, send)

    return hiding


def _only_the_page(gradio: ASGIApp) -> ASGIApp:
    """Gradio as members get it. Its other routes serve files from the owner's uploads."""

    async def page(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await WebSocketClose()(scope, receive, send)
        elif scope["method"] in ("GET", "HEAD") and _OF_THE_PAGE.fullmatch(scope["path"]):
            await gradio({**scope, "query_string": b""}, receive, send)
        else:
            await error_response(404, "There is no such page.")(scope, receive, send)

    return page


def mount_dashboard(app: FastAPI, agents: ServedAgents, owners: FastAPI | None = None) -> None:
    """A member's app borrows the frame of the owner's, which holds nothing of anyone."""
    routers = [each.router for each in modules_in(routes, places) if hasattr(each, "router")]
    for router in routers:
        app.include_router(router)
    views = [view for each in routers if isinstance(each, ViewRouter) for view in each.views]
    app.state.views = sorted(views, key=lambda view: view.order)
    if not owners:
        os.environ["GRADIO_TEMP_DIR"] = str(agents.served.home.uploads)
    blocks = app.state.blocks = owners.state.blocks if owners else _frame(app.state.views)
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

    if owners:
        gradio = next(each for each in owners.routes if isinstance(each, Mount) and not each.path)
        app.mount("/", _only_the_page(gradio.app))
        return
    gr.mount_gradio_app(
        app,
        blocks,
        "/",
        footer_links=[],
        run_history=False,
        show_error=False,
        ssr_mode=False,
        enable_monitoring=False,
        mcp_server=False,
        theme=themes.gradio_theme(),
    )


def _frame(views: list[View]) -> gr.Blocks:
    with gr.Blocks(title="Everthread", analytics_enabled=False, fill_width=True) as blocks:
        gr.HTML(
            render("frame", places=PLACES, views=views),
            js_on_load="import('/ui/static/frame.js').then(({ mount }) => mount(element));",
            apply_default_css=False,
        )
    # Actions are routes, so nothing joins Gradio's queue, which would poll 20 times a second.
    queue = blocks.queue()._queue
    queue.sleep_when_free = queue.progress_update_sleep_when_free = _QUEUE_SECONDS
    return blocks


def modules_in(*packages: ModuleType) -> list[ModuleType]:
    """The modules in these folders and below. Views and routes are added by putting one there."""
    found = (each for top in packages for each in walk_packages(top.__path__, f"{top.__name__}."))
    return [import_module(each.name) for each in found if not each.ispkg]
