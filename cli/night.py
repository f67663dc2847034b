"""Commands for the profile, the night's journal, proposals, thoughts and life events."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from .output import JsonOption, report
from .session import command_group, opened

Id = Annotated[str, typer.Argument(metavar="ID")]
Limit = Annotated[int, typer.Option(min=1, max=10_000, help="How many.")]

profile = command_group("profile", "The short picture of you that stands in the prompt.")
night = command_group("night", "What consolidation changed, and undoing it.")
proposals = command_group("proposals", "Changes and skills that wait for your answer.")
thoughts = command_group("thoughts", "The thinking loop's notes.")
events = command_group("events", "Notes, calendars, recordings and screenshots.")


def register(app: typer.Typer) -> None:
    for group in (profile, night, proposals, thoughts, events):
        app.add_typer(group)


@profile.command("show")
def show_profile(context: typer.Context, as_json: JsonOption = False) -> None:
    """Each line, with the facts that it rests on."""
    from . import night_views

    with opened(context) as agent:
        lines = agent.night.profile.lines()
        report(as_json, lines, night_views.profile(lines))


@profile.command()
def history(
    context: typer.Context,
    line: Annotated[str | None, typer.Argument(help="A line's id; by default all.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Every version of a line, and what became of it."""
    from . import night_views

    with opened(context) as agent:
        lines = agent.night.profile.history(line)
        report(as_json, lines, night_views.history(lines, agent.memory.zone))


@profile.command("add")
def add_line(
    context: typer.Context,
    fact_id: Id,
    heading: Annotated[str, typer.Option(help="One to three words.")] = "About",
    as_json: JsonOption = False,
) -> None:
    """Put one of your facts in the profile. It needs no chat model."""
    with opened(context) as agent:
        line = agent.night.profile.add(fact_id, heading)
        report(as_json, line, f"#{line.id}  {line}")


@profile.command()
def remove(context: typer.Context, line_id: Id, as_json: JsonOption = False) -> None:
    """Take a line out. Its facts stay."""
    with opened(context) as agent:
        line = agent.night.profile.remove(line_id)
        report(as_json, line, f"Removed #{line.id}  {line}")


@night.command()
def log(context: typer.Context, limit: Limit = 5, as_json: JsonOption = False) -> None:
    """The latest runs, with every proposal and what became of it."""
    from . import night_views

    with opened(context) as agent:
        runs = agent.night.journal.runs(limit)
        report(as_json, runs, night_views.runs(runs, agent.memory.zone) or "It has not run yet.")


@night.command("run")
def run_now(context: typer.Context, as_json: JsonOption = False) -> None:
    """Consolidate now."""
    from . import night_views

    with opened(context) as agent:
        runs = agent.night.run()
        report(as_json, runs, night_views.runs(runs, agent.memory.zone) or "Nothing is new.")


@night.command()
def undo(context: typer.Context, reference: Id, as_json: JsonOption = False) -> None:
    """Take back one entry of the journal (12), or a whole run (run3)."""
    from . import night_views

    with opened(context) as agent:
        undone = agent.night.journal.undo(reference)
        report(as_json, undone, night_views.entries(undone))


@proposals.command("list")
def list_proposals(context: typer.Context, as_json: JsonOption = False) -> None:
    """What waits for your answer."""
    from . import night_views

    with opened(context) as agent:
        pending = agent.night.journal.pending()
        report(as_json, pending, night_views.entries(pending) or "Nothing waits for your answer.")


@proposals.command()
def accept(context: typer.Context, proposal_id: Id, as_json: JsonOption = False) -> None:
    """Carry a proposal out."""
    _answer(context, proposal_id, as_json, accept=True)


@proposals.command()
def reject(context: typer.Context, proposal_id: Id, as_json: JsonOption = False) -> None:
    """Turn a proposal down. It is not made again."""
    _answer(context, proposal_id, as_json, accept=False)


def _answer(context: typer.Context, proposal_id: str, as_json: bool, *, accept: bool) -> None:
    with opened(context) as agent:
        entry = agent.night.journal.answer(proposal_id, accept=accept)
        report(as_json, entry, f"{entry.status.capitalize()}: {entry.summary}")


@thoughts.command("list")
def list_thoughts(context: typer.Context, limit: Limit = 20, as_json: JsonOption = False) -> None:
    """The latest notes, each an observation or a guess."""
    from . import night_views

    with opened(context) as agent:
        notes = agent.night.thinking.notes(limit)
        report(as_json, notes, night_views.notes(notes, agent.memory.zone) or "No notes yet.")


@thoughts.command("run")
def think(context: typer.Context, as_json: JsonOption = False) -> None:
    """Think once now, within today's budget."""
    from . import night_views

    with opened(context) as agent:
        notes = agent.night.think()
        report(as_json, notes, night_views.notes(notes, agent.memory.zone) or "No new notes.")


@events.command()
def scan(context: typer.Context, as_json: JsonOption = False) -> None:
    """Read what is new in the watched folder, and list what cannot be read."""
    from . import night_views

    with opened(context) as agent:
        found = agent.night.events.scan()
        report(as_json, found, night_views.scan(found))


@events.command("add")
def add_event(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A file, or - for standard input.")],
    mine: Annotated[bool, typer.Option("--mine", help="The words are your own.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Take in a note, a calendar, a recording or a screenshot."""
    from ..features.ingest.event import EVENT_BYTES, LifeEvent
    from . import night_views

    with opened(context) as agent:
        if str(file) == "-":
            note = LifeEvent("note", sys.stdin.buffer.read(EVENT_BYTES + 1), mine)
            stored = agent.night.events.add(note)
        else:
            stored = agent.night.events.add_file(file, mine=mine)
        report(as_json, stored, night_views.stored(stored))
