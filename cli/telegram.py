"""`everthread telegram`"""

from typing import Annotated

import typer

from ..config.errors import SettingsError
from .command import JsonOption, command_group, opened
from .output import report, table, tell

app = typer.Typer()
telegram = command_group(app, "telegram", "Pair the bot, and see what it could not deliver.")


@telegram.command()
def status(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show the owners, and the messages that wait or are in doubt."""
    with opened(context) as agent:
        post, zone = agent.channels, agent.memory.zone
        owners, unsent = post.owners.all(), post.outbox.unsent()
        rows = (
            (str(u.id), u.state, u.due.astimezone(zone), str(u.chat_id), u.title, u.problem)
            for u in unsent
        )
        listed = table(("number", "state", "time", "chat", "what", "problem"), rows)
        text = f"Owners: {', '.join(map(str, owners)) or 'none'}\n"
        text += listed if unsent else "Everything is delivered."
        report(as_json, {"owners": owners, "unsent": unsent}, text)


@telegram.command()
def pair(context: typer.Context, as_json: JsonOption = False) -> None:
    """Make a one-time code. Whoever sends it to the bot becomes its owner."""
    from ..agent.messaging.pairing import CODE_MINUTES

    with opened(context) as agent:
        if not agent.settings.telegram.token:
            raise SettingsError("There is no bot yet. Run `everthread config set telegram.token`.")
        code = agent.channels.owners.new_code()
        tell(f"With `everthread serve` running, send your bot this within {CODE_MINUTES} minutes:")
        report(as_json, {"code": code}, f"/start {code}")


@telegram.command()
def unpair(context: typer.Context, as_json: JsonOption = False) -> None:
    """Stop serving everyone who was paired. Those in telegram.owner_ids stay."""
    with opened(context) as agent:
        owners = agent.channels.owners
        owners.unpair()
        report(as_json, {"owners": owners.all()}, "Nobody is paired now.")


@telegram.command()
def settle(
    context: typer.Context,
    number: Annotated[int, typer.Argument(min=1, max=10**18)],
    again: Annotated[bool, typer.Option("--resend/--leave", help="What to do with it.")],
    as_json: JsonOption = False,
) -> None:
    """Decide on a message that is in doubt or was refused."""
    with opened(context) as agent:
        letter = agent.channels.outbox.settle(number, again=again)
        report(as_json, letter, f"{'Queued again' if again else 'Left'}: {letter.title}.")
