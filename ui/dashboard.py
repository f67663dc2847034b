"""The Gradio app, with a tab for each module in `tabs`."""

import os
from pathlib import Path
from typing import Any

import gradio as gr
from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from ..agent import EverthreadError
from ..config.loading import load_settings
from . import tabs, themes
from .agents import Agents
from .discovery import modules_in
from .markup import escape
from .pace import Pace
from .page import Page

UPLOAD_BYTES = 4_000_000_000
_UPLOAD_SECONDS = 3600
_STATIC = Path(__file__).parent / "static"


class _Dashboard(gr.Blocks):
    async def call_function(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super().call_function(*arguments, **options)
        except EverthreadError as error:
            raise gr.Error(str(escape(error)), print_exception=False) from None


def mount_dashboard(app: FastAPI, agents: Agents, uploads: Path) -> None:
    os.environ["GRADIO_TEMP_DIR"] = str(uploads)
    blocks = _build(agents)
    app.add_middleware(Pace, blocks._queue)
    app.mount("/ui/static", StaticFiles(directory=_STATIC))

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

    @app.get("/manifest.json")
    def manifest() -> dict[str, Any]:
        icons = [{"src": "/favicon.ico", "sizes": "any", "type": "image/svg+xml"}]
        return {"name": "Everthread", "start_url": "/", "display": "standalone", "icons": icons}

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


def _build(agents: Agents) -> gr.Blocks:
    with _Dashboard(
        title="Everthread",
        analytics_enabled=False,
        fill_width=True,
        delete_cache=(_UPLOAD_SECONDS, _UPLOAD_SECONDS),
    ) as blocks:
        with gr.Tabs(elem_id="et-tabs"):
            for module in sorted(modules_in(tabs), key=lambda module: module.ORDER):
                name = module.TITLE.lower()
                with gr.Tab(module.TITLE, id=name, elem_id=f"tab-{name}") as tab:
                    module.build(Page(agents, tab))
        Page.widget("downloads").elem_id = "et-downloads"
    # Left alone, the queue runs pandas after every event.
    blocks.queue(default_concurrency_limit=4)._queue.ANAYLTICS_CACHE_FREQUENCY = 10**9
    return blocks
