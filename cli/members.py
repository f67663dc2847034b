"""`everthread members` and `everthread household`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..config.errors import InputError
from .channels import AnotherOption
from .channels import pair as pair_account
from .command import Commands, CurrentAgent, IdArgument, YesOption, opened
from .output import Report, confirm, table, tell

if TYPE_CHECKING:
    from ..config.members import Member

GrantsArgument = Annotated[list[str], typer.Argument(metavar="GRANT...")]

app = Commands()
members = app.group("members", "The people of your household, each with a memory of their own.")
household = app.group("household", "Share with the household, and take it back.")


@members.command("list")
def list_(agent: CurrentAgent) -> Report:
    """List the members, with their budgets and grants."""
    found = agent.members.all()
    rows = ((each.name, _budget(each), ", ".join(each.grants) or "none") for each in found)
    text = table(("name", "budget a day", "grants"), rows) if found else "There are no members."
    return [*map(_data, found)], text


@members.command()
def add(agent: CurrentAgent, name: str) -> Report:
    """Add a person. Their token works wherever yours does, on their memory alone."""
    from ..config.members import read_roster

    member = agent.members.add(name)
    token = agent.members.token(member.name)
    if not read_roster(agent.home).names_owner:
        tell("They will know you as “owner”. To give your name: `everthread members me NAME`.")
    tell(f"Added {member.name}, who may spend {_budget(member)} a day. This is their token:")
    return {**_data(member), "token": token}, token


@members.command()
def invite(
    agent: CurrentAgent,
    name: str,
    url: Annotated[str, typer.Option(help="Where they reach the dashboard.")] = "",
) -> Report:
    """Make a link that signs a member in, once."""
    from ..ui.devices import INVITATION_DAYS, invitation_link

    base = url.rstrip("/") or agent.settings.https.url or "http://127.0.0.1:8765"
    link = invitation_link(agent.home.of_member(agent.members.get(name).name), base)
    tell(f"It works once, within {INVITATION_DAYS} days:")
    return {"link": link}, link


@members.command()
def token(
    agent: CurrentAgent,
    name: str,
    new: Annotated[bool, typer.Option("--new", help="Replace it, and sign them out.")] = False,
) -> Report:
    """Show a member's token."""
    found = agent.members.token(name, new=new)
    return {"token": found}, found


@members.command()
def pair(
    agent: CurrentAgent,
    name: str,
    channel: Annotated[str, typer.Argument()] = "telegram",
    another: AnotherOption = False,
) -> Report:
    """Make a one-time code that pairs a chat account with a member."""
    with opened(agent.home.of_member(agent.members.get(name).name)) as theirs:
        return pair_account(theirs, channel, another)


@members.command()
def grant(agent: CurrentAgent, name: str, grants: GrantsArgument) -> Report:
    """Let a member have mail, calendar, contacts, browser, mounts, network, plugins or mcp:NAME."""
    member, meanings = agent.members.grant(name, *grants), agent.members.grantable()
    lines = (f"{member.name} may now {meanings.get(each, each)}." for each in grants)
    return _data(member), "\n".join(lines)


@members.command()
def revoke(agent: CurrentAgent, name: str, grants: GrantsArgument) -> Report:
    """Take grants away. What a member's agent has already read stays in their memory."""
    member = agent.members.grant(name, *grants, revoke=True)
    return _data(member), f"{member.name}'s grants: {', '.join(member.grants) or 'none'}."


@members.command()
def budget(
    agent: CurrentAgent,
    name: str,
    tokens: Annotated[int | None, typer.Option(min=0, help="Tokens a day.")] = None,
    dollars: Annotated[float | None, typer.Option(min=0, help="US dollars a day.")] = None,
) -> Report:
    """Show or set what a member may spend on your model in a day."""
    member = agent.members.set_budget(name, tokens, dollars)
    with opened(agent.home.of_member(member.name)) as theirs:
        is_ours, today = theirs.settings.budget.hard, theirs.background.budget()
    text = str(today) if is_ours else f"{member.name} has a model of their own."
    return {**_data(member), "spent": today.spent if is_ours else None}, text


@members.command()
def me(agent: CurrentAgent, name: str) -> Report:
    """Say what the members call you."""
    agent.members.name_owner(name)
    return {"owner": name}, f"The members know you as {name}."


@members.command()
def remove(agent: CurrentAgent, name: str, yes: YesOption = False) -> Report:
    """Erase a member, with all that is theirs and all that they shared."""
    name = agent.members.get(name).name
    confirm(f"Erase {name}'s memory, files and backups for good?", yes)
    agent.members.remove(name)
    return {"removed": name}, f"Removed {name}."


@household.command("list")
def shared(agent: CurrentAgent) -> Report:
    """List what is shared, and your reminders for others."""
    found = agent.household.all()
    return found, "\n".join(map(str, found)) or "Nothing is shared."


@household.command()
def share(
    agent: CurrentAgent,
    fact: Annotated[str, typer.Option(metavar="ID", help="A fact.")] = "",
    document: Annotated[str, typer.Option(metavar="NAME", help="An imported document.")] = "",
    title: Annotated[str, typer.Option("--list", metavar="TITLE", help="A list or note.")] = "",
    text: Annotated[str, typer.Option(help="The whole text of that list.")] = "",
) -> Report:
    """Share a fact, a document or a list with everyone in the household."""
    if len([*filter(None, (fact, document, title))]) != 1:
        raise InputError("Give one of --fact, --document and --list.")
    if fact:
        entry = agent.household.share_fact(fact)
    elif document:
        entry = agent.household.share_document(document)
    else:
        entry = agent.household.share_list(title, text)
    return entry, f"Shared: {entry}"


@household.command()
def remind(
    agent: CurrentAgent,
    name: str,
    text: str,
    at: Annotated[str, typer.Option(help="When, in your time zone.")],
) -> Report:
    """Remind another person of the household."""
    entry = agent.household.remind(name, text, at)
    return entry, f"Set: {entry}"


@household.command("take-back")
def take_back(agent: CurrentAgent, share_id: IdArgument) -> Report:
    """Stop sharing something, and erase the others' copies."""
    agent.household.take_back(share_id)
    return {"taken_back": share_id}, "It is taken back, and the others' copies are erased."


def _data(member: "Member") -> dict[str, Any]:
    return member.model_dump(exclude={"revision"})


def _budget(member: "Member") -> str:
    return f"{member.tokens_per_day:,} tokens or ${member.dollars_per_day:g}"
