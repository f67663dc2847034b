"""The Shelf tab: drafts to confirm, and episodes to read, expire and purge."""

from collections.abc import Sequence

import gradio as gr

from ....agent import Agent
from ....features.shelf.entries import ShelfEntry
from ..markup import Markup, button, card, empty, join, markdown, sheet_button
from ..page import TabPage

TITLE = "Shelf"
ORDER = 32

_PAGE = 30
_HEADING = Markup("<h3>{}</h3>")
_FOLDED = Markup(
    '<p dir="auto">{}</p><details class="et-episode"><summary>Read</summary>{}</details>'
)
_DRAFT = Markup('<div class="et-episode">{}</div>')


def build(page: TabPage) -> None:
    query = gr.Textbox(
        label="Search the episodes",
        show_label=False,
        placeholder="Search the episodes",
        submit_btn=True,
    )
    with gr.Group(visible=False) as editor:
        text = gr.Textbox(label="Draft", lines=18, max_lines=40)
        save = gr.Button("Shelve this version", variant="primary")
    editing, panel = gr.State(0), page.panel()

    def show(words: str, request: gr.Request) -> str:
        return _listing(page.agent(request), words)

    def press(words: str, event: gr.EventData, request: gr.Request) -> tuple[object, ...]:
        agent = page.agent(request)
        if event.action == "edit":
            return gr.skip(), gr.Group(visible=True), agent.shelf.read(event.id), event.id
        if event.action == "more":
            return _listing(agent, words, event.count), gr.skip(), gr.skip(), gr.skip()
        note = ""
        if event.action in ("expire", "restore"):
            day = agent.shelf.syncer.today if event.action == "expire" else None
            agent.shelf.expire(event.id, day)
        else:
            note = empty(agent.resolve(f"shelf:{event.id}", event.action == "confirm"))
        return join([note, _listing(agent, words)]), gr.Group(visible=False), "", 0

    def shelve(draft_id: int, edited: str, request: gr.Request) -> tuple[object, ...]:
        page.agent(request).shelf.confirm(draft_id, edited)
        return show("", request), gr.Group(visible=False), "", 0

    def close_if_erased(draft_id: int, request: gr.Request) -> tuple[object, ...]:
        if any(draft.id == draft_id for draft in page.agent(request).shelf.drafts()):
            return gr.skip(), gr.skip(), gr.skip()
        return gr.Group(visible=False), "", 0

    page.on_open(show, panel, [query])
    page.on_erasure(close_if_erased, [editor, text, editing], [editing])
    query.submit(show, query, panel)
    panel.click(press, query, [panel, editor, text, editing])
    save.click(shelve, [editing, text], [panel, editor, text, editing])


def _listing(agent: Agent, words: str, count: int = _PAGE) -> Markup:
    found = agent.shelf.episodes()
    if words.strip():
        by_id = {str(entry.id): entry for entry in found}
        hits = [by_id[hit.id] for hit in agent.shelf.search(words) if hit.id in by_id]
        return _group("Best matches", hits) or empty("No episode matches.")
    more = [button("Show more", "more", count=count + _PAGE)] if len(found) > count else []
    groups = [_group("Waiting for you", agent.shelf.drafts()), _group("Episodes", found[:count])]
    return join([*groups, *more]) or empty(
        "The shelf is empty. Ask the agent to write up a piece of work."
    )


def _group(title: str, found: Sequence[ShelfEntry]) -> Markup:
    return join([_HEADING.format(title), *map(_card, found)] if found else [])


def _card(entry: ShelfEntry) -> Markup:
    if entry.state == "draft":
        buttons = [
            button("Shelve", "confirm", id=entry.id, style="primary"),
            button("Edit", "edit", id=entry.id),
            button("Discard", "reject", id=entry.id),
        ]
    else:
        label = "Restore" if entry.state == "expired" else "Expire"
        buttons = [
            button(label, label.lower(), id=entry.id),
            sheet_button("Purge", "memory/forget", id=entry.id, style="danger"),
        ]
    text = markdown(entry.body.removeprefix(f"# {entry.title}\n"))
    about = (f"#{entry.id}", str(entry.date), entry.shelf, entry.category, entry.remark)
    body = _DRAFT.format(text) if entry.state == "draft" else _FOLDED.format(entry.digest, text)
    return card(entry.title, body, meta=" · ".join(filter(None, about)), buttons=buttons)
