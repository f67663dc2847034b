"""The served agent, and the forked ones that visitors switch to."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ....agent import (
    Agent,
    ApprovalNeeded,
    Failed,
    Finished,
    Incoming,
    Notice,
    Reasoning,
    Recalled,
    Restarted,
    Said,
    Started,
    Step,
    Stopped,
    Text,
    ToolCalled,
    ToolReturned,
    Update,
)
from ....agent.forks import fork_names
from ....agent.inspection import Stamp
from .logs import Logbook, log_turn

KEPT_TURNS = 50

Listener = Callable[[Update | None], None]


@dataclass
class Call:
    name: str
    arguments: str
    result: str | None = None
    failed: bool = False


@dataclass
class Turn:
    run_id: int
    thread: str
    began: float = field(default_factory=time.monotonic)
    over: bool = False
    reply_id: str | None = None
    problem: str = ""
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    recalled: int = 0
    running: set[tuple[str, ...]] = field(default_factory=set)
    steps: list[Step] = field(default_factory=list)

    def note(self, event: Any) -> None:
        match event:
            case Text():
                self.text.append(event.text)
            case Reasoning():
                self.reasoning.append(event.text)
            case Restarted():
                self.text = [event.text]
            case Recalled():
                self.recalled = len(event.hits)
            case ToolCalled():
                self.calls[event.id] = Call(event.name, event.arguments)
            case ToolReturned():
                call = self.calls.setdefault(event.id, Call(event.name, ""))
                call.result, call.failed = event.result, event.failed
            case Notice():
                self.notices.append(event.text)
            case Step(done=False):
                self.running = self.running | {event.path}
            case Step():
                self.running = self.running - {event.path}
                self.steps.append(event)


class Hub:
    """It keeps text in memory only, and drops it once anything has been erased."""

    def __init__(self, agent: Agent, logbook: Logbook) -> None:
        self.agent, self.logbook = agent, logbook
        self.version = 0
        """Rises when messages, threads or approvals may have changed."""
        self.refusals: dict[str, Update] = {}
        """For each thread, its last message if that was refused after it had waited."""
        self._turns: dict[int, Turn] = {}
        self._listeners: set[Listener] = set()
        self._erasures = agent.inspection.stamp().erasures
        self.close = agent.watch(self._note, steps=True)

    def turns(self, thread: str) -> list[Turn]:
        """The thread's recent turns in this process, oldest first."""
        return [turn for turn in list(self._turns.values()) if turn.thread == thread]

    def stamp(self) -> Stamp:
        """Call this before showing anything kept here, since any process may have erased it."""
        stamp = self.agent.inspection.stamp()
        if stamp.erasures != self._erasures:
            self._erasures, self._turns, self.refusals = stamp.erasures, {}, {}
            self.logbook.clear()
        return stamp

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners.add(listener)
        try:
            yield
        finally:
            self._listeners.discard(listener)

    def changed(self) -> None:
        self.version += 1
        self._tell(None)

    def submit(self, incoming: Incoming, thread: str) -> None:
        self.refusals.pop(thread, None)
        self.agent.submit(incoming, thread)
        self.changed()

    def _note(self, update: Update) -> None:
        if update.run_id:
            self._follow(update.run_id, update)
        if update.refused:
            self.refusals[update.thread] = update
        if isinstance(update.event, Started | Finished | Failed | Said | ApprovalNeeded):
            self.version += 1
        self._tell(update)

    def _follow(self, run_id: int, update: Update) -> None:
        event, turns = update.event, self._turns
        if isinstance(event, Started) or run_id not in turns:
            turns.pop(run_id, None)
            turns[run_id] = Turn(run_id, update.thread)
        turn = turns[run_id]
        turn.note(event)
        if isinstance(event, Finished):
            turn.over, turn.reply_id = True, event.reply.id
        elif isinstance(event, Failed):
            turn.over = True
            turn.problem = "" if isinstance(event.error, Stopped) else str(event.error)
        if len(turns) > KEPT_TURNS:
            turns.pop(next((key for key in turns if turns[key].over), next(iter(turns))))
        log_turn(self.logbook, update, turn.began)

    def _tell(self, update: Update | None) -> None:
        for listener in list(self._listeners):
            listener(update)


class Agents:
    def __init__(self, served: Agent) -> None:
        self.served, self.logbook = served, Logbook()
        self._first = Hub(served, self.logbook)
        self._others: dict[str, Hub] = {}
        self._opening = threading.Lock()

    def names(self) -> list[str]:
        """The other agents. A forked agent that is served by itself offers none."""
        return [] if self.served.home.parent else fork_names(self.served.home)

    def get(self, name: str | None) -> Agent:
        return self.hub(name).agent

    def hub(self, name: str | None) -> Hub:
        if not name or self.served.home.parent:
            return self._first
        with self._opening:
            if name in self._others and not self._others[name].agent.home.root.exists():
                self._others.pop(name).agent.close()
            if name not in self._others:
                agent = Agent.open(self.served.home.root, agent=name)
                self._others[name] = Hub(agent, self.logbook)
            return self._others[name]

    def notice_erasures(self) -> None:
        """The agents share one logbook."""
        for hub in (self._first, *self._others.values()):
            hub.stamp()

    def close(self) -> None:
        self._first.close()
        with self._opening:
            while self._others:
                self._others.popitem()[1].agent.close()
