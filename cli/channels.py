"""`everthread channels`, and `everthread telegram`, which is the same for that one channel."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..config.errors import SettingsError
from .command import JsonOption, command_group, opened
from .output import report, table, tell

if TYPE_CHECKING:
    from ..agent import Agent

app = typer.Typer()
channels = command_group(app, "channels", "Pair a chat channel, and see what it could not deliver.")
telegram = command_group(app, "telegram", "Pair the bot, and see what it could not deliver.")


@channels.command()
def status(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show each channel's owners, and the messages that wait or are in doubt."""
    from ..agent.messaging.channels import channel_names

    with opened(context) as agent:
        found = {name: _status_of(agent, name) for name in channel_names()}
        text = "\n\n".join(f"{name}\n{text}" for name, (_, text) in found.items())
        report(as_json, {name: data for name, (data, _) in found.items()}, text)


@channels.command()
def pair(context: typer.Context, name: str, as_json: JsonOption = False) -> None:
    """Make a one-time code. Whoever sends it to the bot becomes its owner."""
    from ..agent.messaging.channels import CODE_MINUTES, setup_of

    with opened(context) as agent:
        if not setup_of(name, agent.settings):
            step = " Run `everthread config set telegram.token`." if name == "telegram" else ""
            raise SettingsError(f"The channel {name} is not set up yet.{step}")
        code = agent.channels.store(name).owners.new_code()
        tell(f"With `everthread serve` running, send your bot this within {CODE_MINUTES} minutes:")
        report(as_json, {"code": code}, f"/start {code}")


@channels.command()
def unpair(context: typer.Context, name: str, as_json: JsonOption = False) -> None:
    """Stop serving everyone who was paired. Owners named in the settings stay."""
    with opened(context) as agent:
        owners = agent.channels.store(name).owners
        owners.unpair()
        report(as_json, {"owners": owners.all()}, "Nobody is paired now.")


@telegram.command("status")
def telegram_status(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show the owners, and the messages that wait or are in doubt."""
    with opened(context) as agent:
        report(as_json, *_status_of(agent, "telegram"))


@telegram.command("pair", help=pair.__doc__)
def telegram_pair(context: typer.Context, as_json: JsonOption = False) -> None:
    pair(context, "telegram", as_json)


@telegram.command("unpair", help=unpair.__doc__)
def telegram_unpair(context: typer.Context, as_json: JsonOption = False) -> None:
    unpair(context, "telegram", as_json)


@channels.command()
@telegram.command()
def settle(
    context: typer.Context,
    number: Annotated[int, typer.Argument(min=1, max=10**18)],
    again: Annotated[bool, typer.Option("--resend/--leave", help="What to do with it.")],
    as_json: JsonOption = False,
) -> None:
    """Decide on a message that is in doubt or was refused."""
    with opened(context) as agent:
        entry = agent.channels.outbox.resolve(number, again=again)
        report(as_json, entry, f"{'Queued again' if again else 'Left'}: {entry.title}.")


def _status_of(agent: "Agent", name: str) -> tuple[dict[str, object], str]:
    store, zone = agent.channels.store(name), agent.memory.zone
    owners, unsent = store.owners.all(), store.outbox.unsent()
    rows = (
        (
            str(each.id),
            each.state,
            each.due.astimezone(zone),
            each.chat_id,
            each.title,
            each.problem,
        )
        for each in unsent
    )
    listed = table(("number", "state", "time", "chat", "what", "problem"), rows)
    text = f"Owners: {', '.join(owners) or 'none'}\n"
    text += listed if unsent else "Everything is delivered."
    return {"owners": owners, "unsent": unsent}, text
