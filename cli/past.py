"""Commands that search, list, outline and read the past."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..config.past import PAGE_HITS, Filter, PastKind, PastMode
from .command import Commands, CurrentAgent
from .output import Report, presenters

if TYPE_CHECKING:
    from ..agent import PastPage

app = Commands()

OffsetOption = Annotated[int, typer.Option(help="How many to skip, for the next page.")]
LimitOption = Annotated[int, typer.Option(help="How many on a page.")]


@app.command()
def search(
    agent: CurrentAgent,
    queries: Annotated[list[str] | None, typer.Argument(help="With none, it lists.")] = None,
    mode: Annotated[
        PastMode,
        typer.Option(help="best (by meaning), all or latest (by words, in order), or outline."),
    ] = "best",
    since: Annotated[str | None, typer.Option(help="From this day, month or year on.")] = None,
    until: Annotated[str | None, typer.Option(help="Through this day, month or year.")] = None,
    speaker: Annotated[str | None, typer.Option(help="owner, assistant or a name.")] = None,
    about: Annotated[str | None, typer.Option(help="A person, place or thing.")] = None,
    thread: Annotated[str | None, typer.Option(help="Only in this thread.")] = None,
    kind: Annotated[PastKind | None, typer.Option(help="Only this kind of memory.")] = None,
    offset: OffsetOption = 0,
    limit: LimitOption = PAGE_HITS,
) -> Report:
    """Search with several queries and filters, list all that match, or outline a subject."""
    where = Filter(since=since, until=until, speaker=speaker, about=about, thread=thread, kind=kind)
    past = agent.memory.past
    return _report(past.search(queries or (), where, mode, offset=offset, limit=limit))


@app.command()
def read(
    agent: CurrentAgent,
    what: Annotated[str, typer.Argument(help="A thread, a day such as 2026-03-15, or '#ID'.")],
    offset: OffsetOption = 0,
    limit: LimitOption = PAGE_HITS,
) -> Report:
    """Read a thread, a day, or the messages around a memory."""
    return _report(agent.memory.past.read(what, offset=offset, limit=limit))


def _report(page: "PastPage") -> Report:
    return page, presenters.past(page, "--offset ")
