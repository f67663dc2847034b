"""The Memory tab: facts and search, entities, the observation log, and personalities."""

from datetime import date, datetime, time

import gradio as gr

from ...agent import Agent
from ...config.errors import InputError
from ..background import memory_cards
from ..drawing.entities import web_around
from ..markup import empty, render
from ..page import Page
from . import _personalities

TITLE, ORDER = "Memory", 20

_LISTED, _FOUND, _ENTITIES = 200, 30, 30


def build(page: Page) -> None:
    _build_status(page)
    with gr.Tabs():
        with gr.Tab("Facts"):
            _build_facts(page)
        with gr.Tab("Entities"):
            _build_entities(page)
        with gr.Tab("Observations"):
            _build_observations(page)
        with gr.Tab("Personalities") as tab:
            _personalities.build(page, tab)


def _build_status(page: Page) -> None:
    def show(request: gr.Request) -> str:
        return memory_cards(page.agent(request))

    def press(event: gr.EventData, request: gr.Request) -> str:
        agent = page.agent(request)
        if event.action == "retry":
            agent.background.retry(*filter(None, [event.id]))
        else:
            agent.memory.jobs.retry_now()
        gr.Info("It is being tried again.")
        return show(request)

    view = page.view(show)
    view.click(press, None, view, show_progress="hidden")


def _build_facts(page: Page) -> None:
    def show(query: str, day: str | None, past: bool, request: gr.Request) -> str:
        agent = page.agent(request)
        moment = _end_of(day, agent) if day else None
        if query.strip():
            found = agent.memory.recall(query, _FOUND, as_of=moment)
            return render("hits", hits=found, nothing="Nothing is remembered about that.")
        if moment:
            found = agent.inspection.facts_as_of(moment, _LISTED)
        else:
            found = agent.memory.known(_LISTED, past=past)
        listing = render("hits", hits=found, nothing="No facts. They are learned as you talk.")
        if len(found) == _LISTED:
            return listing + empty(f"These are the newest {_LISTED}. Search to find others.")
        return listing

    with gr.Row(elem_classes="et-controls"):
        query = gr.Textbox(
            label="Search",
            placeholder="Facts, messages and documents",
            scale=4,
            max_lines=1,
            min_width=300,
        )
        day = gr.DateTime(
            label="As of", include_time=False, type="string", min_width=170, interactive=True
        )
        past = gr.Checkbox(label="Past facts too", min_width=140, scale=0)
    page.panel(render("memory_forms"))
    view = page.view(show, [query, day, past])
    gr.on([query.submit, day.change, past.input], show, [query, day, past], view)


def _end_of(day: str, agent: Agent) -> datetime:
    try:
        return datetime.combine(date.fromisoformat(day[:10]), time.max, agent.memory.zone)
    except ValueError:
        raise InputError("Write the date like 2026-03-15.") from None


def _build_entities(page: Page) -> None:
    def show(name: str, request: gr.Request) -> str:
        agent = page.agent(request)
        entities = agent.memory.entities
        listed = entities.find(name)[:_ENTITIES] if name.strip() else entities.all(_ENTITIES)
        if not listed:
            return empty(f"Nothing is called {name}." if name else "Nobody has been named yet.")
        return around(f"e{listed[0].id}", listed, agent)

    def follow(event: gr.EventData, request: gr.Request) -> str:
        agent = page.agent(request)
        return around(event.id, agent.memory.entities.all(_ENTITIES), agent)

    def around(entity_id: str, listed: list, agent: Agent) -> str:
        overview = agent.memory.entities.overview
        seen = overview(entity_id)
        web = web_around(seen, [overview(f"e{tie.entity.id}", 1) for tie in seen.ties])
        newest = agent.inspection.items(item.id for item in reversed(seen.newest))
        return render("entities", listed=listed, seen=seen, web=web, newest=newest)

    with gr.Row(elem_classes="et-controls"):
        name = gr.Textbox(label="Find", placeholder="A person, a place or a thing", max_lines=1)
    view = page.view(show, [name])
    name.submit(show, name, view)
    view.click(follow, None, view, show_progress="hidden")


def _build_observations(page: Page) -> None:
    def show(request: gr.Request) -> str:
        agent, thread = page.agent(request), page.thread(request)
        exists = any(each.name == thread for each in agent.threads.all())
        entries = agent.memory.observations(thread) if exists else []
        return render(
            "hits",
            hits=agent.inspection.items(each.item.id for each in reversed(entries)),
            nothing=f"The thread {thread} has no log yet. It is written as the thread grows long.",
        )

    page.view(show)
