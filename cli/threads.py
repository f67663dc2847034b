"""`everthread threads` and `everthread trace`"""

from dataclasses import asdict
from typing import Annotated

import typer

from .command import Commands, CurrentAgent, JsonOption, ThreadOption, YesOption
from .output import Report, confirm, presenters, report, tell

app = Commands()
group = app.group("threads", "List, read, fork, restore and delete threads.")


@group.command("list")
def list_(agent: CurrentAgent) -> Report:
    """List the threads."""
    found = agent.threads.all()
    return found, presenters.threads(found, agent.memory.zone)


@group.command()
def show(
    agent: CurrentAgent,
    thread: Annotated[str, typer.Argument()] = "main",
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many messages.")] = 20,
    before: Annotated[str | None, typer.Option(help="Only messages before this one.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show a thread's last messages, with their ids."""
    found = agent.threads.history(thread, limit, before)
    report(as_json, found, presenters.messages(found))
    if not before and (queued := agent.inbox.waiting(thread)):
        tell(presenters.waiting(queued, agent.memory.zone))


@group.command()
def waiting(agent: CurrentAgent) -> Report:
    """List the messages that are stored and wait for their turn."""
    found = agent.inbox.waiting()
    return found, presenters.waiting(found, agent.memory.zone)


@group.command()
def withdraw(agent: CurrentAgent, number: int) -> Report:
    """Take back a message that waits."""
    agent.inbox.withdraw(number)
    return {"withdrawn": number}, "The message is withdrawn."


@group.command()
def branches(
    agent: CurrentAgent,
    thread: Annotated[str, typer.Argument()] = "main",
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many branches.")] = 50,
) -> Report:
    """List what retries and edits have set aside in a thread."""
    found = agent.threads.branches(thread, limit)
    return found, presenters.branches(found, agent.memory.zone)


@group.command()
def branch(agent: CurrentAgent, number: int) -> Report:
    """Show the messages of an old branch."""
    found = agent.threads.branch(number)
    return found, presenters.messages(found)


@group.command()
def restore(agent: CurrentAgent, number: int, yes: YesOption = False) -> Report:
    """Bring an old branch back, with its facts and reminders."""
    from ..agent import ConfirmationNeeded

    try:
        thread = agent.threads.restore(number, confirmed=yes)
    except ConfirmationNeeded as needed:
        confirm(f"{needed.leaving.warning} Go on?", yes)
        thread = agent.threads.restore(number, confirmed=True)
    return thread, f"Branch {number} is back in {thread.name}."


@group.command()
def create(agent: CurrentAgent, thread: str) -> Report:
    """Start an empty thread."""
    return agent.threads.create(thread), f"Made {thread}."


@group.command()
def fork(
    agent: CurrentAgent,
    thread: str,
    new: str,
    at: Annotated[str | None, typer.Option(help="Branch after this message's turn.")] = None,
) -> Report:
    """Branch a thread."""
    made = agent.threads.fork(thread, new, at)
    return made, f"{new} goes on from the first {made.messages:,} messages of {thread}."


@group.command()
def rename(agent: CurrentAgent, thread: str, new: str) -> Report:
    """Rename a thread."""
    return agent.threads.rename(thread, new), f"{thread} is now {new}."


@group.command()
def delete(agent: CurrentAgent, thread: str, yes: YesOption = False) -> Report:
    """Erase a thread. Its forks stay whole."""
    count = agent.threads.get(thread).messages
    confirm(f"Erase {thread}, with its {count:,} messages, for good?", yes)
    erased = agent.threads.delete(thread)
    return {"erased": erased}, f"Deleted {thread}; {erased:,} messages erased."


@app.command()
def trace(
    agent: CurrentAgent,
    thread: ThreadOption = "main",
    at: Annotated[str | None, typer.Option(help="A message's id; by default the last.")] = None,
) -> Report:
    """Show what a recent turn's prompt was made of."""
    turn = agent.threads.trace(thread, at)
    requests = [{**asdict(each), "reused_share": each.reused_share} for each in turn.requests]
    return {**vars(turn), "requests": requests}, presenters.trace(turn)
