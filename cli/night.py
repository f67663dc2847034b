"""Commands for the profile, the night's journal, proposals, thoughts and life events."""

import sys
import textwrap
from collections.abc import Sequence
from datetime import tzinfo
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .command import IdArgument, JsonOption, command_group, opened
from .output import report, table

if TYPE_CHECKING:
    from ..agent import ImportReport
    from ..features.consolidation.journal import JournalEntry, NightRun
    from ..features.consolidation.notes import Note
    from ..features.consolidation.profile import ProfileLine
    from ..features.ingest.feature import Scan

Limit = Annotated[int, typer.Option(min=1, max=10_000, help="How many.")]

app = typer.Typer()
profile = command_group(app, "profile", "The short picture of you that stands in the prompt.")
night = command_group(app, "night", "What consolidation changed, and undoing it.")
proposals = command_group(app, "proposals", "Changes and skills that wait for your answer.")
thoughts = command_group(app, "thoughts", "The thinking loop's notes.")
events = command_group(app, "events", "Notes, calendars, recordings and screenshots.")


@profile.command("show")
def show_profile(context: typer.Context, as_json: JsonOption = False) -> None:
    """Each line, with the facts that it rests on."""
    with opened(context) as agent:
        lines = agent.night.profile.lines()
        report(as_json, lines, _profile(lines))


@profile.command()
def history(
    context: typer.Context,
    line: Annotated[str | None, typer.Argument(help="A line's id; by default all.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Every version of a line, and what became of it."""
    with opened(context) as agent:
        lines = agent.night.profile.history(line)
        report(as_json, lines, _history(lines, agent.memory.zone))


@profile.command("add")
def add_line(
    context: typer.Context,
    fact_id: IdArgument,
    heading: Annotated[str, typer.Option(help="One to three words.")] = "About",
    as_json: JsonOption = False,
) -> None:
    """Put one of your facts in the profile. It needs no chat model."""
    with opened(context) as agent:
        line = agent.night.profile.add(fact_id, heading)
        report(as_json, line, f"#{line.id}  {line}")


@profile.command()
def remove(context: typer.Context, line_id: IdArgument, as_json: JsonOption = False) -> None:
    """Take a line out. Its facts stay."""
    with opened(context) as agent:
        line = agent.night.profile.remove(line_id)
        report(as_json, line, f"Removed #{line.id}  {line}")


@night.command()
def log(context: typer.Context, limit: Limit = 5, as_json: JsonOption = False) -> None:
    """The latest runs, with every proposal and what became of it."""
    with opened(context) as agent:
        runs = agent.night.journal.runs(limit)
        report(as_json, runs, _runs(runs, agent.memory.zone) or "It has not run yet.")


@night.command("run")
def run_now(context: typer.Context, as_json: JsonOption = False) -> None:
    """Consolidate now."""
    with opened(context) as agent:
        runs = agent.night.run()
        report(as_json, runs, _runs(runs, agent.memory.zone) or "Nothing is new.")


@night.command()
def undo(context: typer.Context, reference: IdArgument, as_json: JsonOption = False) -> None:
    """Take back one entry of the journal (12), or a whole run (run3)."""
    with opened(context) as agent:
        undone = agent.night.journal.undo(reference)
        report(as_json, undone, _entries(undone))


@proposals.command("list")
def list_proposals(context: typer.Context, as_json: JsonOption = False) -> None:
    """What waits for your answer."""
    with opened(context) as agent:
        pending = agent.night.journal.pending()
        report(as_json, pending, _entries(pending) or "Nothing waits for your answer.")


@proposals.command()
def accept(context: typer.Context, proposal_id: IdArgument, as_json: JsonOption = False) -> None:
    """Carry a proposal out."""
    _answer(context, proposal_id, as_json, accept=True)


@proposals.command()
def reject(context: typer.Context, proposal_id: IdArgument, as_json: JsonOption = False) -> None:
    """Turn a proposal down. It is not made again."""
    _answer(context, proposal_id, as_json, accept=False)


def _answer(context: typer.Context, proposal_id: str, as_json: bool, *, accept: bool) -> None:
    with opened(context) as agent:
        entry = agent.night.journal.answer(proposal_id, accept=accept)
        report(as_json, entry, f"{entry.status.capitalize()}: {entry.summary}")


@thoughts.command("list")
def list_thoughts(context: typer.Context, limit: Limit = 20, as_json: JsonOption = False) -> None:
    """The latest notes, each an observation or a guess."""
    with opened(context) as agent:
        notes = agent.night.thinking.notes(limit)
        report(as_json, notes, _notes(notes, agent.memory.zone) or "No notes yet.")


@thoughts.command("run")
def think(context: typer.Context, as_json: JsonOption = False) -> None:
    """Think once now, within today's budget."""
    with opened(context) as agent:
        notes = agent.night.think()
        report(as_json, notes, _notes(notes, agent.memory.zone) or "No new notes.")


@events.command()
def scan(context: typer.Context, as_json: JsonOption = False) -> None:
    """Read what is new in the watched folder, and list what cannot be read."""
    with opened(context) as agent:
        found = agent.night.events.scan()
        report(as_json, found, _scan(found))


@events.command("add")
def add_event(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A file, or - for standard input.")],
    mine: Annotated[bool, typer.Option("--mine", help="The words are your own.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Take in a note, a calendar, a recording or a screenshot."""
    from ..features.ingest.event import EVENT_BYTES, LifeEvent

    with opened(context) as agent:
        if str(file) == "-":
            note = LifeEvent("note", sys.stdin.buffer.read(EVENT_BYTES + 1), mine)
            stored = agent.night.events.add(note)
        else:
            stored = agent.night.events.add_file(file, mine=mine)
        report(as_json, stored, _stored(stored))


def _profile(lines: Sequence["ProfileLine"]) -> str:
    sections = []
    for _, (first, *rest) in groupby(lines, lambda line: line.heading.casefold()):
        shown = (f"  #{e.id}  {e.text}  (from {_facts_of(e)})" for e in (first, *rest))
        sections.append("\n".join([first.heading, *shown]))
    return "\n\n".join(sections) or "The profile is empty. It is written at night, from your facts."


def _history(lines: Sequence["ProfileLine"], zone: tzinfo) -> str:
    rows = [(f"#{e.id}", e.time.astimezone(zone), e.state, _facts_of(e), e) for e in lines]
    return table(("line", "written", "state", "facts", "text"), rows) if rows else _profile([])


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


def _scan(found: "Scan") -> str:
    problems = (f"{path}: {problem}." for path, problem in found.problems.items())
    return "\n".join([*map(_stored, found.stored), *problems]) or "Nothing is new in the folder."
