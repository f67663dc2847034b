"""The terminal conversation and its slash commands."""

import difflib
import re
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import cast

import typer
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.history import InMemoryHistory

from ..agent import Agent, Event, EverthreadError, Hit, Started
from ..config.errors import InputError
from ..config.paths import user_path
from ..memory.erasure.plans import ids_in
from . import views
from .branches import branches_table, restore_after_asking, waiting_table
from .forgetting import erase_after_asking
from .notifications import News
from .output import confirm, is_interactive, show, table, tell
from .replies import answered, show_turn, terminal_terms, typed
from .runs import describe, runs_table

_COMMAND = re.compile(r"/([a-z]+)(?:\s+(.*))?", re.DOTALL)


class Chat:
    def __init__(self, agent: Agent, thread: str) -> None:
        self._agent, self._thread = agent, agent.memory.threads.ensure(thread).name
        self._recalled: list[Hit] = []
        self._attached: list[Path] = []
        self._news = News(agent)
        self._commands: dict[str, tuple[str, str, Callable[[str], None]]] = {
            "recall": ("QUERY", "search memory", self._recall),
            "why": ("", "what the last reply recalled; with an id, its sources", self._why),
            "remember": ("TEXT", "store a fact", self._remember),
            "forget": ("TEXT or #ID", "erase it everywhere, after a preview", self._forget),
            "history": ("", "this thread's last messages", self._history),
            "retry": ("", "answer your last message again", self._retry),
            "edit": ("TEXT", "reword your last message, and answer it again", self._retry),
            "branches": ("", "what retries set aside; with a number, read it", self._branches),
            "restore": ("NUMBER", "bring one of those back", self._restore),
            "attach": ("FILE", "send this file with your next message", self._attach),
            "work": ("TASK", "work through a long task", self._work),
            "approvals": ("", "answer the tool calls that wait", self._approvals),
            "runs": ("", "what is running or waiting; with a number, cancel it", self._runs),
            "config": (
                "",
                "the settings; with a key, that one; with a value, set it",
                self._config,
            ),
            "threads": ("", "list the threads", self._threads),
            "thread": ("NAME", "go to a thread, new or old", self._switch),
            "fork": ("NAME", "branch this thread, and go to the branch", self._fork),
            "personalities": ("", "list the personalities", self._personalities),
            "trace": ("", "what the last prompt was made of", self._trace),
            "help": ("", "this list", self._help),
            "quit": ("", "leave; Ctrl-D does too", self._quit),
        }

    def run(self) -> None:
        failed = False
        try:
            for line in self._typed() if is_interactive() else sys.stdin:
                try:
                    self._handle(line.strip())
                except (KeyboardInterrupt, typer.Abort):
                    tell("Stopped.")
                except (EverthreadError, OSError) as error:
                    tell(str(error))
                    failed = True
        except EOFError:
            pass
        if failed and not is_interactive():
            raise SystemExit(1)

    def _typed(self) -> Iterator[str]:
        past = self._agent.threads.history(self._thread, 400)
        # The up arrow reads the record, so there is no second file of everything that was typed.
        history = InMemoryHistory([message.text for message in past if message.role == "user"])
        commands = WordCompleter([f"/{name}" for name in self._commands], sentence=True)
        session = PromptSession[str](
            history=history, completer=commands, complete_while_typing=False
        )
        if past:
            show(views.messages(past[-4:], width=300))
        self._show_waiting()
        tell("/help lists the commands. Ctrl-C stops a reply; Ctrl-D leaves.")
        while True:
            try:
                with self._news.shown(self._thread):
                    line = session.prompt(f"\n{self._thread}> ")
                yield line
            except KeyboardInterrupt:
                continue

    def _handle(self, line: str) -> None:
        if not (command := _COMMAND.fullmatch(line)):
            if line:
                self._send(line)
            return
        name, argument = command[1], command[2] or ""
        if name not in self._commands:
            nearest = difflib.get_close_matches(name, self._commands, 1) or ["help"]
            raise InputError(f"There is no /{name}. Try /{nearest[0]}.")
        needs, _, action = self._commands[name]
        if needs and not argument:
            raise InputError(f"Write /{name} {needs}.")
        action(argument)

    def _show(self, events: Iterator[Event]) -> None:
        begun: list[int] = []

        def noting() -> Iterator[Event]:
            with closing(cast(Generator[Event, None, None], events)):
                for event in events:
                    begun.extend([event.run_id] if isinstance(event, Started) else [])
                    yield event

        try:
            self._recalled = show_turn(self._agent, noting()).recalled
        finally:
            self._news.pass_over(begun)

    def _send(self, text: str, topology: str | None = None) -> None:
        files, self._attached = self._attached, []
        self._show(self._agent.stream(typed(text, files, topology), self._thread))

    def _work(self, task: str) -> None:
        self._send(task, "work")

    def _attach(self, name: str) -> None:
        # A file dropped on a terminal comes quoted.
        if not (path := user_path(name.strip("'\""))).is_file():
            raise InputError(f"{path}: there is no such file.")
        self._attached.append(path)
        tell(f"{path.name} goes with your next message.")

    def _approvals(self, _: str) -> None:
        approvals = self._agent.approvals
        for waiting in approvals.pending():
            if not is_interactive():
                show(describe(waiting))
            elif approvals.get(waiting.id).status == "pending" and (
                events := answered(self._agent, waiting)
            ):
                self._show(events)
        tell(f"{len(approvals.pending())} waiting.")

    def _runs(self, run: str) -> None:
        if run:
            self._agent.runs.cancel(run)
        show(runs_table(self._agent, 20, True))

    def _config(self, argument: str) -> None:
        key, _, value = argument.partition(" ")
        outside = self._agent.outside
        if value:
            confirm(f"Change {key}?", yes=False)
        show(
            outside.set_setting(key, value.strip()) if value else outside.settings_text(key or None)
        )

    def _recall(self, query: str) -> None:
        show(views.hits(self._agent.memory.recall(query)))

    def _why(self, memory_id: str) -> None:
        memory = self._agent.memory
        show(
            views.explanation(memory.why(memory_id))
            if memory_id
            else views.hits(self._recalled, explain=True)
        )

    def _remember(self, text: str) -> None:
        show(views.hits([self._agent.memory.remember(text)]))

    def _forget(self, text: str) -> None:
        ids = ids_in(text)
        plan = self._agent.preview_forgetting(*ids, matching=None if ids else text)
        with suppress(typer.Abort):
            erase_after_asking(self._agent, plan, yes=False, as_json=False)
            self._recalled = []

    def _history(self, _: str) -> None:
        show(views.messages(self._agent.threads.history(self._thread, 20)))
        self._show_waiting()

    def _show_waiting(self) -> None:
        if waiting := self._agent.inbox.waiting(self._thread):
            show(waiting_table(waiting, self._agent.memory.zone))

    def _retry(self, text: str) -> None:
        agent, terms = self._agent, terminal_terms()
        if leaving := agent.preview_retry(self._thread):
            confirm(f"{leaving.warning} Go on?", yes=False)
        self._show(agent.stream_retry(text, self._thread, None, terms, confirmed=bool(leaving)))

    def _branches(self, number: str) -> None:
        threads = self._agent.threads
        if number:
            show(views.messages(threads.branch(number)))
        else:
            show(branches_table(threads.branches(self._thread), self._agent.memory.zone))

    def _restore(self, number: str) -> None:
        self._thread = restore_after_asking(self._agent, number, yes=False)
        show(views.messages(self._agent.threads.history(self._thread, 4), width=300))

    def _threads(self, _: str) -> None:
        show(views.threads(self._agent.threads.all(), self._agent.memory.zone))

    def _switch(self, name: str) -> None:
        self._thread = self._agent.memory.threads.ensure(name).name

    def _fork(self, name: str) -> None:
        self._thread = self._agent.threads.fork(self._thread, name).name

    def _personalities(self, _: str) -> None:
        show(views.personalities(self._agent.memory.personalities.all().values()))

    def _trace(self, _: str) -> None:
        show(views.trace(self._agent.threads.trace(self._thread)))

    def _help(self, _: str) -> None:
        rows = ((f"/{name} {needs}", does) for name, (needs, does, _) in self._commands.items())
        show(table(("command", "does"), rows))

    def _quit(self, _: str) -> None:
        raise EOFError
