"""`everthread shelf` and `everthread timeline`"""

import textwrap
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..config.errors import InputError
from .command import (
    IdArgument,
    JsonOption,
    ThreadOption,
    YesOption,
    command_group,
    opened,
    read_time,
)
from .forget import erase_after_asking
from .output import confirm, is_interactive, report, table, tell

if TYPE_CHECKING:
    from ..agent import Agent
    from ..features.shelf.entries import ShelfEntry
    from ..features.shelf.topics.timeline import Period

app = typer.Typer()
group = command_group(app, "shelf", "Episodes: what was done and decided, kept in git.")

Name = Annotated[str, typer.Argument(help="An episode's id, path or title.")]
Names = Annotated[list[str] | None, typer.Argument(help="Ids, paths or titles of episodes.")]
Shelf = Annotated[str, typer.Option(help="A project's shelf. A new name makes one.")]


@group.command("list")
def list_(
    context: typer.Context,
    shelf: Annotated[str | None, typer.Option(help="Only this shelf.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the episodes, newest first."""
    with opened(context) as agent:
        found = agent.shelf.episodes(shelf)
        lines = [f"{_episodes(found)}\n\nFiles: {agent.shelf.root}"] if found else []
        if drafts := agent.shelf.drafts():
            lines.append(f"Drafts waiting: {len(drafts)}. See `everthread shelf drafts`.")
        report(as_json, found, "\n".join(lines) or "The shelf is empty.")


@group.command()
def add(
    context: typer.Context,
    file: Path,
    shelf: Shelf = "shared",
    category: Annotated[str | None, typer.Option(help="topics, wrap-ups or experiments.")] = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Check, redact and commit a Markdown episode."""
    with opened(context) as agent:
        entry = agent.shelf.checked_file(file, shelf, category)
        if not yes and is_interactive():
            tell(entry.text)
        confirm(f"Commit {entry.title!r} to the shelf {entry.shelf}?", yes)
        _report_shelved(agent, agent.shelf.add(entry), as_json)


@group.command()
def show(context: typer.Context, name: Name = "INDEX.md", as_json: JsonOption = False) -> None:
    """Print an episode, a draft, or the index."""
    with opened(context) as agent:
        text = agent.shelf.read(name)
        report(as_json, {"text": text}, text.rstrip())


@group.command()
def search(
    context: typer.Context,
    query: str,
    limit: Annotated[int, typer.Option(help="How many.")] = 5,
    as_json: JsonOption = False,
) -> None:
    """Recall among episodes only."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        found = agent.shelf.search(query, limit)
        report(as_json, found, presenters.hits(found))


@group.command()
def draft(
    context: typer.Context,
    topic: Annotated[str | None, typer.Argument(help="A topic's id, from `timeline`.")] = None,
    thread: ThreadOption = "main",
    shelf: Shelf = "shared",
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Have the model draft an episode of a topic; by default, the thread's current one."""
    with opened(context) as agent:
        _offer(agent, agent.shelf.topics.draft(thread, topic, shelf), yes, as_json)


@group.command()
def drafts(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the drafts that wait for you."""
    with opened(context) as agent:
        found = agent.shelf.drafts()
        text = f"{_episodes(found)}\n\nUse `shelf show`, `confirm` or `reject` with an id."
        report(as_json, found, text if found else "No draft is waiting.")


@group.command("confirm")
def confirm_(context: typer.Context, draft_id: IdArgument, as_json: JsonOption = False) -> None:
    """Commit a draft."""
    with opened(context) as agent:
        _report_shelved(agent, agent.shelf.confirm(draft_id), as_json)


@group.command()
def reject(context: typer.Context, draft_id: IdArgument, as_json: JsonOption = False) -> None:
    """Discard a draft."""
    with opened(context) as agent:
        report(as_json, agent.shelf.reject(draft_id), "The draft is discarded.")


@group.command()
def rollup(
    context: typer.Context,
    title: Annotated[str, typer.Option(help="The rollup's title.")],
    names: Names = None,
    month: Annotated[str | None, typer.Option(help="A month's episodes, as 2026-03.")] = None,
    shelf: Annotated[str, typer.Option(help="The shelf that --month looks at.")] = "shared",
    digest: Annotated[str | None, typer.Option(help="By default, a list of the titles.")] = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fold episodes into one entry of the index. The originals stay."""
    with opened(context) as agent:
        listed = agent.shelf.episodes(shelf)
        of_month = [e.id for e in listed if f"{e.date:%Y-%m}" == month and e.state == "shelved"]
        _offer(agent, agent.shelf.roll_up([*(names or ()), *of_month], title, digest), yes, as_json)


@group.command()
def expire(
    context: typer.Context,
    name: Name,
    on: Annotated[str | None, typer.Option(help="A date, or `never`; by default today.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Take an episode out of the index and recall. Its file stays."""
    with opened(context) as agent:
        day = None if on == "never" else _day(agent, "--on", on) or agent.shelf.syncer.today
        entry = agent.shelf.expire(name, day)
        report(as_json, entry, f"{entry.name}: {entry.remark or 'kept for good'}.")


@group.command()
def purge(
    context: typer.Context,
    names: Names = None,
    expired: Annotated[bool, typer.Option("--expired", help="All that have expired.")] = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Erase episodes from the shelf, its git history and memory."""
    with opened(context) as agent:
        chosen = [e.id for e in agent.shelf.episodes() if expired and e.state == "expired"]
        if not (names or chosen):
            raise InputError("No episode has expired." if expired else "Name an episode to purge.")
        plan = agent.shelf.preview_purge(*names or (), *chosen)
        erase_after_asking(agent, plan, yes=yes, as_json=as_json)


@group.command()
def sync(context: typer.Context, as_json: JsonOption = False) -> None:
    """Commit the edits that pass the checks, write the index anew, and say what fails."""
    with opened(context) as agent:
        agent.shelf.sync()
        checks = list(agent.shelf.health_checks(agent.home, agent.settings))
        lines = (f"{each.name}: {each.detail}" for each in checks)
        report(as_json, checks, "\n".join(lines) or "The shelf is empty.")
    raise typer.Exit(any(each.status == "fault" for each in checks))


@app.command()
def timeline(
    context: typer.Context,
    weeks: Annotated[bool, typer.Option("--weeks", help="By week, not by day.")] = False,
    since: Annotated[str | None, typer.Option(help="The first day.")] = None,
    until: Annotated[str | None, typer.Option(help="The last day.")] = None,
    catch_up: Annotated[
        bool,
        typer.Option("--catch-up", help="First have the model slice all that waits, imports too."),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the topics and episodes of each day or week."""
    with opened(context) as agent:
        span = _day(agent, "--since", since), _day(agent, "--until", until)
        if catch_up:
            agent.shelf.topics.slice()
        periods = agent.shelf.timeline("week" if weeks else "day", *span)
        report(as_json, periods, _timeline(periods, weeks))


def _day(agent: "Agent", option: str, text: str | None) -> date | None:
    moment = read_time(agent, option, text)
    return moment and moment.astimezone(agent.memory.zone).date()


def _offer(agent: "Agent", entry: "ShelfEntry", yes: bool, as_json: bool) -> None:
    if entry.state != "draft":
        _report_shelved(agent, entry, as_json)
    elif yes:
        _report_shelved(agent, agent.shelf.confirm(entry.id), as_json)
    else:
        how = f"It is a draft. `everthread shelf confirm {entry.id}` commits it."
        report(as_json, entry, f"{entry.text}\n{how}")


def _report_shelved(agent: "Agent", entry: "ShelfEntry", as_json: bool) -> None:
    file, redacted = agent.shelf.root / entry.name, entry.text.count("[redacted ")
    value: dict[str, Any] = {"id": str(entry.id), "title": entry.title, "shelf": entry.shelf}
    value |= {"path": entry.path, "file": file, "redacted": redacted}
    text = f"Shelved #{entry.id}: {file}"
    report(as_json, value, f"{text}\nSecrets redacted: {redacted}" if redacted else text)


def _episodes(found: Sequence["ShelfEntry"]) -> str:
    rows = ((f"#{e.id}", e.date, e.shelf, e.category, e.title, e.remark) for e in found)
    return table(("id", "date", "shelf", "category", "title", ""), rows)


def _timeline(periods: Sequence["Period"], weekly: bool) -> str:
    lines = []
    for period in periods:
        name = f"Week of {period.start}" if weekly else f"{period.start} {period.start:%a}"
        lines.append(f"\n{name}  messages: {period.messages:,}" if period.messages else f"\n{name}")
        for topic in period.topics:
            when = topic.started.strftime("%a %H:%M" if weekly else "%H:%M")
            place = topic.thread if topic.closed else f"{topic.thread}, open"
            lines.append(f"  #{topic.id}  {when}  {topic.title} ({place})")
            lines += textwrap.wrap(
                topic.summary, 100, initial_indent=" " * 6, subsequent_indent=" " * 6
            )
        lines += (f"  #{entry.id}  episode  {entry.title}" for entry in period.episodes)
    return "\n".join(lines).strip() or "Nothing happened in that time."
