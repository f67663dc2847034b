"""The pins, at the top of the Profile tab."""

import gradio as gr

from ...agent import Agent
from .markup import button, card, empty, join, table
from .page import TabPage


def build(page: TabPage) -> None:
    panel = page.panel(elem_id="pins")
    editing = gr.State("")
    with gr.Row(equal_height=True):
        words = gr.Textbox(
            placeholder="Something to keep in mind in every conversation",
            label="Pin",
            container=False,
            max_lines=1,
            scale=1,
            elem_id="pin-text",
        )
        save = gr.Button("Pin", size="md", scale=0, elem_id="pin-save")
    outputs = [panel, words, editing, save]

    def show(request: gr.Request) -> tuple[str, str, str, str]:
        return _card(page.agent(request)), "", "", "Pin"

    def submit(text: str, pin_id: str, request: gr.Request) -> tuple[str, str, str, str]:
        pins = page.agent(request).pins
        if pin_id:
            pins.edit(pin_id, text)
        else:
            pins.add(text)
        return show(request)

    def press(event: gr.EventData, request: gr.Request) -> tuple[str, str, str, str]:
        agent = page.agent(request)
        if event.action == "edit":
            pin = agent.pins.get(event.id)
            return _card(agent), pin.text, pin.id, "Save"
        agent.pins.remove(event.id)
        return show(request)

    page.on_open(show, outputs)
    gr.on([save.click, words.submit], submit, [words, editing], outputs, show_progress="hidden")
    panel.click(press, None, outputs, show_progress="hidden")


def _card(agent: Agent) -> str:
    rows = [
        (
            pin.topic if pin.in_prompt else f"{pin.topic}, no room",
            f"{pin.time:%Y-%m-%d}",
            pin.text,
            join([button("Edit", "edit", id=pin.id), " ", button("Unpin", "unpin", id=pin.id)]),
        )
        for pin in agent.pins.all()
    ]
    nothing = empty("Health facts, your family and standing instructions appear here.")
    return card("Always at hand", table(("topic", "said", "pin", ""), rows) if rows else nothing)
