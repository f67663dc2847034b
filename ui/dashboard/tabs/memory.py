"""The Memory tab: facts and search, entities, the observation log, and personalities."""

import difflib
import math
from datetime import date, datetime, time
from typing import Any

import gradio as gr

from ....agent import COMMON, Agent
from ....config.errors import InputError
from ....config.wording import counted
from ..markup import Markup, button, card, code, empty, join, plain, render, table
from ..page import TabPage
from ..past_view import build_past

TITLE, ORDER = "Memory", 20

_LISTED, _FOUND, _ENTITIES, _SET_ASIDE = 200, 30, 30, 50
_RING_WIDTH, _RING_HEIGHT = 200, 175
_VERSIONS = 20
_NEW = "---\ndescription: \n---\n"


def build(page: TabPage) -> None:
    _build_status(page)
    with gr.Tabs():
        with gr.Tab("Facts"):
            _build_facts(page)
        with gr.Tab("Past"):
            build_past(page)
        with gr.Tab("Refused"):
            _build_refused(page)
        with gr.Tab("Entities"):
            _build_entities(page)
        with gr.Tab("Observations"):
            _build_observations(page)
        with gr.Tab("Personalities") as tab:
            _build_personalities(page, tab)


def _build_status(page: TabPage) -> None:
    def show(request: gr.Request) -> str:
        return _status_cards(page.agent(request))

    def press(event: gr.EventData, request: gr.Request) -> str:
        agent = page.agent(request)
        if event.action == "retry":
            agent.background.retry(*filter(None, [event.id]))
        else:
            agent.memory.jobs.retry_now()
        gr.Info("It is being tried again.")
        return show(request)

    page.view(show, press=press)


def _status_cards(agent: Agent) -> Markup:
    """What is behind, and what was set aside. There are none while all is well."""
    status, cards = agent.background.status(), []
    if status.is_behind:
        lines = [status.what_waits, *map(str, status.delays)]
        stuck = any(not delay.waits_for_budget for delay in status.delays)
        again = [button("Try now", "resume")] if stuck else []
        cards.append(card("Memory is behind", plain("\n".join(filter(None, lines))), buttons=again))
    if status.set_aside:
        rows = []
        for text in status.set_aside[:_SET_ASIDE]:
            place = f" in {text.thread}" if text.thread else ""
            retry = button("Try again", "retry", id=text.id)
            rows.append((f"#{text.id}{place}: {text.excerpt}", text.work, text.reason, retry))
        title = f"{counted(len({each.id for each in status.set_aside}), 'text')} set aside"
        body = table(("Text", "Left out of", "Why", ""), rows)
        meta = "They are kept, and search finds them. Work on the rest has gone on."
        cards.append(
            card(title, body, meta=meta, buttons=[button("Try all again", "retry", id="")])
        )
    return join(cards)


def _build_facts(page: TabPage) -> None:
    def show(query: str, day: str | None, past: bool, request: gr.Request) -> str:
        agent = page.agent(request)
        moment = _end_of(day, agent) if day else None
        if query.strip():
            found = agent.memory.recall(query, _FOUND, as_of=moment)
            return render("hits", hits=found, nothing="Nothing is remembered about that.")
        if moment:
            found = agent.memory.browse.facts(as_of=moment).rows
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


def _build_refused(page: TabPage) -> None:
    def show(request: gr.Request) -> str:
        cards = [
            card(
                each.text,
                plain(each.reason),
                meta=each.source_note,
                buttons=[
                    button("Accept", "accept", id=each.id),
                    button("Dismiss", "dismiss", id=each.id),
                ],
            )
            for each in page.agent(request).refused.all(_LISTED)
        ]
        return join(cards) or empty("Nothing was refused.")

    def press(event: gr.EventData, request: gr.Request) -> str:
        gr.Info(page.agent(request).refused.resolve(event.id, event.action == "accept"))
        return show(request)

    page.view(show, press=press)


def _end_of(day: str, agent: Agent) -> datetime:
    try:
        return datetime.combine(date.fromisoformat(day[:10]), time.max, agent.memory.zone)
    except ValueError:
        raise InputError("Write the date like 2026-03-15.") from None


def _build_entities(page: TabPage) -> None:
    def show(name: str, request: gr.Request) -> str:
        agent = page.agent(request)
        entities = agent.memory.entities
        listed = entities.find(name)[:_ENTITIES] if name.strip() else entities.all(_ENTITIES)
        if not listed:
            return empty(f"Nothing is called {name}." if name else "Nobody has been named yet.")
        return _entity_page(f"e{listed[0].id}", listed, agent)

    def follow(event: gr.EventData, request: gr.Request) -> str:
        agent = page.agent(request)
        return _entity_page(event.id, agent.memory.entities.all(_ENTITIES), agent)

    with gr.Row(elem_classes="et-controls"):
        name = gr.Textbox(label="Find", placeholder="A person, a place or a thing", max_lines=1)
    name.submit(show, name, page.view(show, [name], follow))


def _entity_page(entity_id: str, listed: list, agent: Agent) -> str:
    """An entity in the middle, with those named with it on a ring around, and its mentions."""
    overview = agent.memory.entities.overview
    seen = overview(entity_id)
    neighbours = [overview(f"e{tie.entity.id}", 1) for tie in seen.ties]
    points = {seen.entity.id: (0, 0)}
    for place, each in enumerate(neighbours):
        angle = math.tau * (place + 0.25) / len(neighbours)
        x, y = _RING_WIDTH * math.sin(angle), -_RING_HEIGHT * math.cos(angle)
        points[each.entity.id] = round(x), round(y)
    strengths = {
        frozenset((each.entity.id, tie.entity.id)): tie.strength
        for each in (*neighbours, seen)
        for tie in each.ties
        if tie.entity.id in points
    }
    return render(
        "entities",
        listed=listed,
        seen=seen,
        nodes=[(each.entity, *points[each.entity.id]) for each in (seen, *neighbours)],
        links=[
            (points[min(pair)], points[max(pair)], strength, min(6, 1 + math.log2(strength)))
            for pair, strength in strengths.items()
        ],
        newest=agent.inspection.items(item.id for item in reversed(seen.newest)),
    )


def _build_observations(page: TabPage) -> None:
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


def _build_personalities(page: TabPage, tab: gr.Tab) -> None:
    def load(name: str, request: gr.Request) -> tuple[Any, ...]:
        memory = page.agent(request).memory
        known = memory.personalities.all()
        name = (name or COMMON).strip().casefold()
        source = known[name].source if name in known else _NEW
        cards, before = [], ""
        for each in memory.personalities.versions(name):
            lines = difflib.unified_diff(before.splitlines(), each.source.splitlines(), n=1)
            diff = code("\n".join(line.rstrip() for line in list(lines)[2:]), "diff")
            author = "You" if each.author == "owner" else "The agent"
            back = [] if each.source == source else [button("Restore", "restore", id=each.id)]
            cards.append(card(author, diff, meta=each.time.astimezone(memory.zone), buttons=back))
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
        page.agent(request).memory.personalities.restore(name, event.id)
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
