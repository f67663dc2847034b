"""`everthread sandbox` and `everthread changes`: where the agent's code runs, and its proposals."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..config.errors import InputError
from .command import JsonOption, YesOption, command_group, home_of, opened
from .output import confirm, report, table, tell

if TYPE_CHECKING:
    from ..features.self_modify.changes import Change, ChangeStore
    from ..tools.sandbox.process import CommandResult

app = typer.Typer()
sandbox = command_group(app, "sandbox", "Where the agent's code runs.")
changes = command_group(app, "changes", "Nodes and topologies that the agent proposes.")

ChangeId = Annotated[int, typer.Argument(metavar="ID")]

_RESTART = "A running agent follows after a restart."


@sandbox.command()
def status(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show the back end, the network and the mounted folders."""
    from ..config.loading import load_settings
    from ..tools.sandbox.backend import owner_mounts
    from ..tools.sandbox.sandbox import choose_backend

    home = home_of(context)
    settings = load_settings(home).sandbox
    backend = choose_backend(home, settings).name
    folders = {"/workspace": home.workspace}
    folders |= {mount.target: mount.source for mount in owner_mounts(home, settings)}
    lines = [f"Code runs in {backend}, with the network {'on' if settings.network else 'off'}."]
    lines += [f"{inside} is {outside}" for inside, outside in folders.items()]
    value = {"backend": backend, "network": settings.network, "folders": folders}
    report(as_json, value, "\n".join(lines))


@sandbox.command()
def run(
    context: typer.Context,
    command: Annotated[str, typer.Argument(help="A shell command, in quotes.")],
    network: Annotated[bool, typer.Option("--network", help="Let it use the network.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run a command in the sandbox."""
    with opened(context) as agent:
        _finish(agent.sandbox.run(command, network=network), as_json)


@sandbox.command()
def install(context: typer.Context, packages: list[str], as_json: JsonOption = False) -> None:
    """Install Debian packages in the container."""
    with opened(context) as agent:
        _finish(agent.sandbox.wait(agent.sandbox.runtime.install(packages)), as_json)


@sandbox.command()
def mount(
    context: typer.Context,
    folder: Path,
    writable: Annotated[bool, typer.Option("--writable", help="Let it be changed.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the sandbox a folder of this machine."""
    _remount(context, folder, "writable" if writable else "read_only")
    target = f"/mnt/{'rw' if writable else 'ro'}/{_absolute(folder).name}"
    report(as_json, {"mounted": target}, f"It is {target} in the sandbox. {_RESTART}")


@sandbox.command()
def unmount(context: typer.Context, folder: Path, as_json: JsonOption = False) -> None:
    """Take a folder away again."""
    _remount(context, folder, None)
    report(as_json, {"unmounted": _absolute(folder)}, f"Unmounted. {_RESTART}")


@sandbox.command()
def reset(context: typer.Context, yes: YesOption = False, as_json: JsonOption = False) -> None:
    """Remove the installed packages. The workspace stays."""
    confirm("Remove every package that was installed in the sandbox?", yes)
    with opened(context) as agent:
        agent.sandbox.wait(agent.sandbox.runtime.reset())
        report(as_json, {"reset": True}, "The sandbox is as new.")


def _finish(result: "CommandResult", as_json: bool) -> None:
    output = (result.output + result.errors).decode(errors="replace")
    report(as_json, {"output": output, "code": result.code, "stopped": result.stopped}, result.text)
    if not result.ok:
        raise typer.Exit(max(result.code or 1, 1))


def _absolute(folder: Path | str) -> Path:
    from os.path import abspath

    from ..config.paths import user_path

    return Path(abspath(user_path(folder)))  # noqa: PTH100 - a link keeps its own name


def _remount(context: typer.Context, folder: Path, kind: str | None) -> None:
    from ..config.editing import update_settings
    from ..config.loading import load_settings
    from ..tools.sandbox.backend import owner_mounts

    home, folder = home_of(context), _absolute(folder)
    settings = load_settings(home).sandbox
    before = {"read_only": settings.read_only, "writable": settings.writable}
    after = {
        key: [each for each in paths if _absolute(each) != folder] for key, paths in before.items()
    }
    if kind:
        after[kind].append(str(folder))
        owner_mounts(home, settings.model_copy(update=after))
    elif all(len(after[key]) == len(paths) for key, paths in before.items()):
        raise InputError(f"{folder} is not mounted. See `everthread sandbox`.")
    update_settings(home, {f"sandbox.{key}": paths for key, paths in after.items()})


@changes.command("list")
def list_changes(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the changes."""
    found = _changes(context).all()
    rows = [(c.id, c.branch, "passed" if c.passed else "failed", c.status) for c in found]
    text = table(("id", "branch", "tests", "status"), rows) if rows else "There are no changes."
    report(as_json, [*map(_fields, found)], text)


@changes.command()
def show(context: typer.Context, change_id: ChangeId, as_json: JsonOption = False) -> None:
    """Show a change's diff, and the result of its tests."""
    change = _changes(context).get(change_id)
    report(as_json, _fields(change), f"{change.diff}\n{change.report}")


@changes.command()
def approve(
    context: typer.Context, change_id: ChangeId, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Install a change."""
    proposed = _changes(context)
    if not yes:
        change = proposed.get(change_id)
        tell(f"{change.diff}\n{change.report}\n")
    confirm("Install it? It will run outside the sandbox, with your keys and memory.", yes)
    text = "Installed. It applies after a restart; `everthread changes revert` takes it back."
    report(as_json, _fields(proposed.approve(change_id)), text)


@changes.command()
def reject(context: typer.Context, change_id: ChangeId, as_json: JsonOption = False) -> None:
    """Turn a change down."""
    report(as_json, _fields(_changes(context).reject(change_id)), f"Rejected change {change_id}.")


@changes.command()
def revert(context: typer.Context, as_json: JsonOption = False) -> None:
    """Take back the newest change that is installed."""
    change = _changes(context).revert()
    text = f"Reverted change {change.id} ({change.branch}). Restart any agent that is running."
    report(as_json, _fields(change), text)


def _changes(context: typer.Context) -> "ChangeStore":
    """The changes, without opening the agent, which an installed one may have broken."""
    from ..features.self_modify.changes import ChangeStore

    return ChangeStore(home_of(context))


def _fields(change: "Change") -> dict[str, object]:
    return {**change.model_dump(exclude={"before", "after"}), "diff": change.diff}
