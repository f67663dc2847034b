"""Commands with which the owner chooses the facts that the web reader knows."""

from typing import TYPE_CHECKING, Annotated

import typer

from .output import JsonOption, report
from .session import opened

if TYPE_CHECKING:
    from ..agent import Agent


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


def unshare(
    context: typer.Context,
    fact_id: Annotated[str, typer.Argument(metavar="ID")],
    as_json: JsonOption = False,
) -> None:
    """Keep a fact from the web reader again."""
    with opened(context) as agent:
        agent.memory.share(fact_id, shared=False)
        _report_shared(agent, as_json)


def _report_shared(agent: "Agent", as_json: bool) -> None:
    from . import views

    if found := agent.memory.shared():
        report(as_json, found, f"The web reader knows, and may tell a site:\n\n{views.hits(found)}")
    else:
        report(as_json, found, "The web reader knows no fact about you.")
