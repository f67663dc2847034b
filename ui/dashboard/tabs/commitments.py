"""What is promised, owed and waited for, with what was closed lately."""

from datetime import date, datetime

import gradio as gr

from ....agent import Agent, Commitment
from ....agent.messaging import presenters
from ..markup import Markup, button, card, empty, join
from ..page import TabPage

TITLE, ORDER = "Commitments", 54

_CLOSED_SHOWN = 20


def build(page: TabPage) -> None:
    def show(request: gr.Request) -> str:
        return _overview(page.agent(request))

    def press(event: gr.EventData, request: gr.Request) -> str:
        page.agent(request).commitments.change(event.action, event.id)
        return show(request)

    with gr.Row():
        with gr.Column(scale=2):
            panel = page.view(show, press=press)
        with gr.Column(scale=1):
            what = gr.Textbox("", label="Commitment", lines=2, placeholder="Send Vera the photos")
            due = gr.Textbox("", label="Due", placeholder="2031-06-14, or leave it empty")
            parties = [(title, key) for key, title in presenters.PARTIES.items()]
            who = gr.Radio(parties, value="owner", label="Whose")
            adding = gr.Button("Add commitment", variant="primary")

    def add(text: str, day: str, party: str, request: gr.Request) -> tuple[str, ...]:
        page.agent(request).commitments.add(text, who=party, due=day.strip())
        return show(request), "", ""

    adding.click(add, [what, due, who], [panel, what, due])


def _overview(agent: Agent) -> Markup:
    heading, today = Markup("<h3>{}</h3>"), datetime.now(agent.memory.zone).date()
    pieces = [heading.format("Open")]
    pieces += [_card(each, today) for each in agent.commitments.all()] or [
        empty("Nothing is open. What you promise or wait for in our talk appears here.")
    ]
    if closed := agent.commitments.all("closed", _CLOSED_SHOWN):
        closed.sort(key=lambda each: each.changed, reverse=True)
        pieces += (heading.format("Closed"), *(_card(each, today) for each in closed))
    return join(pieces)


def _card(commitment: Commitment, today: date) -> Markup:
    key = commitment.id
    buttons = [button("Reopen", "reopen", id=key)]
    if commitment.state == "open":
        buttons = [button("Done", "done", id=key, style="primary"), button("Drop", "drop", id=key)]
    buttons.append(button("Undo", "undo", id=key, ask="Take back its latest change?"))
    about = presenters.commitment_notes(commitment, today)
    return card(commitment.what, meta=" · ".join([f"#{key}", *about]), buttons=buttons)
