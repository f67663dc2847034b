"""`everthread personalities`"""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from ..config.errors import InputError
from .command import JsonOption, command_group, opened
from .output import is_interactive, report, tell

app = typer.Typer()
group = command_group(app, "personalities", "Read, edit and restore personalities.")

Name = Annotated[str, typer.Argument()]


@group.command("list")
def list_(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the personalities."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        found = agent.memory.personalities.all().values()
        plain = [{"name": each.name, "description": each.description} for each in found]
        report(
            as_json,
            plain,
            f"{presenters.personalities(found)}\n\nFiles: {agent.home.personalities}",
        )


@group.command()
def show(context: typer.Context, name: Name = "common", as_json: JsonOption = False) -> None:
    """Print a personality."""
    with opened(context) as agent:
        found = agent.memory.personalities.get(name)
        report(as_json, found, found.source.rstrip())


@group.command()
def edit(context: typer.Context, name: Name = "common") -> None:
    """Edit or write a personality in $EDITOR. What the agent adds meanwhile is merged in."""
    if not is_interactive():
        raise InputError("There is no terminal for an editor. Edit the file in the home folder.")
    editor = (
        os.environ.get("VISUAL")
        or os.environ.get("EDITOR")
        or ("notepad" if os.name == "nt" else "vi")
    )
    with opened(context) as agent:
        existing = agent.memory.personalities.all().get(name.casefold())
        before = existing.source if existing else ""
        handle, path = tempfile.mkstemp(".md", "draft-", agent.home.root)
        os.close(handle)
        draft = Path(path)
        draft.write_text(before or "---\ndescription: \n---\n", encoding="utf-8")
        try:
            if subprocess.run([*shlex.split(editor, posix=os.name != "nt"), path]).returncode:
                raise InputError("The editor failed, so nothing was saved.")
            agent.memory.personalities.save(
                name, draft.read_text(encoding="utf-8-sig"), edited_from=before
            )
        except (InputError, UnicodeDecodeError) as error:
            raise InputError(f"{error} Your text is in {draft}.") from None
        draft.unlink()
        tell(f"Saved {name}.")


@group.command()
def history(context: typer.Context, name: Name = "common", as_json: JsonOption = False) -> None:
    """Show each version of a personality, as changes to the one before."""
    import difflib

    with opened(context) as agent:
        versions = agent.memory.personalities.versions(name)
        lines, before = [], []
        for each in versions:
            time = each.time.astimezone(agent.memory.zone)
            lines.append(f"#{each.id}  {time:%Y-%m-%d %H:%M}  {each.author}")
            after = each.source.splitlines()
            lines += (f"  {line}" for line in difflib.ndiff(before, after) if line[0] in "+-")
            before = after
        report(as_json, versions, "\n".join(lines) or f"{name} has no versions.")


@group.command()
def restore(context: typer.Context, name: str, version: str, as_json: JsonOption = False) -> None:
    """Bring back an earlier version, by the id that `history` shows."""
    with opened(context) as agent:
        personalities = agent.memory.personalities
        personalities.restore(name, version)
        report(as_json, personalities.get(name), f"Restored {name}.")
