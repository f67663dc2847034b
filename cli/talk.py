"""Commands that talk with the agent."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from .command import JsonOption, ThreadOption, YesOption, home_of, opened
from .output import confirm, show_json, tell
from .setup import offer_a_model

app = typer.Typer()

AttachOption = Annotated[
    list[Path] | None, typer.Option("--attach", "-a", help="An image, recording or document.")
]


@app.command()
def chat(context: typer.Context, thread: ThreadOption = "main") -> None:
    """Talk in the terminal. /help lists what else you can do there."""
    from .chat import TerminalChat

    offer_a_model(home_of(context))
    with opened(context, background=True) as agent:
        TerminalChat(agent, thread).run()


@app.command()
def ask(
    context: typer.Context,
    text: Annotated[str, typer.Argument(help="Your message, or - to read it from standard input.")],
    thread: ThreadOption = "main",
    attach: AttachOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say one thing, and print the reply."""
    _one_turn(context, text, thread, attach or [], None, as_json)


@app.command()
def work(
    context: typer.Context,
    task: Annotated[str, typer.Argument(help="The task, or - to read it from standard input.")],
    thread: ThreadOption = "main",
    attach: AttachOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give a long task, and follow it until it is done, blocked or waiting."""
    _one_turn(context, task, thread, attach or [], "work", as_json)


@app.command()
def retry(
    context: typer.Context,
    text: Annotated[str | None, typer.Argument(help="New wording for your message.")] = None,
    thread: ThreadOption = "main",
    at: Annotated[str | None, typer.Option(help="Your message's id; by default the last.")] = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Answer a message again. What followed it is set aside: see `threads branches`."""
    from .replies import show_turn, terminal_terms

    offer_a_model(home_of(context))
    with opened(context, background=True) as agent:
        if leaving := agent.preview_retry(thread, at):
            confirm(f"{leaving.warning} Go on?", yes)
        events = agent.stream_retry(
            text, thread, at, terminal_terms(), confirmed=yes or bool(leaving)
        )
        reply = show_turn(agent, events, quiet=as_json)
        if leaving:
            tell(f"`everthread threads branches {shlex.quote(thread)}` lists what was set aside.")
        if as_json:
            show_json(reply)


def _one_turn(
    context: typer.Context,
    text: str,
    thread: str,
    files: list[Path],
    topology: str | None,
    as_json: bool,
) -> None:
    from ..config.limits import MESSAGE_CHARS
    from .replies import show_turn, typed_message

    offer_a_model(home_of(context))
    message = typed_message(
        sys.stdin.read(MESSAGE_CHARS + 1) if text == "-" else text, files, topology
    )
    with opened(context, background=True) as agent:
        reply = show_turn(agent, agent.stream(message, thread), quiet=as_json)
        if as_json:
            show_json(reply)
        if any(run.terms.topology == "work" for run in agent.runs.all(active=True)):
            tell("Work is under way. It goes on while `everthread serve`, `chat` or `worker` runs.")
