"""What a tab is given to build itself with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import gradio as gr

from ..agent import Agent
from .agents import Agents

_REPORT_PRESSES = """
element.addEventListener('click', (event) => {
    const pressed = event.target.closest('[data-action]');
    if (pressed && (!pressed.dataset.ask || confirm(pressed.dataset.ask)))
        trigger('click', JSON.parse(pressed.dataset.action));
});
"""


@dataclass(frozen=True)
class Page:
    """An `EverthreadError` raised by any handler is shown to the visitor as one line."""

    agents: Agents
    tab: gr.Tab

    def agent(self, request: gr.Request) -> Agent:
        """The agent that this visitor has switched to."""
        return self.agents.get(dict(request.query_params).get("agent"))

    def on_open(
        self, fn: Callable[..., Any], outputs: Any, inputs: Sequence[Any] | None = None
    ) -> None:
        """Run `fn` each time the tab is opened."""
        self.tab.select(fn, inputs, outputs, show_progress="hidden")

    @staticmethod
    def panel(value: str = "", **options: Any) -> gr.HTML:
        """Shows what `markup` makes.

        Its `click` event fires for a `markup.button` only. A handler that takes a `gr.EventData`
        finds the button's `action` and values as its attributes.
        """
        return gr.HTML(value, js_on_load=_REPORT_PRESSES, apply_default_css=False, **options)
