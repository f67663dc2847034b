"""`everthread changes`"""

from typing import TYPE_CHECKING, Annotated

import typer

from .output import JsonOption, YesOption, confirm, report, table, tell
from .session import command_group, home_of

if TYPE_CHECKING:
    from ..features.self_modify.change import Change
    from ..features.self_modify.changes import Changes

group = command_group(name="changes", help="Nodes and topologies that the agent proposes.")

Id = Annotated[int, typer.Argument(metavar="ID")]


@group.command("list")
def list_(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the changes."""
    changes = _changes(context).all()
    rows = [(c.id, c.branch, "passed" if c.passed else "failed", c.status) for c in changes]
    text = table(("id", "branch", "tests", "status"), rows) if rows else "There are no changes."
    report(as_json, [*map(_fields, changes)], text)


@group.command()
def show(context: typer.Context, change_id: Id, as_json: JsonOption = False) -> None:
    """Show a change's diff, and the result of its tests."""
    change = _changes(context).get(change_id)
    report(as_json, _fields(change), f"{change.diff}\n{change.report}")


@group.command()
def approve(
    context: typer.Context, change_id: Id, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Install a change."""
    changes = _changes(context)
    if not yes:
        change = changes.get(change_id)
        tell(f"{change.diff}\n{change.report}\n")
    confirm("Install it? It will run outside the sandbox, with your keys and memory.", yes)
    text = "Installed. It applies after a restart; `everthread changes revert` takes it back."
    report(as_json, _fields(changes.approve(change_id)), text)


@group.command()
def reject(context: typer.Context, change_id: Id, as_json: JsonOption = False) -> None:
    """Turn a change down."""
    report(as_json, _fields(_changes(context).reject(change_id)), f"Rejected change {change_id}.")


@group.command()
def revert(context: typer.Context, as_json: JsonOption = False) -> None:
    """Take back the newest change that is installed."""
    change = _changes(context).revert()
    text = f"Reverted change {change.id} ({change.branch}). Restart any agent that is running."
    report(as_json, _fields(change), text)


def _changes(context: typer.Context) -> "Changes":
    from ..features.self_modify.changes import Changes

    return Changes(home_of(context))


def _fields(change: "Change") -> dict[str, object]:
    return {**change.model_dump(exclude={"before", "after"}), "diff": change.diff}
