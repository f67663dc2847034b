"""`everthread channels`, and `everthread telegram`, which is the same for that one channel."""

from typing import Annotated

import typer

from ..config.errors import SettingsError
from .command import Commands, CurrentAgent
from .output import Report, table, tell

AnotherOption = Annotated[
    bool, typer.Option("--another", help="The same person has a second account.")
]

app = Commands()
channels = app.group("channels", "Pair a chat channel, and see what it could not deliver.")
telegram = app.group("telegram", "Pair the bot, and see what it could not deliver.")


@channels.command()
def status(agent: CurrentAgent) -> Report:
    """Show each channel's owners, and the messages that wait or are in doubt."""
    from ..agent.messaging.channels import channel_names

    found = {name: _status_of(agent, name) for name in channel_names()}
    text = "\n\n".join(f"{name}\n{text}" for name, (_, text) in found.items())
    return {name: data for name, (data, _) in found.items()}, text


@channels.command()
def pair(agent: CurrentAgent, name: str, another: AnotherOption = False) -> Report:
    """Make a one-time code. The account that sends it to the bot gets this memory."""
    from ..agent.messaging.channels import CODE_MINUTES

    if not agent.channels.is_set_up(name):
        step = " Run `everthread config set telegram.token`." if name == "telegram" else ""
        raise SettingsError(f"The channel {name} is not set up yet.{step}")
    code = agent.channels.store(name).owners.new_code(another=another)
    tell(f"With `everthread serve` running, send your bot this within {CODE_MINUTES} minutes:")
    return {"code": code}, f"/start {code}"


@channels.command()
def unpair(agent: CurrentAgent, name: str) -> Report:
    """Stop serving everyone who was paired. Owners named in the settings stay."""
    owners = agent.channels.store(name).owners
    owners.unpair()
    return {"owners": owners.all()}, "Nobody is paired now."


@telegram.command("status")
def telegram_status(agent: CurrentAgent) -> Report:
    """Show the owners, and the messages that wait or are in doubt."""
    return _status_of(agent, "telegram")


@telegram.command("pair", help=pair.__doc__)
def telegram_pair(agent: CurrentAgent, another: AnotherOption = False) -> Report:
    return pair(agent, "telegram", another)


@telegram.command("unpair", help=unpair.__doc__)
def telegram_unpair(agent: CurrentAgent) -> Report:
    return unpair(agent, "telegram")


@channels.command()
@telegram.command()
def settle(
    agent: CurrentAgent,
    number: Annotated[int, typer.Argument(min=1, max=10**18)],
    again: Annotated[bool, typer.Option("--resend/--leave", help="What to do with it.")],
) -> Report:
    """Decide on a message that is in doubt or was refused."""
    entry = agent.channels.outbox.resolve(number, again=again)
    return entry, f"{'Queued again' if again else 'Left'}: {entry.title}."


def _status_of(agent: CurrentAgent, name: str) -> Report:
    store, zone = agent.channels.store(name), agent.memory.zone
    owners, unsent = store.owners.all(), store.outbox.unsent()
    rows = (
        (str(e.id), e.state, e.due.astimezone(zone), e.chat_id, e.title, e.problem) for e in unsent
    )
    listed = table(("number", "state", "time", "chat", "what", "problem"), rows)
    text = f"Owners: {', '.join(owners) or 'none'}\n"
    if suspended := store.owners.suspended():
        text += f"No longer served, until they are paired anew: {', '.join(suspended)}\n"
    text += listed if unsent else "Everything is delivered."
    return {"owners": owners, "unsent": unsent}, text
