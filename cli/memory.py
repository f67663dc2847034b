"""Commands that search memory, and state, question and correct what it holds."""

from typing import TYPE_CHECKING, Annotated

import typer

from .command import IdArgument, JsonOption, ThreadOption, opened, read_time
from .output import report

if TYPE_CHECKING:
    from ..agent import Agent

app = typer.Typer()


@app.command()
def recall(
    context: typer.Context,
    query: str,
    limit: Annotated[int | None, typer.Option(help="Exactly this many, relevant or not.")] = None,
    now: Annotated[
        str | None, typer.Option(help="The time that dates in the query count from.")
    ] = None,
    since: Annotated[str | None, typer.Option(help="Only what was said from then on.")] = None,
    until: Annotated[str | None, typer.Option(help="Only what was said up to then.")] = None,
    as_of: Annotated[str | None, typer.Option(help="Answer as of that time.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show why each was found.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Search memory. It needs no chat model."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        hits = agent.memory.recall(
            query,
            limit,
            read_time(agent, "--now", now),
            since=read_time(agent, "--since", since),
            until=read_time(agent, "--until", until, whole_day=True),
            as_of=read_time(agent, "--as-of", as_of, whole_day=True),
        )
        report(as_json, hits, presenters.hits(hits, explain=explain))


@app.command()
def remember(
    context: typer.Context,
    text: str,
    at: Annotated[str | None, typer.Option(help="Since when it is true; by default now.")] = None,
    replaces: Annotated[str | None, typer.Option(help="The id of the fact that it ends.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Store a fact. It needs no chat model."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        hit = agent.memory.remember(text, read_time(agent, "--at", at), replaces)
        report(as_json, hit, presenters.hits([hit]))


@app.command()
def facts(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many.")] = 50,
    past: Annotated[bool, typer.Option("--past", help="Also those that have ended.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List facts, the most recently learned first."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        found = agent.memory.known(limit, past=past)
        report(as_json, found, presenters.hits(found) if found else "No facts are known yet.")


@app.command()
def why(context: typer.Context, memory_id: IdArgument, as_json: JsonOption = False) -> None:
    """Show a memory's sources and revisions, or what a reply recalled."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        explanation = agent.memory.why(memory_id)
        report(as_json, explanation, presenters.explanation(explanation))


@app.command()
def correct(
    context: typer.Context, fact_id: IdArgument, text: str, as_json: JsonOption = False
) -> None:
    """Put right a fact that was never true."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        hit = agent.memory.correct(fact_id, text)
        report(as_json, hit, presenters.hits([hit]))


@app.command()
def undo(context: typer.Context, reference: IdArgument, as_json: JsonOption = False) -> None:
    """Revert a revision (r7), a whole run (run3), or a fact's latest revision."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        undone = agent.memory.undo(reference)
        report(as_json, undone, presenters.revisions(undone, agent.memory.zone))


@app.command()
def share(
    context: typer.Context,
    fact_id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    as_json: JsonOption = False,
) -> None:
    """Let the web reader know a fact, such as your town. With no id, list what it knows."""
    with opened(context) as agent:
        if fact_id:
            agent.memory.share(fact_id)
        _report_shared(agent, as_json)


@app.command()
def unshare(context: typer.Context, fact_id: IdArgument, as_json: JsonOption = False) -> None:
    """Keep a fact from the web reader again."""
    with opened(context) as agent:
        agent.memory.share(fact_id, shared=False)
        _report_shared(agent, as_json)


@app.command()
def log(context: typer.Context, thread: ThreadOption = "main", as_json: JsonOption = False) -> None:
    """Show a thread's observation log."""
    with opened(context) as agent:
        entries, zone = agent.memory.observations(thread), agent.memory.zone
        plain = [
            {
                "id": str(each.item.id),
                "time": each.item.time.astimezone(zone),
                "priority": each.priority,
                "refers_to": each.refers_to,
                "origin": each.item.origin,
                "text": each.item.text,
                "sources": [str(source) for source in each.sources],
            }
            for each in entries
        ]
        text = "\n".join(f"#{each.item.id} {each.render(zone)}" for each in entries)
        report(as_json, plain, text or "Nothing has been observed yet.")


def _report_shared(agent: "Agent", as_json: bool) -> None:
    from ..agent.messaging import presenters

    if found := agent.memory.shared():
        report(
            as_json,
            found,
            f"The web reader knows, and may tell a site:\n\n{presenters.hits(found)}",
        )
    else:
        report(as_json, found, "The web reader knows no fact about you.")
