"""Shows a turn's events in a terminal."""

import sys
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import cast

from rich.console import Console, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.spinner import Spinner

from ..agent import Event, Failed, Finished, Notice, Reasoning, Reply, Restarted, Text, ToolCalled
from .output import inert, show, tell


class _LiveReply:
    """Rendered when the screen is drawn, not for every token."""

    def __init__(self) -> None:
        self.text = ""
        self.waiting: Spinner | None = Spinner("dots", style="dim")

    def __rich__(self) -> RenderableType:
        if self.text or not self.waiting:
            return Markdown(inert(self.text), hyperlinks=False)
        return self.waiting


def show_turn(events: Iterator[Event], *, quiet: bool = False) -> Reply:
    """Stream the reply as Markdown to a terminal; to a pipe, print it once it is whole."""
    live = _LiveReply()
    with closing(cast(Generator[Event, None, None], events)):
        if quiet or not sys.stdout.isatty():
            reply = _follow(events, live)
            if not quiet:
                show(reply.text)
            return reply
        with Live(live, console=Console(), refresh_per_second=10):
            try:
                return _follow(events, live)
            finally:
                live.waiting = None


def _follow(events: Iterator[Event], live: _LiveReply) -> Reply:
    reply = None
    for event in events:
        match event:
            case Text(text):
                live.text += text
            case Restarted(_, text):
                live.text = text
            case Reasoning() if live.waiting:
                live.waiting.update(text="thinking")
            case ToolCalled(_, name, arguments) if sys.stderr.isatty():
                tell(f"· {name} {' '.join(arguments.split())[:100]}")
            case Notice(text):
                tell(text)
            case Failed(error):
                raise error
            case Finished():
                reply = event.reply
    assert reply
    return reply
