"""`everthread threads`"""

from typing import Annotated

import typer

from .output import JsonOption, YesOption, confirm, report, tell
from .session import command_group, opened

app = command_group(name="threads", help="List, read, fork, restore and delete threads.")


@app.command("list")
def list_(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the threads."""
    from . import views

    with opened(context) as agent:
        found = agent.threads.all()
        report(as_json, found, views.threads(found, agent.memory.zone))


@app.command()
def show(
    context: typer.Context,
    thread: Annotated[str, typer.Argument()] = "main",
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many messages.")] = 20,
    before: Annotated[str | None, typer.Option(help="Only messages before this one.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show a thread's last messages, with their ids."""
    from . import views
    from .branches import waiting_table

    with opened(context) as agent:
        found = agent.threads.history(thread, limit, before)
        report(as_json, found, views.messages(found))
        if not before and (queued := agent.inbox.waiting(thread)):
            tell(waiting_table(queued, agent.memory.zone))


@app.command()
def waiting(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the messages that are stored and wait for their turn."""
    from .branches import waiting_table

    with opened(context) as agent:
        found = agent.inbox.waiting()
        report(as_json, found, waiting_table(found, agent.memory.zone))


@app.command()
def withdraw(context: typer.Context, number: int, as_json: JsonOption = False) -> None:
    """Take back a message that waits."""
    with opened(context) as agent:
        agent.inbox.withdraw(number)
        report(as_json, {"withdrawn": number}, "The message is withdrawn.")


@app.command()
def branches(
    context: typer.Context,
    thread: Annotated[str, typer.Argument()] = "main",
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many branches.")] = 50,
    as_json: JsonOption = False,
) -> None:
    """List what retries and edits have set aside in a thread."""
    from .branches import branches_table

    with opened(context) as agent:
        found = agent.threads.branches(thread, limit)
        report(as_json, found, branches_table(found, agent.memory.zone))


@app.command()
def branch(context: typer.Context, number: int, as_json: JsonOption = False) -> None:
    """Show the messages of an old branch."""
    from . import views

    with opened(context) as agent:
        found = agent.threads.branch(number)
        report(as_json, found, views.messages(found))


@app.command()
def restore(
    context: typer.Context, number: int, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Bring an old branch back, with its facts and reminders."""
    from .branches import restore_after_asking

    with opened(context) as agent:
        name = restore_after_asking(agent, str(number), yes)
        report(as_json, agent.memory.threads.get(name), f"Branch {number} is back in {name}.")


@app.command()
def create(context: typer.Context, thread: str, as_json: JsonOption = False) -> None:
    """Start an empty thread."""
    with opened(context) as agent:
        report(as_json, agent.threads.create(thread), f"Made {thread}.")


@app.command()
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


@app.command()
def rename(context: typer.Context, thread: str, new: str, as_json: JsonOption = False) -> None:
    """Rename a thread."""
    with opened(context) as agent:
        report(as_json, agent.threads.rename(thread, new), f"{thread} is now {new}.")


@app.command()
def delete(
    context: typer.Context, thread: str, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Erase a thread. Its forks stay whole."""
    with opened(context) as agent:
        count = agent.memory.threads.get(thread).messages
        confirm(f"Erase {thread}, with its {count:,} messages, for good?", yes)
        erased = agent.threads.delete(thread)
        report(as_json, {"erased": erased}, f"Deleted {thread}; {erased:,} messages erased.")
