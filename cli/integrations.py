"""Commands for skills and MCP: the servers that the agent uses, and the one that it offers."""

import io
import os
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from ..config.errors import EverthreadError, InputError
from .command import Commands, CurrentAgent, CurrentHome, JsonOption, YesOption, opened
from .output import Report, confirm, is_interactive, report, table, tell

if TYPE_CHECKING:
    from ..tools.mcp.servers import ServerStatus

app = Commands()
skills = app.group("skills", "Instructions that the agent loads when it needs them.")
servers = app.group("mcp-servers", "The MCP servers whose tools the agent may use.")


@skills.command("list")
def list_skills(agent: CurrentAgent) -> Report:
    """List the skills."""
    found = agent.integrations.skills.all().values()
    for problem in agent.integrations.skills.problems():
        tell(problem)
    rows = [{"name": s.name, "description": s.description, "folder": s.folder} for s in found]
    text = table(("name", "description"), ((s.name, s.description) for s in found))
    return rows, text if found else "There are no skills."


@skills.command("show")
def show_skill(agent: CurrentAgent, name: str) -> Report:
    """Show a skill as the model reads it."""
    skill = agent.integrations.skills.get(name)
    return skill, skill.instructions()


@skills.command("add")
def add_skill(
    agent: CurrentAgent,
    source: Annotated[str, typer.Argument(help="A folder, or a git address.")],
    name: Annotated[str, typer.Option(help="Which, if there are several.")] = "",
    digest: Annotated[
        str, typer.Option(help="Install only if it is what was shown with this.")
    ] = "",
    yes: YesOption = False,
) -> Report:
    """Show a skill's files, and install them if you agree. The agent will trust them."""
    from ..tools.skills.installing import find_skills, is_git_address

    offers = find_skills(source, name)
    if len(names := dict.fromkeys(each.name for each in offers)) > 1:
        raise InputError(f"There are several skills. Choose with --name: {', '.join(names)}.")
    offer = offers[0]
    if digest and digest != offer.digest:
        raise InputError(f"{offer.name} has changed since it was shown. Nothing was installed.")
    if not digest:
        for path, text in offer.shown().items():
            tell(f"── {path} ──\n{text}")
        question = f"The agent will trust this like your own words. Install {offer.name}?"
        if is_interactive():
            confirm(question, yes)
        elif is_git_address(source) and not yes:
            raise InputError(f"{question} Add --digest {offer.digest} to confirm.")
    skill = offer.install(agent.integrations.skills)
    return skill, f"Added {skill.name}."


@skills.command("remove")
def remove_skill(
    home: CurrentHome, name: str, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Delete a skill's folder."""
    confirm(f"Delete the skill {name} and its files?", yes)
    with opened(home) as agent:
        agent.integrations.skills.remove(name)
        report(as_json, {"removed": name}, f"Removed {name}.")


@app.command()
def mcp(
    home: CurrentHome,
    allow_writes: Annotated[
        bool, typer.Option("--allow-writes", help="Let the assistant store facts, under its name.")
    ] = False,
) -> None:
    """Serve the memory to another assistant, over MCP on standard input and output."""
    from ..agent import Agent
    from ..ui.api.mcp_server import memory_server

    # An editor may start one for each window, and none of them should run jobs or call a model.
    with Agent(home, background=False) as agent:
        memory_server(agent, allow_writes=allow_writes).run()


@servers.command("list")
def list_servers(agent: CurrentAgent) -> Report:
    """Try each server, and list its tools."""
    found = agent.integrations.mcp_servers()
    return found, "\n".join(map(_described, found)) or "No server is in use."


@servers.command("add")
def add_servers(
    home: CurrentHome,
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
    tell(f"Saved {', '.join(editing.add_servers(home, pasted))}.")
    with opened(home) as agent:
        report(as_json, *list_servers(agent))


@servers.command("sign-in")
def sign_in(
    agent: CurrentAgent,
    name: str,
    browser: Annotated[bool, typer.Option(help="Open this machine's browser.")] = True,
) -> Report:
    """Sign in to a server with OAuth."""
    url = agent.integrations.start_sign_in(name)
    tell(f"Open this address, and allow access:\n\n{url}\n")
    tell("In a browser on another machine the last page will not load. Paste its address here.")
    if browser and is_interactive():
        threading.Thread(target=_open_browser, args=(url,), daemon=True).start()
    threading.Thread(target=_take_pasted, args=(agent, name), daemon=True).start()
    server = agent.integrations.finish_sign_in(name, wait=True)
    return server, _described(server)


@servers.command("sign-out")
def sign_out(agent: CurrentAgent, name: str) -> Report:
    """Delete a server's tokens, and have them revoked."""
    return {"signed_out": name}, agent.integrations.sign_out(name)


@servers.command("remove")
def remove_server(home: CurrentHome, name: str) -> Report:
    """Take a server out of the settings, and sign out of it."""
    from ..config.editing import unset
    from ..tools.mcp.last_seen import tokens_folder

    if tokens_folder(home).exists():
        with suppress(EverthreadError), opened(home) as agent:  # It may have no sign-in.
            tell(agent.integrations.sign_out(name))
    unset(home, f"mcpServers.{name}")
    return {"removed": name}, f"Removed {name}."


def _described(server: "ServerStatus") -> str:
    if server.problem:
        return f"{server.name}{':' if server.needs_sign_in else ' is down:'} {server.problem}"
    lines = (
        f"  {name} (read-only)" if name in server.read_only else f"  {name}"
        for name in server.tools
    )
    left_out = (f"  {name} is left out, because {why}" for name, why in server.left_out.items())
    head = f"{server.name}: {len(server.tools)} tools"
    if server.needs_sign_in:
        head += f", of which some need `everthread mcp-servers sign-in {server.name}`"
    elif server.signed_in:
        head += ", signed in"
    return "\n".join([head, *lines, *left_out])


def _open_browser(url: str) -> None:
    import webbrowser

    # With no display, Linux would start a text browser in the terminal that waits for a paste.
    if sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
        webbrowser.open(url)


def _take_pasted(agent: CurrentAgent, name: str) -> None:
    from ..tools.mcp.oauth import WrongAddress

    # Unbuffered, because Python aborts at exit if a thread still holds the buffer's lock.
    with suppress(OSError), io.FileIO(sys.stdin.fileno(), closefd=False) as typed:
        for line in filter(bytes.strip, typed):
            try:
                agent.integrations.finish_sign_in(name, line.decode(errors="replace"))
            except WrongAddress as error:
                tell(str(error))
            except EverthreadError:
                return  # The waiting command reports it.
