"""`everthread accounts`: mail, calendars and the like."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from ..config.errors import InputError
from .command import Commands, CurrentAgent
from .output import Report, is_interactive, table, tell

if TYPE_CHECKING:
    from ..agent.accounts import AccountState

app = Commands()
accounts = app.group("accounts", "Connect mail and other outside accounts, and test them.")


@accounts.command("list")
def list_accounts(agent: CurrentAgent) -> Report:
    """Show the accounts that can be connected, and which are."""
    found = agent.accounts.all()
    rows = ((x.account.section, "yes" if x.is_set_up else "no", x.account.about) for x in found)
    data = {each.account.section: {"set_up": each.is_set_up, **each.values} for each in found}
    return data, table(("name", "set up", "what it gives"), rows)


@accounts.command()
def connect(
    agent: CurrentAgent,
    name: str,
    values: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="KEY=- reads a line of standard input."),
    ] = None,
) -> Report:
    """Set an account up. It is saved only if the connection works."""
    typed = {}
    for key, equals, value in (each.partition("=") for each in values or ()):
        if not equals:
            raise InputError("Write each value as KEY=VALUE.")
        typed[key] = sys.stdin.readline() if value == "-" else value
    if is_interactive():
        _ask_for_the_rest(agent.accounts.get(name), typed)
    result = agent.accounts.connect(name, typed)
    if result.sign_in_url:
        tell(f"Open this address, and allow access:\n{result.sign_in_url}")
    if result.sign_in_url or result.asks:
        tell(result.asks or "The last page will not load. Paste its address here:")
        result = agent.accounts.finish_sign_in(name, sys.stdin.readline())
    return {"summary": result.summary}, result.summary


@accounts.command()
def test(agent: CurrentAgent, name: str) -> Report:
    """Connect to an account, and say what was found."""
    found = agent.accounts.test(name)
    return {"summary": found}, found


@accounts.command()
def disconnect(agent: CurrentAgent, name: str) -> Report:
    """Remove an account's settings and keys. What is in memory stays."""
    said = agent.accounts.disconnect(name)
    return {"summary": said}, said


def _ask_for_the_rest(state: "AccountState", typed: dict[str, str]) -> None:
    for field in state.account.fields:
        if field.key in typed or field.advanced:
            continue
        if hint := " ".join(filter(None, [field.hint, ", ".join(field.choices)])):
            tell(hint)
        is_secret = field.kind == "secret"
        saved = "" if is_secret else state.values[field.key]
        typed[field.key] = typer.prompt(
            field.label, default=saved, show_default=bool(saved), hide_input=is_secret, err=True
        )
