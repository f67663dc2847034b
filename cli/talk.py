"""Commands that talk with the agent."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from .command import Commands, CurrentHome, JsonOption, ThreadOption, YesOption, opened
from .output import confirm, tell
from .setup import offer_a_model

app = Commands()

AttachOption = Annotated[
    list[Path] | None, typer.Option("--attach", "-a", help="An image, recording or document.")
]


@app.command()
def chat(home: CurrentHome, thread: ThreadOption = "main") -> None:
    """Talk in the terminal. /help lists what else you can do there."""
    from .chat import TerminalChat

    offer_a_model(home)
    with opened(home, background=True) as agent:
        TerminalChat(agent, thread).run()


@app.command()
def ask(
    home: CurrentHome,
    text: Annotated[str, typer.Argument(help="Your message, or - to read it from standard input.")],
    thread: ThreadOption = "main",
    attach: AttachOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say one thing, and print the reply."""
    _one_turn(home, text, thread, attach or [], None, as_json)


@app.command()
def work(
    home: CurrentHome,
    task: Annotated[str, typer.Argument(help="The task, or - to read it from standard input.")],
    thread: ThreadOption = "main",
    attach: AttachOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give a long task, and follow it until it is done, blocked or waiting."""
    _one_turn(home, task, thread, attach or [], "work", as_json)


@app.command()
def retry(
    home: CurrentHome,
    text: Annotated[str | None, typer.Argument(help="New wording for your message.")] = None,
    thread: ThreadOption = "main",
    at: Annotated[str | None, typer.Option(help="Your message's id; by default the last.")] = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Answer a message again. What followed it is set aside: see `threads branches`."""
    from .replies import show_turn, terminal_terms

    offer_a_model(home)
    with opened(home, background=True) as agent:
        if leaving := agent.preview_retry(thread, at):
            confirm(f"{leaving.warning} Go on?", yes)
        events = agent.stream_retry(
            text, thread, at, terminal_terms(), confirmed=yes or bool(leaving)
        )
        show_turn(agent, events, as_json=as_json)
        if leaving:
            tell(f"`everthread threads branches {shlex.quote(thread)}` lists what was set aside.")


def _one_turn(
    home: CurrentHome,
    text: str,
    thread: str,
    files: list[Path],
    topology: str | None,
    as_json: bool,
) -> None:
    from ..config.limits import MESSAGE_CHARS
    from .replies import show_turn, typed_message

    offer_a_model(home)
    message = typed_message(
        sys.stdin.read(MESSAGE_CHARS + 1) if text == "-" else text, files, topology
    )
    with opened(home, background=True) as agent:
        show_turn(agent, agent.stream(message, thread), as_json=as_json)
        if any(run.terms.topology == "work" for run in agent.runs.all(active=True)):
            tell("Work is under way. It goes on while `everthread serve`, `chat` or `worker` runs.")
