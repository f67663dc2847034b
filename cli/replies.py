"""Shows a turn's events in a terminal, and puts its questions to the owner."""

import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import cast

import typer
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.spinner import Spinner

from ..agent import Agent, Approval, Attachment, Decision, Event, Incoming, Reply, Terms, events
from ..agent.messaging import presenters
from ..config.errors import InputError
from ..config.limits import DOCUMENT_BYTES
from ..config.paths import user_path
from .forget import review
from .output import download_bar, inert, is_interactive, show, show_json, tell

_KEYS: dict[Decision, str] = {"once": "y", "deny": "n", "run": "r", "always": "a", "family": "s"}
_WORDS = {"yes": "once", "no": "deny"}


class _LiveReply:
    """The reply so far. It is rendered when the screen is drawn, not for every token."""

    def __init__(self) -> None:
        self.text = ""
        self.waiting: Spinner | None = Spinner("dots", style="dim")

    def __rich__(self) -> RenderableType:
        if self.text or not self.waiting:
            return Markdown(inert(self.text), hyperlinks=False)
        return Group(*download_bar.rows() or [self.waiting])


def terminal_terms(topology: str | None = None) -> Terms:
    """What a turn runs under. With no terminal, a call that needs approval is refused."""
    return Terms(attended=is_interactive(), topology=topology)


def typed_message(text: str, files: Sequence[Path] = (), topology: str | None = None) -> Incoming:
    paths = [user_path(each) for each in files]
    for path in paths:
        if path.stat().st_size > DOCUMENT_BYTES:
            raise InputError(f"{path}: is larger than {DOCUMENT_BYTES // 10**6} MB.")
    attachments = [Attachment(path.name, path.read_bytes()) for path in paths]
    return Incoming(text, attachments, terms=terminal_terms(topology))


def show_turn(agent: Agent, stream: Iterator[Event], *, as_json: bool = False) -> None:
    """Show the turn, and each continuation that the owner's answers bring; as JSON, the last."""
    reply = _show_reply(agent, stream, quiet=as_json)
    while reply.approvals and is_interactive():
        if not (rest := answer_approval(agent, reply.approvals[0])):
            break
        reply = _show_reply(agent, rest, quiet=as_json)
    if as_json:
        show_json(reply)


def answer_approval(agent: Agent, approval: Approval) -> Iterator[Event] | None:
    """Ask the owner. Returns the events of the turn as it goes on, or None if it is to wait."""
    if approval.preview:
        tell(f"\n{presenters.approval_heading(approval)}")
        listing, answer = review(approval.preview, "  [Enter] later")
        decision, keep = _decision(approval, answer), listing.keep
    else:
        decision, keep = ask_owner(approval), None
    if decision:
        return agent.approvals.stream(approval.id, decision, keep)
    tell(f"It waits: `everthread approvals answer {approval.id} once`.")
    return None


def ask_owner(approval: Approval) -> Decision | None:
    """The owner's decision on a call, or None if it is to wait."""
    choices = presenters.approval_choices(approval).items()
    tell(f"\n{presenters.approvals([approval])}")
    tell("  ".join(f"[{_KEYS[each]}] {label}" for each, label in choices) + "  [Enter] later")
    answer = typer.prompt("Allow it?", "", show_default=False, err=True)
    return _decision(approval, answer.strip().lower())


def _decision(approval: Approval, answer: str) -> Decision | None:
    for decision in presenters.approval_choices(approval):
        # Whole words only: "abort" must not be taken for "always", nor "refuse" for "run".
        if _WORDS.get(answer, answer) in (decision, _KEYS[decision]):
            return decision
    return None


def _show_reply(agent: Agent, stream: Iterator[Event], quiet: bool) -> Reply:
    """Stream the reply as Markdown to a terminal; to a pipe, print it once it is whole."""
    shown = _LiveReply()
    streams = not quiet and sys.stdout.isatty()
    live = Live(shown, console=Console(), refresh_per_second=10) if streams else None
    with (
        closing(cast(Generator[Event, None, None], stream)),
        download_bar.giving_way() if live else nullcontext(),
        live or nullcontext(),
    ):
        try:
            reply = _follow(agent, stream, shown, live)
        finally:
            shown.waiting = None
    if not (quiet or streams):
        show(reply.text)
    for path in reply.files:
        tell(f"File: {path}")
    return reply


def _follow(agent: Agent, stream: Iterator[Event], shown: _LiveReply, live: Live | None) -> Reply:
    reply, thread = None, ""
    for event in stream:
        match event:
            case events.Started(_, thread):
                pass
            case events.Text(text):
                shown.text += text
            case events.Restarted(_, text):
                shown.text = text
            case events.Reasoning() if shown.waiting:
                shown.waiting.update(text="thinking")
            case events.ToolCalled(_, name, arguments) if sys.stderr.isatty():
                tell(f"· {name} {' '.join(arguments.split())[:100]}")
            case events.Notice(text):
                tell(text)
            case events.Said(message):
                tell(message.text)
            case events.Listening() if is_interactive():
                if live:
                    live.stop()
                agent.ask(typed_message(typer.prompt(thread, prompt_suffix="> ", err=True)), thread)
                if live:
                    live.start()
            case events.Failed(error):
                raise error
            case events.Finished():
                reply = event.reply
    assert reply
    return reply
