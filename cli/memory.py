"""Commands that search memory, and state, question and correct what it holds."""

from typing import Annotated

import typer

from .command import Commands, CurrentAgent, IdArgument, ThreadOption, read_time
from .output import Report, presenters

app = Commands()


@app.command()
def recall(
    agent: CurrentAgent,
    query: str,
    limit: Annotated[int | None, typer.Option(help="Exactly this many, relevant or not.")] = None,
    now: Annotated[
        str | None, typer.Option(help="The time that dates in the query count from.")
    ] = None,
    since: Annotated[str | None, typer.Option(help="Only what was said from then on.")] = None,
    until: Annotated[str | None, typer.Option(help="Only what was said up to then.")] = None,
    as_of: Annotated[str | None, typer.Option(help="Answer as of that time.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show why each was found.")] = False,
) -> Report:
    """Search memory. It needs no chat model."""
    hits = agent.memory.recall(
        query,
        limit,
        read_time(agent, "--now", now),
        since=read_time(agent, "--since", since),
        until=read_time(agent, "--until", until, whole_day=True),
        as_of=read_time(agent, "--as-of", as_of, whole_day=True),
    )
    return hits, presenters.hits(hits, explain=explain)


@app.command()
def remember(
    agent: CurrentAgent,
    text: str,
    at: Annotated[str | None, typer.Option(help="Since when it is true; by default now.")] = None,
    replaces: Annotated[str | None, typer.Option(help="The id of the fact that it ends.")] = None,
) -> Report:
    """Store a fact. It needs no chat model."""
    hit = agent.memory.remember(text, read_time(agent, "--at", at), replaces)
    return hit, presenters.hits([hit])


@app.command()
def facts(
    agent: CurrentAgent,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many.")] = 50,
    past: Annotated[bool, typer.Option("--past", help="Also those that have ended.")] = False,
    removed: Annotated[bool, typer.Option("--removed", help="Those that were undone.")] = False,
    restore: Annotated[str | None, typer.Option(metavar="ID", help="Bring one back.")] = None,
) -> Report:
    """List facts, the most recently learned first."""
    if restore:
        hit = agent.memory.restore(restore)
        return hit, presenters.hits([hit])
    if removed:
        found = agent.memory.browse.removed_facts(limit)
        return found, presenters.hits(found) if found else "No fact has been removed."
    found = agent.memory.known(limit, past=past)
    return found, presenters.hits(found) if found else "No facts are known yet."


@app.command()
def refused(
    agent: CurrentAgent,
    accept: Annotated[str | None, typer.Option(metavar="ID", help="Store it as your word.")] = None,
    dismiss: Annotated[str | None, typer.Option(metavar="ID", help="Drop it from here.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many.")] = 50,
) -> Report:
    """List the facts that a model proposed and that were refused, and why."""
    if dismiss:
        agent.refused.dismiss(dismiss)
    if accept:
        hit = agent.refused.accept(accept)
        return hit, presenters.hits([hit])
    found = agent.refused.all(limit)
    return found, "\n".join(map(str, found)) or "Nothing was refused."


@app.command()
def why(agent: CurrentAgent, memory_id: IdArgument) -> Report:
    """Show a memory's sources and revisions, or what a reply recalled."""
    explanation = agent.memory.why(memory_id)
    return explanation, presenters.explanation(explanation)


@app.command()
def correct(agent: CurrentAgent, fact_id: IdArgument, text: str) -> Report:
    """Put right a fact that was never true."""
    hit = agent.memory.correct(fact_id, text)
    return hit, presenters.hits([hit])


@app.command()
def undo(agent: CurrentAgent, reference: IdArgument) -> Report:
    """Revert a revision (r7), a whole run (run3), or a fact's latest revision."""
    undone = agent.memory.undo(reference)
    return undone, presenters.revisions(undone, agent.memory.zone)


@app.command()
def share(
    agent: CurrentAgent, fact_id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None
) -> Report:
    """Let the web reader know a fact, such as your town. With no id, list what it knows."""
    if fact_id:
        agent.memory.share(fact_id)
    return _shared(agent)


@app.command()
def unshare(agent: CurrentAgent, fact_id: IdArgument) -> Report:
    """Keep a fact from the web reader again."""
    agent.memory.share(fact_id, shared=False)
    return _shared(agent)


@app.command()
def log(agent: CurrentAgent, thread: ThreadOption = "main") -> Report:
    """Show a thread's observation log."""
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
    return plain, text or "Nothing has been observed yet."


def _shared(agent: CurrentAgent) -> Report:
    if found := agent.memory.shared():
        return found, f"The web reader knows, and may tell a site:\n\n{presenters.hits(found)}"
    return found, "The web reader knows no fact about you."
