"""`everthread skills` and `everthread mcp-servers`"""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from .output import JsonOption, YesOption, confirm, report, table, tell
from .session import command_group, home_of, opened

if TYPE_CHECKING:
    from ..tools.mcp_client.servers import ServerStatus

skills = command_group(name="skills", help="Instructions that the agent loads when it needs them.")
servers = command_group(name="mcp-servers", help="The MCP servers whose tools the agent may use.")


def register(app: typer.Typer) -> None:
    app.add_typer(skills)
    app.add_typer(servers)


@skills.command("list")
def list_skills(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the skills."""
    with opened(context) as agent:
        found = agent.outside.skills.all().values()
        for problem in agent.outside.skills.problems():
            tell(problem)
        rows = [{"name": s.name, "description": s.description, "folder": s.folder} for s in found]
        text = table(("name", "description"), ((s.name, s.description) for s in found))
        report(as_json, rows, text if found else "There are no skills.")


@skills.command("show")
def show_skill(context: typer.Context, name: str, as_json: JsonOption = False) -> None:
    """Show a skill as the model reads it."""
    with opened(context) as agent:
        skill = agent.outside.skills.get(name)
        report(as_json, skill, skill.instructions())


@skills.command("add")
def add_skill(context: typer.Context, folder: str, as_json: JsonOption = False) -> None:
    """Copy in a folder that has a SKILL.md. Read it first: the agent will trust it."""
    with opened(context) as agent:
        skill = agent.outside.skills.add(folder)
        report(as_json, skill, f"Added {skill.name}.")


@skills.command("remove")
def remove_skill(
    context: typer.Context, name: str, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Delete a skill's folder."""
    confirm(f"Delete the skill {name} and its files?", yes)
    with opened(context) as agent:
        agent.outside.skills.remove(name)
        report(as_json, {"removed": name}, f"Removed {name}.")


@servers.command("list")
def list_servers(context: typer.Context, as_json: JsonOption = False) -> None:
    """Try each server, and list its tools."""
    with opened(context) as agent:
        found = agent.outside.mcp_servers()
        report(as_json, found, "\n".join(map(_described, found)) or "No server is in use.")


@servers.command("add")
def add_servers(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="JSON, a file of it, or - for standard input.")],
    as_json: JsonOption = False,
) -> None:
    """Add servers given as {"mcpServers": {…}}, and try them."""
    from ..config import editing
    from ..config.paths import user_path

    if source == "-":
        pasted = sys.stdin.read().encode()
    else:
        pasted = source if source.lstrip().startswith("{") else user_path(source).read_bytes()
    tell(f"Saved {', '.join(editing.add_servers(home_of(context), pasted))}.")
    list_servers(context, as_json)


@servers.command("remove")
def remove_server(context: typer.Context, name: str, as_json: JsonOption = False) -> None:
    """Take a server out of the settings."""
    from ..config.editing import unset

    unset(home_of(context), f"mcpServers.{name}")
    report(as_json, {"removed": name}, f"Removed {name}.")


def _described(server: "ServerStatus") -> str:
    if server.problem:
        return f"{server.name} is down: {server.problem}"
    lines = (f"  {name}{' (read-only)' * (name in server.read_only)}" for name in server.tools)
    return "\n".join([f"{server.name}: {len(server.tools)} tools", *lines])
