"""`everthread threads`"""

from typing import Annotated

import typer

from .output import JsonOption, YesOption, confirm, report
from .session import command_group, opened

app = command_group(name="threads", help="List, read, fork, rename and delete threads.")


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

    with opened(context) as agent:
        found = agent.threads.history(thread, limit, before)
        report(as_json, found, views.messages(found))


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
