"""The Memory tab's editor for personalities."""

import difflib
from typing import Any

import gradio as gr

from ...memory.personalities import COMMON
from ..markup import button, card, code, join
from ..page import Page

_VERSIONS = 20
_NEW = "---\ndescription: \n---\n"


def build(page: Page, tab: gr.Tab) -> None:
    def load(name: str, request: gr.Request) -> tuple[Any, ...]:
        memory = page.agent(request).memory
        known = memory.personalities.all()
        name = (name or COMMON).strip().casefold()
        source = known[name].source if name in known else _NEW
        cards, before = [], ""
        for each in memory.personalities.versions(name):
            lines = difflib.unified_diff(before.splitlines(), each.source.splitlines(), n=1)
            cards.append(
                card(
                    "You" if each.author == "owner" else "The agent",
                    code("\n".join(line.rstrip() for line in list(lines)[2:]), "diff"),
                    meta=each.time.astimezone(memory.zone),
                    buttons=[button("Restore", "restore", id=each.id)] * (each.source != source),
                )
            )
            before = each.source
        history = join(reversed(cards[-_VERSIONS:]))
        return gr.Dropdown(choices=list(known), value=name), source, source, history

    def save(name: str, source: str, opened: str, request: gr.Request) -> tuple[Any, ...]:
        personalities = page.agent(request).memory.personalities
        exists = name.casefold() in personalities.all()
        personalities.save(name, source, edited_from=opened if exists else None)
        gr.Info("Saved.", duration=3)
        return load(name, request)

    def drop_erased(name: str, draft: str, opened: str, request: gr.Request) -> tuple[Any, ...]:
        """An edit that is not saved yet stays, but for the erased lines."""
        personalities = page.agent(request).memory.personalities
        if not opened or (opened != _NEW and name.casefold() not in personalities.all()):
            return load(COMMON, request)
        names, source, _, history = load(name, request)
        if draft == opened:
            return names, source, source, history
        if opened != _NEW:
            draft, opened = (personalities.without_erased(each, opened) for each in (draft, opened))
        return names, draft, opened, history

    def restore(name: str, event: gr.EventData, request: gr.Request) -> tuple[Any, ...]:
        personalities = page.agent(request).memory.personalities
        for each in personalities.versions(name):
            if each.id == event.id:
                personalities.save(name, each.source)
        return load(name, request)

    with gr.Row():
        with gr.Column(scale=3):
            with gr.Row(elem_classes="et-controls"):
                name = gr.Dropdown(
                    [COMMON],
                    label="Personality",
                    info="Type a new name to write another.",
                    allow_custom_value=True,
                    scale=4,
                )
                saving = gr.Button("Save", variant="primary", scale=0)
            editor = gr.Textbox(label="Text", lines=16, max_lines=30, container=False)
            opened = gr.Textbox(visible=False)
        with gr.Column(scale=2):
            history = page.panel()
    shown = [name, editor, opened, history]
    gr.on([tab.select, name.input], load, name, shown, show_progress="hidden")
    saving.click(save, [name, editor, opened], shown, show_progress="hidden")
    page.on_erasure(drop_erased, shown, [name, editor, opened])
    history.click(restore, name, shown, show_progress="hidden")
