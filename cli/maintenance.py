"""Commands for a whole home: check it, mend its indexes, move, export and back it up."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from .command import Commands, CurrentAgent, CurrentHome, JsonOption, YesOption
from .output import Report, confirm, progress_bar, report, table

app = Commands()


@app.command()
def doctor(home: CurrentHome, as_json: JsonOption = False) -> None:
    """Check settings, stored data and models. It changes nothing."""
    from ..agent.doctor import examine
    from ..config.loading import load_settings

    checks = list(examine(home))
    if checks[0].status == "ok" and (https := load_settings(home).https).url:
        from ..ui.https import HttpsProxy

        checks += HttpsProxy(home).checks(https)
    rows = ((each.name, each.status, each.detail) for each in checks)
    report(as_json, checks, table(("check", "status", "detail"), rows))
    raise typer.Exit(any(each.status == "fault" for each in checks))


@app.command()
def reindex(agent: CurrentAgent) -> Report:
    """Rebuild the search indexes from the record."""
    with progress_bar() as progress:
        whole = agent.memory.indexer.rebuild(progress)
        agent.memory.entities.rebuild()
    rest = "" if whole else " Chroma is in use by a running Everthread, which keeps it in step."
    return {"keywords": True, "chroma": whole}, f"The indexes are rebuilt.{rest}"


@app.command()
def move(
    home: CurrentHome,
    url: Annotated[str | None, typer.Argument(help="By default, the setting database_url.")] = None,
    yes: YesOption = False,
) -> Report:
    """Move this home's memory to an empty PostgreSQL database."""
    from .. import agent  # noqa: F401  It declares the tables of every feature.
    from ..features.export.restoring import move_to_server

    confirm("The local record is removed once it is copied whole. Go on?", yes)
    with progress_bar() as progress:
        rows = move_to_server(home, url, progress)
    return {"rows": rows}, f"Moved {rows:,} rows. config.toml now names the database."


@app.command()
def export(
    home: CurrentHome, folder: Annotated[Path, typer.Argument(help="A new or empty folder.")]
) -> Report:
    """Write everything as Markdown and JSON Lines, without settings or keys."""
    from ..agent import Agent

    with Agent(home, background=False) as agent, progress_bar() as progress:
        done = agent.transfer.export(folder, progress)
    return done, str(done)


class _CopyByDefault(TyperGroup):
    """`everthread backup [FOLDER]` needs no verb."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        has_verb = args and args[0] in (*self.commands, "--help")
        return super().parse_args(ctx, args if has_verb else ["make", *args])


backup = Commands(name="backup", cls=_CopyByDefault, help="Make, list and restore backups.")
app.add_typer(backup)


@backup.command()
def make(
    home: CurrentHome,
    folder: Annotated[
        Path | None, typer.Argument(help="A new or empty folder, for a copy of the whole home.")
    ] = None,
) -> Report:
    """Make a backup now, while the agent runs. The verb may be left out."""
    from ..agent import Agent

    with Agent(home, background=False) as agent:
        if folder:
            path = agent.transfer.backup(folder)
            text = f"Copied to {path}. To use it, give it as --home. `forget` does not reach it."
        else:
            path = agent.backups.make().path
            text = f"Backed up in {path}."
    return {"path": path}, text


@backup.command("list")
def list_(home: CurrentHome) -> Report:
    """List the automatic backups, the newest first."""
    from ..config.loading import load_settings
    from ..features.export.backups import BackupStore

    settings = load_settings(home)
    store = BackupStore(home, settings.backup)
    found = store.all()
    rows = ((each.name, each.made.astimezone(settings.zone), each.size) for each in found)
    lines = [table(("backup", "made", "size"), rows) if found else "There is no backup yet."]
    lines += (f"{path.name} holds what a restore replaced." for path in store.replaced())
    return found, "\n".join(lines)


@backup.command()
def restore(
    home: CurrentHome,
    name: Annotated[
        str | None, typer.Argument(help="A backup, or a copy's folder; by default the newest.")
    ] = None,
) -> Report:
    """Put a backup in the place of the memory. What it replaces is kept."""
    from ..agent.agent import restore_backup
    from ..config.loading import load_settings

    done = restore_backup(home, name)
    lines = [f"{each} is damaged, and was passed over." for each in done.skipped]
    made = done.made.astimezone(load_settings(home).zone)
    lines.append(f"Restored {done.source.name}, made on {made:%Y-%m-%d at %H:%M}.")
    if done.finished_erasure:
        lines.append("An erasure that had been cut short is finished, so no older copy is kept.")
    elif done.kept:
        lines.append(f"What it replaced is in {done.kept}.")
    return done, "\n".join(lines)
