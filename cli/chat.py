"""The terminal conversation: its prompt, its own slash commands, and what arrives meanwhile."""

import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

import typer
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.patch_stdout import patch_stdout

from ..agent import TO_OWNER, Agent, Event, EverthreadError, Incoming, Preview, Started
from ..agent.messaging import presenters
from ..agent.messaging.commands import (
    COMMANDS,
    Answer,
    CommandChat,
    SlashCommand,
    YesNoQuestion,
    parse_command,
    run_command,
)
from ..config.errors import InputError
from ..config.paths import user_path
from .forget import erase_after_asking
from .output import confirm, download_bar, is_interactive, show, tell
from .replies import answer_approval, show_turn, terminal_terms, typed_message

_POLL_SECONDS = 1.0


class TerminalChat:
    """Reads lines until the input ends. It is the `CommandChat` of its slash commands."""

    is_group = brief = False

    def __init__(self, agent: Agent, thread: str) -> None:
        self.agent, self.terms, self.outbox = agent, terminal_terms(), agent.channels.outbox
        self.move(thread)
        self._attached: list[Path] = []
        self._notifications = _Notifications(agent)
        self._commands = COMMANDS | {
            "approvals": replace(COMMANDS["approvals"], run=self._approvals),
            "config": replace(COMMANDS["config"], run=self._config),
            "edit": SlashCommand("TEXT", "reword your last message, for a new reply", self._edit),
            "attach": SlashCommand("FILE", "send it with your next message", self._attach),
            "quit": SlashCommand("", "leave; Ctrl-D does too", self._quit),
        }

    def move(self, thread: str) -> None:
        self.thread = self.agent.threads.ensure(thread).name

    def run(self) -> None:
        failed = False
        with suppress(EOFError):
            for line in self._prompted_lines() if is_interactive() else sys.stdin:
                try:
                    self._handle(line.strip())
                except (KeyboardInterrupt, typer.Abort):
                    tell("Stopped.")
                except (EverthreadError, OSError) as error:
                    tell(str(error))
                    failed = True
        if failed and not is_interactive():
            raise SystemExit(1)

    def _prompted_lines(self) -> Iterator[str]:
        past = self.agent.threads.history(self.thread, 400)
        # The up arrow reads the record, so there is no second file of everything that was typed.
        history = InMemoryHistory([message.text for message in past if message.role == "user"])
        commands = WordCompleter([f"/{name}" for name in self._commands], sentence=True)
        session = PromptSession[str](
            history=history, completer=commands, complete_while_typing=False
        )
        if past:
            show(presenters.messages(past[-4:], 300))
        if self.agent.inbox.waiting(self.thread):
            self._handle("/waiting")
        tell("/help lists the commands. Ctrl-C stops a reply; Ctrl-D leaves.")
        while True:
            with suppress(KeyboardInterrupt):
                with self._notifications.shown(self.thread):
                    line = session.prompt(f"\n{self.thread}> ")
                yield line

    def _handle(self, line: str) -> None:
        if command := parse_command(line):
            self._present(run_command(self, *command, self._commands))
        elif line:
            self._send(Incoming(line, terms=self.terms))

    def _present(self, answer: Answer) -> None:
        match answer:
            case str():
                show(answer)
            case Preview():
                _, outcome = erase_after_asking(self.agent, answer, yes=False)
                show(outcome)
            case YesNoQuestion() if is_interactive():
                confirm(f"{answer.text} Go on?", yes=False)
                self._handle(answer.command)
            case YesNoQuestion():
                raise InputError(str(answer))
            case Incoming():
                self._send(answer)

    def _send(self, message: Incoming) -> None:
        if not message.replaces:
            files, self._attached = self._attached, []
            message = typed_message(message.text, files, message.terms.topology)
        self._show_turn(self.agent.stream(message, self.thread))

    def _show_turn(self, events: Iterator[Event]) -> None:
        begun: list[int] = []

        def noting_runs() -> Iterator[Event]:
            with closing(cast(Generator[Event, None, None], events)):
                for event in events:
                    if isinstance(event, Started):
                        begun.append(event.run_id)
                    yield event

        try:
            show_turn(self.agent, noting_runs())
        finally:
            for run_id in begun:
                self._notifications.mark_shown(run_id)

    def _approvals(self, chat: CommandChat, argument: str) -> Answer:
        """Put each to the owner, as a terminal has no buttons."""
        if not is_interactive():
            return COMMANDS["approvals"].run(chat, argument)
        approvals = self.agent.approvals
        for asked in approvals.pending():
            is_open = approvals.get(asked.id).status == "pending"
            if is_open and (events := answer_approval(self.agent, asked)):
                self._show_turn(events)
        return f"{len(approvals.pending())} waiting."

    def _config(self, chat: CommandChat, argument: str) -> Answer:
        """Ask before a change, since a line may come from a pipe."""
        if len(words := argument.split()) > 1:
            confirm(f"Change {words[0]}?", yes=False)
        return COMMANDS["config"].run(chat, argument)

    def _edit(self, _: CommandChat, text: str) -> Incoming:
        message_id = self.agent.threads.last_owner_message(self.thread)
        if leaving := self.agent.preview_retry(self.thread, message_id):
            confirm(f"{leaving.warning} Go on?", yes=False)
        return Incoming(text, terms=self.terms, replaces=message_id, confirmed=bool(leaving))

    def _attach(self, _: CommandChat, name: str) -> str:
        # A file dropped on a terminal comes quoted.
        if not (path := user_path(name.strip("'\""))).is_file():
            raise InputError(f"{path}: there is no such file.")
        self._attached.append(path)
        return f"{path.name} goes with your next message."

    def _quit(self, _: CommandChat, __: str) -> Answer:
        raise EOFError


class _Notifications:
    """Shows what the agent says unasked, such as a reminder, while the prompt waits."""

    def __init__(self, agent: Agent) -> None:
        self._agent, self._seen = agent, agent.threads.newest_id()
        self._shown_until: dict[int | None, int] = {}
        self._shown_replies: set[int] = set()

    def mark_shown(self, run_id: int) -> None:
        """Skip what this run has said so far. What it says later is shown."""
        self._shown_until[run_id] = self._agent.threads.newest_id()
        self._shown_replies |= self._agent.threads.reply_ids(run_id)

    @contextmanager
    def shown(self, thread: str) -> Iterator[None]:
        done = threading.Event()

        def follow() -> None:
            while not done.wait(_POLL_SECONDS):
                self._show(thread)

        with download_bar.giving_way(), patch_stdout():
            (follower := threading.Thread(target=follow, daemon=True)).start()
            try:
                yield
            finally:
                done.set()
                follower.join()

    def _show(self, thread: str) -> None:
        for said in self._agent.threads.replies_after(self._seen):
            self._seen = int(said.id)
            is_for_here = said.thread == thread or said.channel == TO_OWNER
            is_new = self._seen > self._shown_until.get(said.run_id, 0)
            if is_for_here and is_new and self._seen not in self._shown_replies:
                show(said.text)
                if self._agent.approvals.pending():
                    show("/approvals shows what waits.")
