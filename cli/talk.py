"""Commands that talk with the agent."""

import sys
from typing import Annotated

import typer

from .output import JsonOption, ThreadOption, show_json
from .session import home_of, opened
from .setup import offer_a_model


def chat(context: typer.Context, thread: ThreadOption = "main") -> None:
    """Talk in the terminal. /help lists what else you can do there."""
    from .chat import Chat

    offer_a_model(home_of(context))
    with opened(context, background=True) as agent:
        Chat(agent, thread).run()


def ask(
    context: typer.Context,
    text: Annotated[str, typer.Argument(help="Your message, or - to read it from standard input.")],
    thread: ThreadOption = "main",
    as_json: JsonOption = False,
) -> None:
    """Say one thing, and print the reply."""
    from ..config.limits import MESSAGE_CHARS
    from .replies import show_turn

    offer_a_model(home_of(context))
    with opened(context, background=True) as agent:
        message = sys.stdin.read(MESSAGE_CHARS + 1) if text == "-" else text
        reply = show_turn(agent.stream(message, thread), quiet=as_json)
        if as_json:
            show_json(reply)


def retry(
    context: typer.Context,
    text: Annotated[str | None, typer.Argument(help="New wording for your message.")] = None,
    thread: ThreadOption = "main",
    at: Annotated[str | None, typer.Option(help="Your message's id; by default the last.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Answer a message again. What followed it leaves the thread."""
    from .replies import show_turn

    offer_a_model(home_of(context))
    with opened(context, background=True) as agent:
        reply = show_turn(agent.stream_retry(text, thread, at), quiet=as_json)
        if as_json:
            show_json(reply)
