"""`everthread companion`: runs on the desktop, and its tokens are made on the server."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..config.errors import InputError
from .command import Commands, CurrentHome
from .output import Report, is_interactive, table, tell

if TYPE_CHECKING:
    from ..features.companion.desktop.switches import Switches

app = Commands()
group = Commands(name="companion", help="Screen memory, heard speech and hands on your desktop.")
app.add_typer(group)

Abilities = Annotated[list[str], typer.Argument(metavar="ABILITY...", help="See `status`.")]
Remove = Annotated[bool, typer.Option("--remove", help="Take it off the list.")]


@group.callback(invoke_without_command=True)
def run_by_default(context: typer.Context) -> None:
    if not context.invoked_subcommand and (first := group.registered_commands[0].callback):
        first(context)


@group.command()
def run(home: CurrentHome) -> None:
    """On the desktop: run the companion. This is the default."""
    from ..features.companion.desktop.program import run_companion

    run_companion(_switches(home))


@group.command()
def token(home: CurrentHome, name: str) -> Report:
    """On the server: make the token for the desktop of this name. It is shown once."""
    from ..features.companion.links import CompanionLinks

    home.create()
    made = CompanionLinks(home).add(name)
    return {"name": name, "token": made}, made


@group.command("list")
def list_(home: CurrentHome) -> Report:
    """On the server: your companions, and what is on at each."""
    from ..features.companion.links import CompanionLinks

    rows = [(link.name, link.describe()) for link in CompanionLinks(home).all()]
    text = table(["name", "state"], rows) if rows else "You have no companion."
    return [{"name": name, "state": state} for name, state in rows], text


@group.command()
def revoke(home: CurrentHome, name: str) -> Report:
    """On the server: end a companion's token. It stops at once."""
    from ..features.companion.links import CompanionLinks

    CompanionLinks(home).revoke(name)
    return {"revoked": name}, f"{name} can no longer connect."


@group.command()
def connect(home: CurrentHome, url: str) -> Report:
    """On the desktop: test and keep the server's address and the token, which it asks for."""
    from ..features.companion.desktop.program import check_connection
    from ..features.companion.desktop.spool import CaptureSpool

    typed = typer.prompt("Token", hide_input=True) if is_interactive() else sys.stdin.readline()
    with (switches := _switches(home)).changing() as settings:
        is_another = settings.token != typed.strip()
        settings.url, settings.token = url, typed.strip()
        check_connection(settings)
        # The new token may be another person's, and knows nothing of what was forgotten.
        if is_another and (count := CaptureSpool(switches.spool).clear()):
            tell(f"The captures that waited under the old token are deleted: {count:,}.")
    return status(home)


@group.command()
def status(home: CurrentHome) -> Report:
    """On the desktop: each ability, and whether it is on."""
    from ..config.companion import ABILITIES

    now = _switches(home).now()
    on = "paused" if now.paused else "on"
    rows = [
        (name, on if name in now.abilities else "off", does) for name, does in ABILITIES.items()
    ]
    lines = [
        table(["ability", "state", "it"], rows),
        f"Server: {now.url or 'none yet'}",
        f"Never read: {', '.join(['password managers', 'private windows', *now.never])}",
        f"Granted folders: {', '.join(map(str, now.folders)) or 'none'}",
        f"Your own microphone: {now.headset or 'none, so no speech becomes a fact'}",
    ]
    return now.model_dump(mode="json", exclude={"token"}), "\n".join(lines)


@group.command()
def on(
    home: CurrentHome,
    abilities: Abilities,
    languages: Annotated[str | None, typer.Option(help="Tesseract's, as eng+deu.")] = None,
) -> Report:
    """On the desktop: switch abilities on."""
    with _switches(home).changing() as settings:
        settings.abilities = _changed(settings.abilities, _known(abilities), remove=False)
        settings.languages = languages or settings.languages
    return status(home)


@group.command()
def off(home: CurrentHome, abilities: Abilities) -> Report:
    """On the desktop: switch abilities off."""
    with _switches(home).changing() as settings:
        settings.abilities = _changed(settings.abilities, _known(abilities), remove=True)
    return status(home)


@group.command()
def pause(home: CurrentHome) -> Report:
    """On the desktop: stop everything at once, until `resume`."""
    with _switches(home).changing() as settings:
        settings.paused = True
    return {"paused": True}, "Paused."


@group.command()
def resume(home: CurrentHome) -> Report:
    """On the desktop: go on after `pause`."""
    with _switches(home).changing() as settings:
        settings.paused = False
    return status(home)


@group.command()
def never(home: CurrentHome, name: str, remove: Remove = False) -> Report:
    """On the desktop: never read a window with this in its title or its application's name."""
    with _switches(home).changing() as settings:
        settings.never = _changed(settings.never, [name], remove=remove)
    return status(home)


@group.command()
def grant(home: CurrentHome, folder: Path, remove: Remove = False) -> Report:
    """On the desktop: let the `files` ability use this folder."""
    folder = folder.expanduser().resolve()
    if not (remove or folder.is_dir()):
        raise InputError(f"{folder} is not a folder.")
    with _switches(home).changing() as settings:
        settings.folders = _changed(settings.folders, [folder], remove=remove)
    return status(home)


@group.command()
def headset(
    home: CurrentHome, name: Annotated[str, typer.Argument()] = "", remove: Remove = False
) -> Report:
    """On the desktop: name the microphone that only you speak into. Its speech can become facts."""
    names = [""]
    if not remove:
        try:
            import soundcard
        except (ImportError, OSError, AssertionError):
            raise InputError(
                "No sound system is reachable. See docs/reference/companion.md."
            ) from None
        every = [each.name for each in soundcard.all_microphones()]
        names = [each for each in every if name and name.casefold() in each.casefold()]
        if len(names) != 1:
            raise InputError(f"Name exactly one of these: {', '.join(every) or 'there is none'}.")
    with _switches(home).changing() as settings:
        settings.headset = names[0]
    return status(home)


def _switches(home: CurrentHome) -> "Switches":
    from ..features.companion.desktop.switches import Switches

    return Switches(home)


def _known(names: list[str]) -> list[str]:
    from ..config.companion import ABILITIES

    if unknown := [name for name in names if name not in ABILITIES]:
        raise InputError(f"{unknown[0]!r} is no ability. There are: {', '.join(ABILITIES)}.")
    return names


def _changed(held: list[Any], given: list[Any], *, remove: bool) -> list[Any]:
    rest = [each for each in held if each not in given]
    return rest if remove else [*rest, *dict.fromkeys(given)]
