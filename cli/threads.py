"""`everthread threads` and `everthread trace`"""

from dataclasses import asdict
from typing import Annotated

import typer

from .command import JsonOption, ThreadOption, YesOption, command_group, opened
from .output import confirm, report, tell

app = typer.Typer()
group = command_group(app, "threads", "List, read, fork, restore and delete threads.")


@group.command("list")
def list_(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the threads."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        found = agent.threads.all()
        report(as_json, found, presenters.threads(found, agent.memory.zone))


@group.command()
def show(
    context: typer.Context,
    thread: Annotated[str, typer.Argument()] = "main",
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many messages.")] = 20,
    before: Annotated[str | None, typer.Option(help="Only messages before this one.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show a thread's last messages, with their ids."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        found = agent.threads.history(thread, limit, before)
        report(as_json, found, presenters.messages(found))
        if not before and (queued := agent.inbox.waiting(thread)):
            tell(presenters.waiting(queued, agent.memory.zone))


@group.command()
def waiting(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the messages that are stored and wait for their turn."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        found = agent.inbox.waiting()
        report(as_json, found, presenters.waiting(found, agent.memory.zone))


@group.command()
def withdraw(context: typer.Context, number: int, as_json: JsonOption = False) -> None:
    """Take back a message that waits."""
    with opened(context) as agent:
        agent.inbox.withdraw(number)
        report(as_json, {"withdrawn": number}, "The message is withdrawn.")


@group.command()
def branches(
    context: typer.Context,
    thread: Annotated[str, typer.Argument()] = "main",
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many branches.")] = 50,
    as_json: JsonOption = False,
) -> None:
    """List what retries and edits have set aside in a thread."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        found = agent.threads.branches(thread, limit)
        report(as_json, found, presenters.branches(found, agent.memory.zone))


@group.command()
def branch(context: typer.Context, number: int, as_json: JsonOption = False) -> None:
    """Show the messages of an old branch."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        found = agent.threads.branch(number)
        report(as_json, found, presenters.messages(found))


@group.command()
def restore(
    context: typer.Context, number: int, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Bring an old branch back, with its facts and reminders."""
    from ..agent import ConfirmationNeeded

    with opened(context) as agent:
        try:
            thread = agent.threads.restore(number, confirmed=yes)
        except ConfirmationNeeded as needed:
            confirm(f"{needed.leaving.warning} Go on?", yes)
            thread = agent.threads.restore(number, confirmed=True)
        report(as_json, thread, f"Branch {number} is back in {thread.name}.")


@group.command()
def create(context: typer.Context, thread: str, as_json: JsonOption = False) -> None:
    """Start an empty thread."""
    with opened(context) as agent:
        report(as_json, agent.threads.create(thread), f"Made {thread}.")


@group.command()
def fork(
    context: typer.Context,
    thread: str,
    new: str,
    at: Annotated[str | None, typer.Option(help="Branch after this message's turn.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Branch a thread."""
    with opened(context) as agent:
        made = agent.threads.fork(thread, new, at)
        report(
            as_json, made, f"{new} goes on from the first {made.messages:,} messages of {thread}."
        )


@group.command()
def rename(context: typer.Context, thread: str, new: str, as_json: JsonOption = False) -> None:
    """Rename a thread."""
    with opened(context) as agent:
        report(as_json, agent.threads.rename(thread, new), f"{thread} is now {new}.")


@group.command()
def delete(
    context: typer.Context, thread: str, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Erase a thread. Its forks stay whole."""
    with opened(context) as agent:
        count = agent.threads.get(thread).messages
        confirm(f"Erase {thread}, with its {count:,} messages, for good?", yes)
        erased = agent.threads.delete(thread)
        report(as_json, {"erased": erased}, f"Deleted {thread}; {erased:,} messages erased.")


@app.command()
def trace(
    context: typer.Context,
    thread: ThreadOption = "main",
    at: Annotated[str | None, typer.Option(help="A message's id; by default the last.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what a recent turn's prompt was made of."""
    from ..agent.messaging import presenters

    with opened(context) as agent:
        turn = agent.threads.trace(thread, at)
        requests = [{**asdict(each), "reused_share": each.reused_share} for each in turn.requests]
        report(as_json, {**vars(turn), "requests": requests}, presenters.trace(turn))
