"""`everthread personalities`"""

import difflib
import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from ..config.errors import InputError
from .command import Commands, CurrentAgent, CurrentHome, opened
from .output import Report, is_interactive, presenters, tell

app = Commands()
group = app.group("personalities", "Read, edit and restore personalities.")

Name = Annotated[str, typer.Argument()]


@group.command("list")
def list_(agent: CurrentAgent) -> Report:
    """List the personalities."""
    found = agent.memory.personalities.all().values()
    plain = [{"name": each.name, "description": each.description} for each in found]
    return plain, f"{presenters.personalities(found)}\n\nFiles: {agent.home.personalities}"


@group.command()
def show(agent: CurrentAgent, name: Name = "common") -> Report:
    """Print a personality."""
    found = agent.memory.personalities.get(name)
    return found, found.source.rstrip()


@group.command()
def edit(home: CurrentHome, name: Name = "common") -> None:
    """Edit or write a personality in $EDITOR. What the agent adds meanwhile is merged in."""
    if not is_interactive():
        raise InputError("There is no terminal for an editor. Edit the file in the home folder.")
    editor = (
        os.environ.get("VISUAL")
        or os.environ.get("EDITOR")
        or ("notepad" if os.name == "nt" else "vi")
    )
    with opened(home) as agent:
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
def history(agent: CurrentAgent, name: Name = "common") -> Report:
    """Show each version of a personality, as changes to the one before."""
    versions = agent.memory.personalities.versions(name)
    lines, before = [], []
    for each in versions:
        time = each.time.astimezone(agent.memory.zone)
        lines.append(f"#{each.id}  {time:%Y-%m-%d %H:%M}  {each.author}")
        after = each.source.splitlines()
        lines += (f"  {line}" for line in difflib.ndiff(before, after) if line[0] in "+-")
        before = after
    return versions, "\n".join(lines) or f"{name} has no versions."


@group.command()
def restore(agent: CurrentAgent, name: str, version: str) -> Report:
    """Bring back an earlier version, by the id that `history` shows."""
    personalities = agent.memory.personalities
    personalities.restore(name, version)
    return personalities.get(name), f"Restored {name}."
