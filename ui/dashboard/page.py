"""The five places, and how a view is declared in one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import gradio as gr
from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from ...agent import MAIN, Agent
from .live.hub import ServedAgents
from .markup import empty, render

PLACES = {
    "talk": "Talk",
    "today": "Today",
    "memory": "Memory",
    "files": "Files and apps",
    "settings": "Settings",
}

Draw = TypeVar("Draw", bound=Callable[..., str])


@dataclass(frozen=True)
class View:
    """One page of a place, at the address `/?page=<page>`."""

    page: str
    title: str
    """Its name among the place's views. With none, it is reached by links alone."""
    order: int
    live: bool
    """Whether it is drawn again after changes made elsewhere. After an erasure, any view is."""

    @property
    def place(self) -> str:
        return self.page.partition("/")[0]


class ViewRouter(APIRouter):
    """A module's views, and the routes that their forms post to."""

    def __init__(self) -> None:
        super().__init__(prefix="/ui")
        self.views: list[View] = []

    def view(
        self, page: str, title: str = "", *, order: int = 100, live: bool = True
    ) -> Callable[[Draw], Draw]:
        """Declare a function that returns a view's HTML. The address holds its arguments."""
        self.views.append(View(page, title, order, live))
        return self.get(f"/view/{page}", response_class=HTMLResponse, response_model=None)


_REPORT_PRESSES = """
element.addEventListener('click', (event) => {
    const pressed = event.target.closest('[data-action]');
    if (pressed && (!pressed.dataset.ask || confirm(pressed.dataset.ask)))
        trigger('click', JSON.parse(pressed.dataset.action));
});
"""

_ASK_WHEN_SEEN = """
import('/ui/static/feeds.js').then(({ whenStale }) => whenStale(element, () => trigger('input')));
"""

_TELL_OF_ERASURES = "document.addEventListener('et:erased', () => trigger('input'));"


@dataclass(frozen=True)
class TabPage:
    """A tab being built. An `EverthreadError` from its handlers is shown as one line."""

    agents: ServedAgents
    tab: gr.Tab

    def agent(self, request: gr.Request) -> Agent:
        """The agent that this visitor has switched to."""
        return self.agents.get(dict(request.query_params).get("agent"))

    def thread(self, request: gr.Request) -> str:
        """The thread that is open in the visitor's chat."""
        return dict(request.query_params).get("thread") or MAIN

    def on_open(
        self,
        fn: Callable[..., Any],
        outputs: Any,
        inputs: Sequence[Any] | None = None,
        *,
        shows_memory: bool = True,
    ) -> None:
        """Run `fn` each time the tab is opened and, if it shows memory, after each erasure."""
        self.tab.select(fn, inputs, outputs, show_progress="hidden")
        if shows_memory:
            self.on_erasure(fn, outputs, inputs)

    @staticmethod
    def on_erasure(
        fn: Callable[..., Any], outputs: Any, inputs: Sequence[Any] | None = None
    ) -> None:
        """Run `fn` whenever anything has been erased, from this page or from anywhere else."""
        signal = gr.HTML(js_on_load=_TELL_OF_ERASURES, elem_classes="et-signal")
        signal.input(fn, inputs, outputs, show_progress="hidden", trigger_mode="always_last")

    @staticmethod
    def panel(value: str = "", **options: Any) -> gr.HTML:
        """Shows what `markup` makes.

        Its `click` event fires for a `markup.button` only. A handler that takes a `gr.EventData`
        finds the button's `action` and values as its attributes.
        """
        return gr.HTML(value, js_on_load=_REPORT_PRESSES, apply_default_css=False, **options)

    @staticmethod
    def view(
        show: Callable[..., str],
        inputs: Sequence[Any] = (),
        press: Callable[..., str] | None = None,
    ) -> gr.HTML:
        """A panel that `show` fills each time it comes into sight, and after any change made.

        `press` fills it when one of its buttons is pressed.
        """
        script = _REPORT_PRESSES + _ASK_WHEN_SEEN + _TELL_OF_ERASURES
        view = gr.HTML(empty("Loading…"), js_on_load=script, apply_default_css=False)
        view.input(show, list(inputs), view, show_progress="hidden", trigger_mode="always_last")
        if press:
            view.click(press, None, view, show_progress="hidden")
        return view

    @staticmethod
    def widget(name: str) -> gr.HTML:
        """`templates/<name>.html`, set up by `mount` in `static/<name>.js`."""
        script = f"import('/ui/static/{name}.js').then(({{ mount }}) => mount(element));"
        return gr.HTML(render(name), js_on_load=script, apply_default_css=False)
