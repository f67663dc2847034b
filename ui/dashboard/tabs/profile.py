"""The profile, the proposals that wait, the night's journal and the thinking loop's notes."""

from collections.abc import Callable, Iterator
from datetime import tzinfo

import gradio as gr

from ....agent import Agent
from ....features.consolidation.journal import JournalEntry, NightRun
from ....features.consolidation.profile import ProfileLine, by_heading, cites
from .. import pins
from ..markup import Markup, button, card, code, empty, join, plain, sheet_button, table
from ..page import TabPage

TITLE = "Profile"
ORDER = 35

_SECTION = Markup('<h3 class="et-night-title">{}</h3>{}')
_WORDS = Markup("<div><em>{}</em></div>")
_REASON = Markup("<div><small>{}</small></div>")


def build(page: TabPage) -> None:
    pins.build(page)
    consolidate = gr.Button("Consolidate now", size="md", scale=0, elem_id="consolidate")

    def show_profile(request: gr.Request) -> str:
        return join(_profile(page.agent(request)))

    def show_journal(request: gr.Request) -> str:
        return join(_journal(page.agent(request)))

    with gr.Row():
        with gr.Column():
            left = page.view(show_profile)
        with gr.Column():
            right = page.view(show_journal)

    def show(request: gr.Request) -> tuple[str, str]:
        return show_profile(request), show_journal(request)

    def run(request: gr.Request) -> tuple[str, str]:
        if not page.agent(request).night.run():
            gr.Info("Nothing is new.")
        return show(request)

    def press(event: gr.EventData, request: gr.Request) -> tuple[str, str]:
        night = page.agent(request).night
        actions: dict[str, Callable[[str], object]] = {
            "accept": lambda key: night.journal.answer(key, accept=True),
            "reject": lambda key: night.journal.answer(key, accept=False),
            "undo": night.journal.undo,
            "remove": night.profile.remove,
            "restore": night.profile.restore,
        }
        actions[event.action](event.id)
        return show(request)

    consolidate.click(run, None, [left, right])
    for panel in (left, right):
        panel.click(press, None, [left, right], show_progress="hidden")


def _profile(agent: Agent) -> Iterator[Markup]:
    night, zone = agent.night, agent.memory.zone
    versions = night.profile.history()
    cards = join(
        card(heading, join(_line(agent, line, versions) for line in under))
        for heading, under in by_heading(night.profile.lines()).items()
    )
    yield _SECTION.format("Profile", cards or empty("It is written at night, from your own facts."))
    if past := [e for e in versions if e.state in ("fallen", "removed", "undone")][-10:]:
        rows = [
            (
                *(each.time.astimezone(zone), each.state, str(each)),
                button("Restore", "restore", id=each.id) if each.state == "removed" else "",
            )
            for each in reversed(past)
        ]
        yield _SECTION.format("No longer in it", table(("written", "state", "line", ""), rows))
    if notes := night.thinking.notes(10):
        rows = [(note.time.astimezone(zone), note.certainty, note.text) for note in notes]
        yield _SECTION.format("Thoughts", table(("time", "kind", "note"), rows))
    if problems := night.events.problems():
        yield _SECTION.format("Files not read", table(("file", "why"), problems.items()))


def _line(agent: Agent, line: ProfileLine, versions: list[ProfileLine]) -> Markup:
    facts = join(
        Markup("<div>Fact #{}: {} {}{}</div>").format(
            key,
            agent.memory.why(str(key)).memory.text,
            sheet_button("Why", "memory/why", style="quiet", id=key),
            sheet_button("Correct", "memory/correct", style="quiet", id=key),
        )
        for key in line.facts
    )
    history = [
        f"{each.time.astimezone(agent.memory.zone):%Y-%m-%d}, {each.state}: {each.text}"
        for each in versions
        if each.first == line.first
    ]
    return Markup(
        '<details class="et-night-line"><summary>{} <small>{}</small></summary>{}{}{} {}</details>'
    ).format(
        line.text,
        cites(line.facts),
        facts,
        plain("\n".join(history)),
        sheet_button("Edit", "profile/edit", id=line.id),
        button("Remove", "remove", id=line.id, style="danger"),
    )


def _journal(agent: Agent) -> Iterator[Markup]:
    pending = join(map(_question, agent.night.journal.pending()))
    yield _SECTION.format("Waiting for you", pending or empty("Nothing waits for your answer."))
    runs = join(_run(run, agent.memory.zone) for run in agent.night.journal.runs())
    yield _SECTION.format("Nights", runs or empty("Consolidation has not run yet."))


def _question(entry: JournalEntry) -> Markup:
    words = code(entry.words, "markdown") if entry.action == "skill" else _WORDS.format(entry.words)
    answers = [
        button("Accept", "accept", id=entry.id, style="primary"),
        button("Reject", "reject", id=entry.id),
    ]
    return card(entry.summary, words, meta=entry.reason, buttons=answers)


def _run(run: NightRun, zone: tzinfo) -> Markup:
    rows = [
        (
            each.status,
            join([each.summary, _WORDS.format(each.words), _REASON.format(each.reason)]),
            button("Undo", "undo", id=each.id) if each.status == "applied" else "",
        )
        for each in run.entries
    ]
    whole = button("Undo the run", "undo", id=run.id, style="danger", ask="Undo all that it did?")
    return card(
        f"{run.time.astimezone(zone):%Y-%m-%d %H:%M}",
        table(("outcome", "proposal", ""), rows) if rows else empty("Nothing was proposed."),
        meta=f"{run.id}: {run.outcome}",
        buttons=[whole] if any(each.status == "applied" for each in run.entries) else [],
    )
