"""`everthread personalities`"""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from ..config.errors import InputError
from .output import JsonOption, is_interactive, report, tell
from .session import command_group, opened

app = command_group(name="personalities", help="Read, edit and restore personalities.")

Name = Annotated[str, typer.Argument()]


@app.command("list")
def list_(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the personalities."""
    from . import views

    with opened(context) as agent:
        found = agent.memory.personalities.all().values()
        plain = [{"name": each.name, "description": each.description} for each in found]
        report(as_json, plain, f"{views.personalities(found)}\n\nFiles: {agent.home.personalities}")


@app.command()
def show(context: typer.Context, name: Name = "common", as_json: JsonOption = False) -> None:
    """Print a personality."""
    with opened(context) as agent:
        found = agent.memory.personalities.get(name)
        report(as_json, found, found.source.rstrip())


@app.command()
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


@app.command()
def history(context: typer.Context, name: Name = "common", as_json: JsonOption = False) -> None:
    """Show each version of a personality, as changes to the one before."""
    import difflib

    with opened(context) as agent:
        versions, lines, before = agent.memory.personalities.versions(name), [], []
        for each in versions:
            time = each.time.astimezone(agent.memory.zone)
            lines.append(f"#{each.id}  {time:%Y-%m-%d %H:%M}  {each.author}")
            changes = difflib.ndiff(before, before := each.source.splitlines())
            lines += (f"  {line}" for line in changes if line[0] in "+-")
        report(as_json, versions, "\n".join(lines) or f"{name} has no versions.")


@app.command()
def restore(context: typer.Context, name: str, version: str, as_json: JsonOption = False) -> None:
    """Bring back an earlier version, by the id that `history` shows."""
    with opened(context) as agent:
        personalities = agent.memory.personalities
        sources = {each.id: each.source for each in personalities.versions(name)}
        if (source := sources.get(version.removeprefix("#"))) is None:
            raise InputError(f"{name} has no version {version}.")
        personalities.save(name, source)
        report(as_json, personalities.get(name), f"Restored {name}.")
