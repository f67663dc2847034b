"""Commands with which the owner states, questions, corrects and erases what is known."""

from typing import Annotated

import typer

from .forgetting import erase_after_asking
from .memory import read_time
from .output import JsonOption, YesOption, report
from .session import opened

Id = Annotated[str, typer.Argument(metavar="ID")]


def remember(
    context: typer.Context,
    text: str,
    at: Annotated[str | None, typer.Option(help="Since when it is true; by default now.")] = None,
    replaces: Annotated[str | None, typer.Option(help="The id of the fact that it ends.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Store a fact. It needs no chat model."""
    from . import views

    with opened(context) as agent:
        hit = agent.memory.remember(text, read_time("--at", at, agent.memory.zone), replaces)
        report(as_json, hit, views.hits([hit]))


def facts(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many.")] = 50,
    past: Annotated[bool, typer.Option("--past", help="Also those that have ended.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List facts, the most recently learned first."""
    from . import views

    with opened(context) as agent:
        found = agent.memory.known(limit, past=past)
        report(as_json, found, views.hits(found) if found else "No facts are known yet.")


def why(context: typer.Context, memory_id: Id, as_json: JsonOption = False) -> None:
    """Show a memory's sources and revisions, or what a reply recalled."""
    from . import views

    with opened(context) as agent:
        explanation = agent.memory.why(memory_id)
        report(as_json, explanation, views.explanation(explanation))


def correct(context: typer.Context, fact_id: Id, text: str, as_json: JsonOption = False) -> None:
    """Put right a fact that was never true."""
    from . import views

    with opened(context) as agent:
        hit = agent.memory.correct(fact_id, text)
        report(as_json, hit, views.hits([hit]))


def undo(context: typer.Context, reference: Id, as_json: JsonOption = False) -> None:
    """Revert a revision (r7), a whole run (run3), or a fact's latest revision."""
    from . import views

    with opened(context) as agent:
        undone = agent.memory.undo(reference)
        report(as_json, undone, views.revisions(undone, agent.memory.zone))


def forget(
    context: typer.Context,
    ids: Annotated[list[str] | None, typer.Argument(help="Ids of memories or entities.")] = None,
    matching: Annotated[
        str | None, typer.Option(help="The sentences that hold these words.")
    ] = None,
    entity: Annotated[str | None, typer.Option(help="Everything that names this entity.")] = None,
    thread: Annotated[str | None, typer.Option(help="Everything said in this thread.")] = None,
    document: Annotated[str | None, typer.Option(help="This imported file.")] = None,
    keep: Annotated[list[str] | None, typer.Option(help="Spare this row of the list.")] = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Erase something, with all that was made from it. It shows what, and asks first."""
    with opened(context) as agent:
        plan = agent.preview_forgetting(
            *ids or (),
            matching=matching,
            entity=entity,
            thread=thread,
            document=document,
            keep=keep or (),
        )
        erase_after_asking(agent, plan, yes=yes, as_json=as_json)
