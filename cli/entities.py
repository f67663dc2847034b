"""`everthread entities`"""

from typing import TYPE_CHECKING, Annotated

import typer

from ..config.errors import InputError
from .command import Commands, CurrentAgent
from .output import Report, presenters, table

if TYPE_CHECKING:
    from ..agent import Entity

app = Commands()
group = app.group("entities", "List, read, merge and split people, places and things.")

EntityArgument = Annotated[str, typer.Argument(help="Any of its names, or its id, such as e12.")]
LimitOption = Annotated[int, typer.Option(min=1, max=1_000_000, help="How many to show.")]


@group.command("list")
def list_(
    agent: CurrentAgent,
    name: Annotated[str | None, typer.Argument(help="A name, or a part of one.")] = None,
    limit: LimitOption = 100,
) -> Report:
    """List the entities, the most mentioned first."""
    found = agent.memory.entities.search(name or "", limit)
    return found, _listing(found) if found or not name else f"No {name!r} is known."


@group.command()
def show(agent: CurrentAgent, entity: EntityArgument, limit: LimitOption = 10) -> Report:
    """Show an entity's names, its ties and its newest mentions."""
    seen, zone = agent.memory.entities.overview(entity, limit), agent.memory.zone
    ties = [(f"e{tie.entity.id}", tie.entity.full_name, tie.strength) for tie in seen.ties]
    newest = [
        (str(item.id), item.time.astimezone(zone), item.kind, presenters.glimpse(item.text))
        for item in seen.newest
    ]
    parts = [_listing([seen.entity])]
    if ties:
        parts.append(table(["id", "named with", "sources"], ties))
    parts.append(table(["item", "time", "kind", f"newest of {seen.mentions:,}"], newest))
    return seen, "\n\n".join(parts)


@group.command()
def merge(agent: CurrentAgent, one: EntityArgument, other: EntityArgument) -> Report:
    """Say that two entities are one."""
    merged = agent.memory.entities.merge(one, other)
    return merged, _listing([merged])


@group.command()
def split(
    agent: CurrentAgent,
    entity: EntityArgument,
    names: Annotated[list[str] | None, typer.Argument(help="Names of someone else.")] = None,
    item: Annotated[list[str] | None, typer.Option(help="An item about a namesake.")] = None,
) -> Report:
    """Take names, or items, out of an entity and make another of them."""
    parts = agent.memory.entities.split(entity, names or (), item or ())
    return parts, _listing(parts)


@group.command()
def undo(agent: CurrentAgent, entity: EntityArgument) -> Report:
    """Take back your newest merge or split of an entity."""
    if not (change := agent.memory.entities.last_change(entity)):
        raise InputError(f"You have made no merge or split of {entity!r} that can be undone.")
    agent.memory.entities.undo(change.number)
    return {"undone": change.kind}, f"The {change.kind} is undone."


def _listing(found: "list[Entity]") -> str:
    rows = ((f"e{e.id}", e.full_name, e.type, ", ".join(e.aliases)) for e in found)
    return table(["id", "name", "type", "also"], rows) if found else "No entities yet."
