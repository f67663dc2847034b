"""The Gradio app: the frame, and the views and routes that are found in `places` and `routes`."""

import os
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from types import ModuleType

import gradio as gr
from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from ...agent import ConfirmationNeeded, EverthreadError
from ...config.loading import load_settings
from . import places, routes, themes
from .live.hub import ServedAgents
from .markup import render
from .page import PLACES, View, ViewRouter

_QUEUE_SECONDS = 5
_STATIC = Path(__file__).parent / "static"


def _without_view_address(app: ASGIApp) -> ASGIApp:
    """Middleware that hides the page's query from Gradio, which takes `page` for one of its own."""

    async def hiding(scope: Scope, receive: Receive, send: Send) -> None:
        is_page = scope.get("path") == "/"
        await app({**scope, "query_string": b""} if is_page else scope, receive, send)

    return hiding


def mount_dashboard(app: FastAPI, agents: ServedAgents, uploads: Path) -> None:
    routers = [each.router for each in modules_in(routes, places) if hasattr(each, "router")]
    for router in routers:
        app.include_router(router)
    views = [view for each in routers if isinstance(each, ViewRouter) for view in each.views]
    app.state.views = sorted(views, key=lambda view: view.order)
    os.environ["GRADIO_TEMP_DIR"] = str(uploads)
    blocks = _frame(app.state.views)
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
