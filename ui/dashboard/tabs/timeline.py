"""The Timeline tab: the topics and episodes of each day or week."""

from datetime import date, timedelta

import gradio as gr

from ....agent import Agent
from ....features.shelf.topics.timeline import Period, Slice, Unit
from ..markup import Markup, button, card, empty, join, plain
from ..page import TabPage

TITLE = "Timeline"
ORDER = 33

_HEADING = Markup('<h3>{} <span class="et-meta">{}</span></h3>')


def build(page: TabPage) -> None:
    by = gr.Radio([("Days", "day"), ("Weeks", "week")], value="day", container=False)
    panel = page.panel()

    def show(unit: Unit, request: gr.Request) -> str:
        return _listing(page.agent(request), unit, None)

    def press(unit: Unit, event: gr.EventData, request: gr.Request) -> object:
        agent = page.agent(request)
        if event.action == "earlier":
            return _listing(agent, unit, date.fromisoformat(event.until) if event.until else None)
        agent.shelf.topics.draft(topic=event.id)
        gr.Info("The draft is in the Shelf tab.")
        return gr.skip()

    page.on_open(show, panel, [by])
    by.input(show, by, panel)
    panel.click(press, by, panel)


def _listing(agent: Agent, by: Unit, until: date | None) -> Markup:
    periods = agent.shelf.timeline(by, until=until)
    buttons = [button("Newest", "earlier", until="")] if until else []
    if not periods:
        return join([empty("Nothing earlier." if until else "Nothing has happened yet."), *buttons])
    buttons.append(button("Earlier", "earlier", until=str(periods[-1].start - timedelta(days=1))))
    return join([*(_period(each, by) for each in periods), *buttons])


def _period(period: Period, by: Unit) -> Markup:
    name = f"Week of {period.start}" if by == "week" else f"{period.start:%A} {period.start}"
    count = f"messages: {period.messages:,}" if period.messages else ""
    episodes = (card(e.title, plain(e.digest), meta=f"#{e.id} · episode") for e in period.episodes)
    return join([_HEADING.format(name, count), *map(_topic, period.topics), *episodes])


def _topic(topic: Slice) -> Markup:
    about = (
        f"{topic.started:%a %H:%M}",
        topic.thread,
        f"messages #{topic.first_message} to #{topic.last_message}",
        "" if topic.closed else "open",
        ", ".join(topic.keywords),
    )
    buttons = [button("Draft an episode", "draft", id=topic.id)]
    return card(
        topic.title, plain(topic.summary), meta=" · ".join(filter(None, about)), buttons=buttons
    )
