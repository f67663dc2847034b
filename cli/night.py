"""Commands for the profile, the night's journal, proposals, thoughts and life events."""

import sys
import textwrap
from collections.abc import Sequence
from datetime import tzinfo
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .command import Commands, CurrentAgent, IdArgument
from .output import Report, table

if TYPE_CHECKING:
    from ..agent import ImportReport
    from ..features.consolidation.journal import JournalEntry, NightRun
    from ..features.consolidation.notes import Note
    from ..features.consolidation.profile import ProfileLine

Limit = Annotated[int, typer.Option(min=1, max=10_000, help="How many.")]

app = Commands()
profile = app.group("profile", "The short picture of you that stands in the prompt.")
night = app.group("night", "What consolidation changed, and undoing it.")
proposals = app.group("proposals", "Changes and skills that wait for your answer.")
thoughts = app.group("thoughts", "The thinking loop's notes.")
events = app.group("events", "Notes, calendars, recordings and screenshots.")


@profile.command("show")
def show_profile(agent: CurrentAgent) -> Report:
    """Each line, with the facts that it rests on."""
    lines = agent.night.profile.lines()
    return lines, _profile(lines)


@profile.command()
def history(
    agent: CurrentAgent,
    line: Annotated[str | None, typer.Argument(help="A line's id; by default all.")] = None,
) -> Report:
    """Every version of a line, and what became of it."""
    lines = agent.night.profile.history(line)
    zone = agent.memory.zone
    rows = [(f"#{e.id}", e.time.astimezone(zone), e.state, _facts_of(e), e) for e in lines]
    header = ("line", "written", "state", "facts", "text")
    return lines, table(header, rows) if rows else _profile([])


@profile.command("add")
def add_line(
    agent: CurrentAgent,
    fact_id: IdArgument,
    heading: Annotated[str, typer.Option(help="One to three words.")] = "About",
) -> Report:
    """Put one of your facts in the profile. It needs no chat model."""
    line = agent.night.profile.add(fact_id, heading)
    return line, f"#{line.id}  {line}"


@profile.command()
def remove(agent: CurrentAgent, line_id: IdArgument) -> Report:
    """Take a line out. Its facts stay."""
    line = agent.night.profile.remove(line_id)
    return line, f"Removed #{line.id}  {line}"


@profile.command()
def edit(
    agent: CurrentAgent,
    line_id: IdArgument,
    text: Annotated[str, typer.Argument(help="The whole line, with ; between its clauses.")],
    heading: Annotated[str | None, typer.Option(help="One to three words.")] = None,
) -> Report:
    """Reword a line. A new clause becomes a fact on your own word."""
    line = agent.night.profile.edit(line_id, text, heading)
    return line, f"#{line.id}  {line}"


@profile.command()
def restore(agent: CurrentAgent, line_id: IdArgument) -> Report:
    """Take back the removal or the edit of a line."""
    line = agent.night.profile.restore(line_id)
    return line, f"#{line.id}  {line}"


@night.command()
def log(agent: CurrentAgent, limit: Limit = 5) -> Report:
    """The latest runs, with every proposal and what became of it."""
    runs = agent.night.journal.runs(limit)
    return runs, _runs(runs, agent.memory.zone) or "It has not run yet."


@night.command("run")
def run_now(agent: CurrentAgent) -> Report:
    """Consolidate now."""
    runs = agent.night.run()
    return runs, _runs(runs, agent.memory.zone) or agent.night.why_idle()


@night.command()
def undo(agent: CurrentAgent, reference: IdArgument) -> Report:
    """Take back one entry of the journal (12), or a whole run (run3)."""
    undone = agent.night.journal.undo(reference)
    return undone, _entries(undone)


@proposals.command("list")
def list_proposals(agent: CurrentAgent) -> Report:
    """What waits for your answer."""
    pending = agent.night.journal.pending()
    return pending, _entries(pending) or "Nothing waits for your answer."


@proposals.command()
def accept(agent: CurrentAgent, proposal_id: IdArgument) -> Report:
    """Carry a proposal out."""
    return _answer(agent, proposal_id, accept=True)


@proposals.command()
def reject(agent: CurrentAgent, proposal_id: IdArgument) -> Report:
    """Turn a proposal down. It is not made again."""
    return _answer(agent, proposal_id, accept=False)


def _answer(agent: CurrentAgent, proposal_id: str, *, accept: bool) -> Report:
    entry = agent.night.journal.answer(proposal_id, accept=accept)
    return entry, f"{entry.status.capitalize()}: {entry.summary}"


@thoughts.command("list")
def list_thoughts(agent: CurrentAgent, limit: Limit = 20) -> Report:
    """The latest notes, each an observation or a guess."""
    notes = agent.night.thinking.notes(limit)
    return notes, _notes(notes, agent.memory.zone) or "No notes yet."


@thoughts.command("run")
def think(agent: CurrentAgent) -> Report:
    """Think once now, within today's budget."""
    notes = agent.night.think()
    return notes, _notes(notes, agent.memory.zone) or "No new notes."


@events.command()
def scan(agent: CurrentAgent) -> Report:
    """Read what is new in the watched folder, and list what cannot be read."""
    found = agent.night.events.scan()
    lines = [*map(_stored, found.stored)]
    lines += (f"{path}: {problem}." for path, problem in found.problems.items())
    return found, "\n".join(lines) or "Nothing is new in the folder."


@events.command("add")
def add_event(
    agent: CurrentAgent,
    file: Annotated[Path, typer.Argument(help="A file, or - for standard input.")],
    mine: Annotated[bool, typer.Option("--mine", help="The words are your own.")] = False,
) -> Report:
    """Take in a note, a calendar, a recording or a screenshot."""
    from ..features.ingest.event import EVENT_BYTES, LifeEvent

    if str(file) == "-":
        note = LifeEvent("note", sys.stdin.buffer.read(EVENT_BYTES + 1), mine)
        stored = agent.night.events.add(note)
    else:
        stored = agent.night.events.add_file(file, mine=mine)
    return stored, _stored(stored)


def _profile(lines: Sequence["ProfileLine"]) -> str:
    sections = []
    for _, (first, *rest) in groupby(lines, lambda line: line.heading.casefold()):
        shown = (f"  #{e.id}  {e.text}  (from {_facts_of(e)})" for e in (first, *rest))
        sections.append("\n".join([first.heading, *shown]))
    return "\n\n".join(sections) or "The profile is empty. It is written at night, from your facts."


def _facts_of(line: "ProfileLine") -> str:
    return ", ".join(f"#{key}" for key in line.facts)


def _runs(found: Sequence["NightRun"], zone: tzinfo) -> str:
    return "\n\n".join(
        f"{run.id}  {run.time.astimezone(zone):%Y-%m-%d %H:%M}  {run.outcome}\n"
        + textwrap.indent(_entries(run.entries) or "Nothing was proposed.", "  ")
        for run in found
    )


def _entries(found: Sequence["JournalEntry"]) -> str:
    return "\n".join(
        f"{each.id}  {each.status}  {each.summary}\n"
        + textwrap.indent(f"{each.words}\n({each.reason})".strip(), "    ")
        for each in found
    )


def _notes(found: Sequence["Note"], zone: tzinfo) -> str:
    return "\n".join(
        f"#{note.id}  {note.time.astimezone(zone):%Y-%m-%d %H:%M}  {note.certainty}  {note.text}"
        + (f"  (from #{note.rests_on})" if note.rests_on else "")
        for note in found
    )


def _stored(done: "ImportReport") -> str:
    counts = {
        "stored": done.imported,
        "already known": done.already_stored,
        "replaced": done.replaced,
        "left erased": done.erased,
    }
    said = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return f"{done.path} ({done.kind}): {said or 'it is empty'}."
