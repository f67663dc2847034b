"""The Past page of the Memory tab: search with filters, lists in pages, and outlines."""

from dataclasses import replace
from typing import Any, get_args

import gradio as gr

from ...agent import Agent, Filter
from ...config.past import PAGE_HITS, PastKind, queries_in
from .markup import render
from .page import TabPage

_SHOWN_CHARS = 480
_MODES = [
    ("Best matches", "best"),
    ("All, oldest first", "all"),
    ("All, newest first", "latest"),
    ("Outline over time", "outline"),
]


def build_past(page: TabPage) -> None:
    def box(label: str, placeholder: str, **options: Any) -> gr.Textbox:
        options = {"min_width": 130, **options}
        return gr.Textbox(label=label, placeholder=placeholder, max_lines=1, **options)

    with gr.Row(elem_classes="et-controls"):
        words = box("Look for", "Words or a question. Put ; between several", scale=4)
        mode = gr.Dropdown(_MODES, value="latest", label="Show", min_width=190)
        kind = gr.Dropdown([("automatic", ""), *get_args(PastKind)], label="Kind", min_width=150)
    with gr.Row(elem_classes="et-controls"):
        filters = {
            "since": box("From", "2026-03-15"),
            "until": box("Through", "2026-04"),
            "speaker": box("Said by", "me, or a name"),
            "about": box("About", "A person or place"),
            "thread": box("In thread", "Any"),
        }
    controls = {"words": words, "mode": mode, "kind": kind, **filters}

    def show(request: gr.Request, *values: str | None) -> str:
        return _listing(page.agent(request), dict(zip(controls, values, strict=True)), 0)

    def turn_page(event: gr.EventData, request: gr.Request) -> str:
        return _listing(page.agent(request), event.asked, event.offset)

    inputs = list(controls.values())
    view = page.view(show, inputs, turn_page)
    typed = (each.submit for each in (words, *filters.values()))
    gr.on([*typed, mode.input, kind.input], show, inputs, view, trigger_mode="always_last")


def _listing(agent: Agent, asked: dict[str, Any], offset: int) -> str:
    filters = {name: value for name, value in asked.items() if name not in ("words", "mode")}
    queries = queries_in(asked["words"] or "")
    found = agent.memory.past.search(queries, Filter(**filters), asked["mode"], offset=offset)
    cut = [replace(hit, text=hit.matching_part(_SHOWN_CHARS)) for hit in found.hits]
    previous = max(offset - PAGE_HITS, 0) if offset else None
    return render("past", found=replace(found, hits=cut), asked=asked, previous=previous)
