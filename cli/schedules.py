"""Commands for reminders and the Telegram bot."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated

import typer

from ..config.errors import SettingsError
from .maintenance import jobs
from .output import JsonOption, ThreadOption, report, table, tell
from .session import command_group, opened

telegram = command_group(name="telegram", help="Pair the bot, and see what it could not deliver.")

_CHANGES = {
    "pause": "Keep a reminder or job from firing.",
    "resume": "Let a paused reminder or job go on.",
    "delete": "Delete a reminder or job.",
}


def register(app: typer.Typer) -> None:
    app.add_typer(telegram)


@jobs.command()
def add(
    context: typer.Context,
    text: str,
    at: Annotated[str, typer.Option(help="2031-06-14T09:00, 09:00 or 'in 20m'.")] = "",
    every: Annotated[str, typer.Option(help="Repeat: 30m, 2h, 1d, 1w.")] = "",
    cron: Annotated[str, typer.Option(help="Repeat: '30 8 * * mon-fri'.")] = "",
    job: Annotated[bool, typer.Option("--job", help="The text is a task for the model.")] = False,
    allow: Annotated[list[str] | None, typer.Option(help="A tool the job may use unasked.")] = None,
    thread: ThreadOption = "main",
    as_json: JsonOption = False,
) -> None:
    """Set a reminder, or schedule a job. Times are in your zone."""
    with opened(context) as agent:
        added = agent.schedules.add(
            text, at=at, every=every, cron=cron, job=job, grants=allow or (), thread=thread
        )
        report(as_json, added, str(added))
        if added.next_run < datetime.now(UTC):
            tell("That time has passed, so it fires as soon as `serve` or `jobs run` sees it.")


def _changing(verb: str) -> Callable[..., None]:
    def change(context: typer.Context, id: str, as_json: JsonOption = False) -> None:
        with opened(context) as agent:
            changed = getattr(agent.schedules, verb)(id)
            report(as_json, changed, "Deleted: " * (verb == "delete") + str(changed))

    return change


for _verb, _help in _CHANGES.items():
    jobs.command(_verb, help=_help)(_changing(_verb))


@jobs.command()
def log(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, help="How many runs.")] = 30,
    as_json: JsonOption = False,
) -> None:
    """Show the last runs of reminders and jobs."""
    with opened(context) as agent:
        runs = agent.schedules.log(limit)
        rows = (
            (each.schedule_id, each.due, each.ended, each.outcome, " ".join(each.text.split())[:60])
            for each in runs
        )
        report(as_json, runs, table(("id", "due", "ended", "outcome", "text"), rows))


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
