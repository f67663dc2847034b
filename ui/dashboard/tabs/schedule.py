"""Reminders and jobs, their last runs, and the bot's messages that are in doubt."""

import gradio as gr

from ....agent import Agent
from ....agent.messaging.outbox import OutboxEntry
from ....features.schedules.timetable import Schedule
from ..markup import Markup, button, card, empty, join, plain, table
from ..page import TabPage

TITLE, ORDER = "Schedule", 55

_RUNS_SHOWN = 20
_KINDS = [("Reminder", "reminder"), ("Job for the model", "job")]


def build(page: TabPage) -> None:
    def show(request: gr.Request) -> str:
        return _overview(page.agent(request))

    with gr.Row():
        with gr.Column(scale=2):
            panel = page.view(show)
        with gr.Column(scale=1):
            text = gr.Textbox("", label="What", lines=2, placeholder="Call the dentist")
            at = gr.Textbox("", label="When", placeholder="tomorrow 9am, in 20m or 2031-06-14")
            repeat = gr.Textbox("", label="Repeat", placeholder="1d, 2h, or cron: 30 8 * * mon-fri")
            kind = gr.Radio(_KINDS, value="reminder", label="Kind")
            adding = gr.Button("Add", variant="primary")

    def add(what: str, when: str, how: str, chosen: str, request: gr.Request) -> tuple[str, ...]:
        every, cron = ("", how) if len(how.split()) == 5 or "*" in how else (how, "")
        schedules = page.agent(request).schedules
        schedules.add(what, at=when, every=every, cron=cron, job=chosen == "job")
        return show(request), "", "", ""

    def press(event: gr.EventData, request: gr.Request) -> str:
        agent = page.agent(request)
        if event.action in ("resend", "leave"):
            agent.channels.outbox.resolve(int(event.id), again=event.action == "resend")
        else:
            agent.schedules.timetable.change(event.action, str(event.id))
        return show(request)

    adding.click(add, [text, at, repeat, kind], [panel, text, at, repeat])
    panel.click(press, None, panel)


def _overview(agent: Agent) -> Markup:
    schedules, heading = agent.schedules, Markup("<h3>{}</h3>")
    pieces = [_troubled(each, agent) for each in agent.channels.outbox.troubled()]
    pieces.append(heading.format(f"Coming up, in {agent.memory.zone} time"))
    pieces += [_scheduled(each) for each in schedules.all()] or [empty("Nothing is scheduled.")]
    if runs := schedules.log(_RUNS_SHOWN):
        rows = ((each.due, each.ended, each.outcome, each.text[:100]) for each in runs)
        pieces += (heading.format("Last runs"), table(("due", "ended", "outcome", "what"), rows))
    return join(pieces)


def _scheduled(schedule: Schedule) -> Markup:
    verb = "resume" if schedule.paused else "pause"
    allowed = schedule.grants and f"may use {', '.join(schedule.grants)}"
    about = [f"#{schedule.id} {schedule.kind}", str(schedule.timing), schedule.thread, allowed]
    return card(
        "Paused" if schedule.paused else f"{schedule.next_run:%a %d %b %Y, %H:%M}",
        plain(schedule.text),
        meta=" · ".join(filter(None, about)),
        buttons=[
            button(verb.title(), verb, id=schedule.id),
            button("Delete", "delete", id=schedule.id, style="danger", ask="Delete it?"),
        ],
    )


def _troubled(entry: OutboxEntry, agent: Agent) -> Markup:
    return card(
        "Telegram: in doubt" if entry.state == "doubt" else "Telegram: not sent",
        plain(entry.trouble(agent.memory.zone)),
        buttons=[
            button("Send it again", "resend", id=entry.id, style="primary"),
            button("Leave it", "leave", id=entry.id),
        ],
    )
