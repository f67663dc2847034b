"""`everthread forget`: shows an erasure, and lets the owner untick what is to stay."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..config.errors import InputError
from .command import Commands, CurrentAgent, YesOption, read_time
from .output import Report, is_interactive, tell

if TYPE_CHECKING:
    from ..agent import Listing, Preview

app = Commands()

_HOW = "[y] erase what is ticked  [n] no  [ID…] untick, or tick again"


@app.command()
def forget(
    agent: CurrentAgent,
    ids: Annotated[list[str] | None, typer.Argument(help="Ids of memories or entities.")] = None,
    matching: Annotated[
        str | None, typer.Option(help="The sentences that hold these words.")
    ] = None,
    entity: Annotated[str | None, typer.Option(help="Everything that names this entity.")] = None,
    thread: Annotated[str | None, typer.Option(help="Everything said in this thread.")] = None,
    document: Annotated[str | None, typer.Option(help="This imported file.")] = None,
    since: Annotated[str | None, typer.Option(help="What a companion captured from then.")] = None,
    until: Annotated[str | None, typer.Option(help="What it captured until then.")] = None,
    application: Annotated[
        str | None, typer.Option("--app", help="What it captured in this application.")
    ] = None,
    keep: Annotated[list[str] | None, typer.Option(help="Spare this row of the list.")] = None,
    yes: YesOption = False,
) -> Report:
    """Erase something, with all that was made from it. It shows what, and asks first."""
    chooses_captures = since or until or application
    if chooses_captures and (matching or entity or thread or document):
        raise InputError("--since, --until and --app choose captures, and narrow nothing else.")
    plan = agent.preview_forgetting(
        *ids or (),
        matching=matching,
        entity=entity,
        thread=thread,
        document=document,
        keep=keep or (),
        since=read_time(agent, "--since", since),
        until=read_time(agent, "--until", until, whole_day=True),
        app=application,
    )
    if chooses_captures and not (plan or keep):
        raise InputError("Nothing was captured then, or in that application.")
    return erase_after_asking(agent, plan, yes=yes)


def erase_after_asking(agent: CurrentAgent, plan: "Preview", *, yes: bool) -> Report:
    from ..agent import PreviewChanged

    listing = plan.listing
    while plan:
        listing = plan.listing if yes else _agreed(plan.listing)
        try:
            agent.forget(plan := plan.without(*listing.keep))
            break
        except PreviewChanged as changed:
            plan, listing = changed.preview, changed.preview.listing
            if not yes:
                tell(str(changed))
    erased = {
        "erased": [hit.id for hit in plan.items],
        "blanked": [each.item.id for each in plan.blanks],
        "personality_lines": len(plan.personality_lines),
        "copies": [*plan.copies.values()],
        "notes": plan.notes,
    }
    return erased, listing.outcome


def review(listing: "Listing", others: str = "") -> "tuple[Listing, str]":
    """The list as the owner has ticked it, and their first answer that names no rows."""
    keys = {row.key for row in listing.rows}
    while True:
        tell(f"{listing}\n{_HOW}{others}")
        answer = typer.prompt("Erase?", "", show_default=False, err=True).strip()
        named = [each.removeprefix("#") for each in answer.replace(",", " ").split()]
        if not named or (len(named) == 1 and answer.isalpha()):
            return listing, answer.lower()
        if unknown := [each for each in named if each not in keys]:
            tell(f"{unknown[0]} is not in the list.")
        else:
            listing = listing.toggled(*named)


def _agreed(listing: "Listing") -> "Listing":
    if not is_interactive():
        tell(str(listing))
        raise InputError("Nothing was erased. Add --yes to confirm, and --keep ID to spare a row.")
    listing, answer = review(listing)
    if answer not in ("y", "yes"):
        raise typer.Abort
    return listing
