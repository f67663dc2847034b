"""Commands for the agent's browser."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..config.errors import InputError, one_line
from .command import Commands, CurrentAgent
from .output import Report, is_interactive, tell

if TYPE_CHECKING:
    from ..features.browser.feature import WebBrowser

app = Commands()
browser = app.group("browser", "The browser with which the agent reads pages and fills in forms.")

_SHOWN_LINES, _SHOWN_BUTTONS = 25, 20


@browser.command("status")
def status(agent: CurrentAgent) -> Report:
    """Say whether it is on, and which sites you have signed in to."""
    is_on, sites = agent.browser.settings.enabled, agent.browser.signed_in()
    state = "The browser is on." if is_on else "The browser is off. Run `everthread browser setup`."
    lines = [state, *(f"Signed in to {site}" for site in sites)]
    return {"enabled": is_on, "signed_in": sites}, "\n".join(lines)


@browser.command("setup")
def set_up(
    agent: CurrentAgent,
    path: Annotated[str, typer.Option(help="Chromium's program, if it is not on PATH.")] = "",
) -> Report:
    """Test the installed Chromium, and let the agent use it."""
    return {"enabled": True}, agent.browser.set_up(path)


@browser.command("off")
def turn_off(agent: CurrentAgent) -> Report:
    """Take the browser from the agent. Your sign-ins are kept."""
    agent.browser.turn_off()
    return {"enabled": False}, "The browser is off."


@browser.command("sign-in")
def sign_in(
    agent: CurrentAgent,
    address: str,
    window: Annotated[bool, typer.Option("--window", help="Use a window on this screen.")] = False,
) -> Report:
    """Sign in to a site yourself. The agent gets its cookies, and never the password."""
    if not is_interactive():
        raise InputError("Signing in needs a terminal, or the dashboard's Settings, Browser.")
    agent.browser.start_sign_in(address, window=window)
    if window:
        typer.confirm("Sign in there, and leave it open. Done?", True, abort=True, err=True)
    else:
        while _one_page(agent.browser):
            pass
    site = agent.browser.finish_sign_in()
    return {"signed_in": site}, f"The agent can now use your sign-in to {site}."


@browser.command("sign-out")
def sign_out(agent: CurrentAgent, address: str) -> Report:
    """Delete a site's cookies."""
    agent.browser.sign_out(address)
    return {"signed_out": address}, f"Signed out of {address}."


def _one_page(site: "WebBrowser") -> bool:
    """Show the site's page, and pass on what the owner types. False once they are signed in."""
    page = site.sign_in_page()
    if not page:
        return False
    tell("\n".join(one_line(line, 120) for line in page.text.splitlines()[:_SHOWN_LINES]))
    has_password = any(each.is_password for each in page.fields)
    if not has_password and typer.confirm("Are you signed in?", err=True):
        return False
    typed = {
        each.label: typer.prompt(
            each.name, "", hide_input=each.is_password, show_default=False, err=True
        )
        for each in page.fields
    }
    buttons = {str(at): each for at, each in enumerate(page.buttons[:_SHOWN_BUTTONS], 1)}
    tell("  ".join(f"[{number}] {each.name}" for number, each in buttons.items()))
    chosen = typer.prompt("A button's number, or just Enter", "", show_default=False, err=True)
    try:
        site.submit_sign_in(typed, buttons[chosen].label if chosen in buttons else "")
    except InputError as error:
        tell(str(error))
    return True
