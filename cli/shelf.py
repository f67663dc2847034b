"""`everthread shelf` and `everthread timeline`"""

import textwrap
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..config.errors import InputError
from .command import (
    Commands,
    CurrentAgent,
    CurrentHome,
    IdArgument,
    JsonOption,
    ThreadOption,
    YesOption,
    opened,
    read_time,
)
from .forget import erase_after_asking
from .output import Report, confirm, is_interactive, presenters, report, table, tell

if TYPE_CHECKING:
    from ..features.shelf.entries import ShelfEntry
    from ..features.shelf.topics.timeline import Period

app = Commands()
group = app.group("shelf", "Episodes: what was done and decided, kept in git.")

Name = Annotated[str, typer.Argument(help="An episode's id, path or title.")]
Names = Annotated[list[str] | None, typer.Argument(help="Ids, paths or titles of episodes.")]
Shelf = Annotated[str, typer.Option(help="A project's shelf. A new name makes one.")]


@group.command("list")
def list_(
    agent: CurrentAgent, shelf: Annotated[str | None, typer.Option(help="Only this shelf.")] = None
) -> Report:
    """List the episodes, newest first."""
    found = agent.shelf.episodes(shelf)
    lines = [f"{_episodes(found)}\n\nFiles: {agent.shelf.root}"] if found else []
    if drafts := agent.shelf.drafts():
        lines.append(f"Drafts waiting: {len(drafts)}. See `everthread shelf drafts`.")
    return found, "\n".join(lines) or "The shelf is empty."


@group.command()
def add(
    agent: CurrentAgent,
    file: Path,
    shelf: Shelf = "shared",
    category: Annotated[str | None, typer.Option(help="topics, wrap-ups or experiments.")] = None,
    yes: YesOption = False,
) -> Report:
    """Check, redact and commit a Markdown episode."""
    entry = agent.shelf.checked_file(file, shelf, category)
    if not yes and is_interactive():
        tell(entry.text)
    confirm(f"Commit {entry.title!r} to the shelf {entry.shelf}?", yes)
    return _shelved(agent, agent.shelf.add(entry))


@group.command()
def show(agent: CurrentAgent, name: Name = "INDEX.md") -> Report:
    """Print an episode, a draft, or the index."""
    text = agent.shelf.read(name)
    return {"text": text}, text.rstrip()


@group.command()
def search(
    agent: CurrentAgent, query: str, limit: Annotated[int, typer.Option(help="How many.")] = 5
) -> Report:
    """Recall among episodes only."""
    found = agent.shelf.search(query, limit)
    return found, presenters.hits(found)


@group.command()
def draft(
    agent: CurrentAgent,
    topic: Annotated[str | None, typer.Argument(help="A topic's id, from `timeline`.")] = None,
    thread: ThreadOption = "main",
    shelf: Shelf = "shared",
    yes: YesOption = False,
) -> Report:
    """Have the model draft an episode of a topic; by default, the thread's current one."""
    return _offer(agent, agent.shelf.topics.draft(thread, topic, shelf), yes)


@group.command()
def drafts(agent: CurrentAgent) -> Report:
    """List the drafts that wait for you."""
    found = agent.shelf.drafts()
    text = f"{_episodes(found)}\n\nUse `shelf show`, `confirm` or `reject` with an id."
    return found, text if found else "No draft is waiting."


@group.command("confirm")
def confirm_(agent: CurrentAgent, draft_id: IdArgument) -> Report:
    """Commit a draft."""
    return _shelved(agent, agent.shelf.confirm(draft_id))


@group.command()
def reject(agent: CurrentAgent, draft_id: IdArgument) -> Report:
    """Discard a draft."""
    return agent.shelf.reject(draft_id), "The draft is discarded."


@group.command()
def rollup(
    agent: CurrentAgent,
    title: Annotated[str, typer.Option(help="The rollup's title.")],
    names: Names = None,
    month: Annotated[str | None, typer.Option(help="A month's episodes, as 2026-03.")] = None,
    shelf: Annotated[str, typer.Option(help="The shelf that --month looks at.")] = "shared",
    digest: Annotated[str | None, typer.Option(help="By default, a list of the titles.")] = None,
    yes: YesOption = False,
) -> Report:
    """Fold episodes into one entry of the index. The originals stay."""
    listed = agent.shelf.episodes(shelf)
    of_month = [e.id for e in listed if f"{e.date:%Y-%m}" == month and e.state == "shelved"]
    return _offer(agent, agent.shelf.roll_up([*(names or ()), *of_month], title, digest), yes)


@group.command()
def expire(
    agent: CurrentAgent,
    name: Name,
    on: Annotated[str | None, typer.Option(help="A date, or `never`; by default today.")] = None,
) -> Report:
    """Take an episode out of the index and recall. Its file stays."""
    day = None if on == "never" else _day(agent, "--on", on) or agent.shelf.syncer.today
    entry = agent.shelf.expire(name, day)
    return entry, f"{entry.name}: {entry.remark or 'kept for good'}."


@group.command()
def purge(
    agent: CurrentAgent,
    names: Names = None,
    expired: Annotated[bool, typer.Option("--expired", help="All that have expired.")] = False,
    yes: YesOption = False,
) -> Report:
    """Erase episodes from the shelf, its git history and memory."""
    chosen = [e.id for e in agent.shelf.episodes() if expired and e.state == "expired"]
    if not (names or chosen):
        raise InputError("No episode has expired." if expired else "Name an episode to purge.")
    plan = agent.shelf.preview_purge(*names or (), *chosen)
    return erase_after_asking(agent, plan, yes=yes)


@group.command()
def sync(home: CurrentHome, as_json: JsonOption = False) -> None:
    """Commit the edits that pass the checks, write the index anew, and say what fails."""
    with opened(home) as agent:
        agent.shelf.sync()
        checks = list(agent.shelf.health_checks(agent.home, agent.settings))
        lines = (f"{each.name}: {each.detail}" for each in checks)
        report(as_json, checks, "\n".join(lines) or "The shelf is empty.")
    raise typer.Exit(any(each.status == "fault" for each in checks))


@app.command()
def timeline(
    agent: CurrentAgent,
    weeks: Annotated[bool, typer.Option("--weeks", help="By week, not by day.")] = False,
    since: Annotated[str | None, typer.Option(help="The first day.")] = None,
    until: Annotated[str | None, typer.Option(help="The last day.")] = None,
    catch_up: Annotated[
        bool,
        typer.Option("--catch-up", help="First have the model slice all that waits, imports too."),
    ] = False,
) -> Report:
    """Show the topics and episodes of each day or week."""
    span = _day(agent, "--since", since), _day(agent, "--until", until)
    if catch_up:
        agent.shelf.topics.slice()
    periods = agent.shelf.timeline("week" if weeks else "day", *span)
    return periods, _timeline(periods, weeks)


def _day(agent: CurrentAgent, option: str, text: str | None) -> date | None:
    moment = read_time(agent, option, text)
    return moment and moment.astimezone(agent.memory.zone).date()


def _offer(agent: CurrentAgent, entry: "ShelfEntry", yes: bool) -> Report:
    if entry.state != "draft":
        return _shelved(agent, entry)
    if yes:
        return _shelved(agent, agent.shelf.confirm(entry.id))
    return entry, f"{entry.text}\nIt is a draft. `everthread shelf confirm {entry.id}` commits it."


def _shelved(agent: CurrentAgent, entry: "ShelfEntry") -> Report:
    file, redacted = agent.shelf.root / entry.name, entry.text.count("[redacted ")
    value: dict[str, Any] = {"id": str(entry.id), "title": entry.title, "shelf": entry.shelf}
    value |= {"path": entry.path, "file": file, "redacted": redacted}
    text = f"Shelved #{entry.id}: {file}"
    return value, f"{text}\nSecrets redacted: {redacted}" if redacted else text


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
