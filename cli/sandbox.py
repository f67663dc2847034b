"""`everthread sandbox` and `everthread changes`: where the agent's code runs, and its proposals."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..config.errors import InputError
from .command import Commands, CurrentAgent, CurrentHome, JsonOption, YesOption, opened
from .output import Report, confirm, report, table, tell

if TYPE_CHECKING:
    from ..features.self_modify.changes import Change, ChangeStore
    from ..tools.sandbox.process import CommandResult

app = Commands()
sandbox = app.group("sandbox", "Where the agent's code runs.")
changes = app.group("changes", "Nodes and topologies that the agent proposes.")

ChangeId = Annotated[int, typer.Argument(metavar="ID")]

_RESTART = "A running agent follows after a restart."


@sandbox.command()
def status(home: CurrentHome) -> Report:
    """Show the back end, the network and the mounted folders."""
    from ..config.loading import load_settings
    from ..tools.sandbox.backend import owner_mounts
    from ..tools.sandbox.sandbox import choose_backend

    settings = load_settings(home).sandbox
    backend = choose_backend(home, settings).name
    folders = {"/workspace": home.workspace}
    folders |= {mount.target: mount.source for mount in owner_mounts(home, settings)}
    lines = [f"Code runs in {backend}, with the network {'on' if settings.network else 'off'}."]
    lines += [f"{inside} is {outside}" for inside, outside in folders.items()]
    value = {"backend": backend, "network": settings.network, "folders": folders}
    return value, "\n".join(lines)


@sandbox.command()
def run(
    agent: CurrentAgent,
    command: Annotated[str, typer.Argument(help="A shell command, in quotes.")],
    network: Annotated[bool, typer.Option("--network", help="Let it use the network.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run a command in the sandbox."""
    _finish(agent.sandbox.run(command, network=network), as_json)


@sandbox.command()
def install(agent: CurrentAgent, packages: list[str], as_json: JsonOption = False) -> None:
    """Install Debian packages in the container."""
    _finish(agent.sandbox.wait(agent.sandbox.runtime.install(packages)), as_json)


@sandbox.command()
def mount(
    home: CurrentHome,
    folder: Path,
    writable: Annotated[bool, typer.Option("--writable", help="Let it be changed.")] = False,
) -> Report:
    """Show the sandbox a folder of this machine."""
    _remount(home, folder, "writable" if writable else "read_only")
    target = f"/mnt/{'rw' if writable else 'ro'}/{_absolute(folder).name}"
    return {"mounted": target}, f"It is {target} in the sandbox. {_RESTART}"


@sandbox.command()
def unmount(home: CurrentHome, folder: Path) -> Report:
    """Take a folder away again."""
    _remount(home, folder, None)
    return {"unmounted": _absolute(folder)}, f"Unmounted. {_RESTART}"


@sandbox.command()
def reset(home: CurrentHome, yes: YesOption = False, as_json: JsonOption = False) -> None:
    """Remove the installed packages. The workspace stays."""
    confirm("Remove every package that was installed in the sandbox?", yes)
    with opened(home) as agent:
        agent.sandbox.wait(agent.sandbox.runtime.reset())
        report(as_json, {"reset": True}, "The sandbox is as new.")


def _finish(result: "CommandResult", as_json: bool) -> None:
    output = (result.output + result.errors).decode(errors="replace")
    report(as_json, {"output": output, "code": result.code, "stopped": result.stopped}, result.text)
    if not result.ok:
        raise typer.Exit(max(result.code or 1, 1))


def _absolute(folder: Path | str) -> Path:
    from ..config.paths import user_path

    return Path(os.path.abspath(user_path(folder)))  # noqa: PTH100 - a link keeps its own name


def _remount(home: CurrentHome, folder: Path, kind: str | None) -> None:
    from ..config.editing import update_settings
    from ..config.loading import load_settings
    from ..tools.sandbox.backend import owner_mounts

    folder = _absolute(folder)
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
def list_changes(home: CurrentHome) -> Report:
    """List the changes."""
    found = _changes(home).all()
    rows = [(c.id, c.branch, "passed" if c.passed else "failed", c.status) for c in found]
    text = table(("id", "branch", "tests", "status"), rows) if rows else "There are no changes."
    return [*map(_fields, found)], text


@changes.command()
def show(home: CurrentHome, change_id: ChangeId) -> Report:
    """Show a change's diff, and the result of its tests."""
    change = _changes(home).get(change_id)
    return _fields(change), f"{change.diff}\n{change.report}"


@changes.command()
def approve(home: CurrentHome, change_id: ChangeId, yes: YesOption = False) -> Report:
    """Install a change."""
    proposed = _changes(home)
    if not yes:
        change = proposed.get(change_id)
        tell(f"{change.diff}\n{change.report}\n")
    confirm("Install it? It will run outside the sandbox, with your keys and memory.", yes)
    text = "Installed. It applies after a restart; `everthread changes revert` takes it back."
    return _fields(proposed.approve(change_id)), text


@changes.command()
def reject(home: CurrentHome, change_id: ChangeId) -> Report:
    """Turn a change down."""
    return _fields(_changes(home).reject(change_id)), f"Rejected change {change_id}."


@changes.command()
def revert(home: CurrentHome) -> Report:
    """Take back the newest change that is installed."""
    change = _changes(home).revert()
    text = f"Reverted change {change.id} ({change.branch}). Restart any agent that is running."
    return _fields(change), text


def _changes(home: CurrentHome) -> "ChangeStore":
    """The changes, without opening the agent, which an installed one may have broken."""
    from ..features.self_modify.changes import ChangeStore

    return ChangeStore(home)


def _fields(change: "Change") -> dict[str, object]:
    return {**change.model_dump(exclude={"before", "after"}), "diff": change.diff}
