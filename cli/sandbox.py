"""`everthread sandbox`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from . import changes
from .output import JsonOption, YesOption, confirm, report
from .session import command_group, home_of, opened

if TYPE_CHECKING:
    from ..tools.sandbox.box import Result

group = command_group(name="sandbox", help="Where the agent's code runs.")

_RESTART = "A running agent follows after a restart."


def register(app: typer.Typer) -> None:
    app.add_typer(group)
    app.add_typer(changes.group)


@group.command()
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


@group.command()
def run(
    context: typer.Context,
    command: Annotated[str, typer.Argument(help="A shell command, in quotes.")],
    network: Annotated[bool, typer.Option("--network", help="Let it use the network.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run a command in the sandbox."""
    with opened(context) as agent:
        _finish(agent.sandbox.run(command, network=network), as_json)


@group.command()
def install(context: typer.Context, packages: list[str], as_json: JsonOption = False) -> None:
    """Install Debian packages in the container."""
    with opened(context) as agent:
        _finish(agent.sandbox.wait(agent.sandbox.runtime.install(packages)), as_json)


@group.command()
def mount(
    context: typer.Context,
    folder: Path,
    writable: Annotated[bool, typer.Option("--writable", help="Let it be changed.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the sandbox a folder of this machine."""
    _remount(context, folder, "writable" if writable else "read_only")
    target = f"/mnt/{'rw' if writable else 'ro'}/{_full(folder).name}"
    report(as_json, {"mounted": target}, f"It is {target} in the sandbox. {_RESTART}")


@group.command()
def unmount(context: typer.Context, folder: Path, as_json: JsonOption = False) -> None:
    """Take a folder away again."""
    _remount(context, folder, None)
    report(as_json, {"unmounted": _full(folder)}, f"Unmounted. {_RESTART}")


@group.command()
def reset(context: typer.Context, yes: YesOption = False, as_json: JsonOption = False) -> None:
    """Remove the installed packages. The workspace stays."""
    confirm("Remove every package that was installed in the sandbox?", yes)
    with opened(context) as agent:
        agent.sandbox.wait(agent.sandbox.runtime.reset())
        report(as_json, {"reset": True}, "The sandbox is as new.")


def _finish(result: "Result", as_json: bool) -> None:
    output = (result.output + result.errors).decode(errors="replace")
    report(as_json, {"output": output, "code": result.code, "stopped": result.stopped}, result.text)
    if not result.ok:
        raise typer.Exit(max(result.code or 1, 1))


def _full(folder: Path | str) -> Path:
    from os.path import abspath

    from ..config.paths import user_path

    return Path(abspath(user_path(folder)))  # noqa: PTH100 - a link keeps its own name


def _remount(context: typer.Context, folder: Path, kind: str | None) -> None:
    from ..config.editing import update_settings
    from ..config.errors import InputError
    from ..config.loading import load_settings
    from ..tools.sandbox.backend import owner_mounts

    home, folder = home_of(context), _full(folder)
    settings = load_settings(home).sandbox
    before = {"read_only": settings.read_only, "writable": settings.writable}
    after = {
        key: [each for each in paths if _full(each) != folder] for key, paths in before.items()
    }
    if kind:
        after[kind].append(str(folder))
        owner_mounts(home, settings.model_copy(update=after))
    elif all(len(after[key]) == len(paths) for key, paths in before.items()):
        raise InputError(f"{folder} is not mounted. See `everthread sandbox`.")
    update_settings(home, {f"sandbox.{key}": paths for key, paths in after.items()})
