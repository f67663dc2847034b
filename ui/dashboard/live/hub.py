"""Follows each agent's turns, whoever started them, and wakes the pages that show them."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ....agent import Agent, Event, Incoming, Stopped, Update, events
from ....agent.erased_phrases import ErasedPhrases
from ....agent.inspection import Stamp
from ....config.errors import ModelError
from .logs import LogBuffer

KEPT_TURNS = 50
_CHANGES_THE_RECORD = (
    events.Started | events.Finished | events.Failed | events.Said | events.ApprovalNeeded
)

Listener = Callable[[Update | None], None]


@dataclass
class LiveCall:
    name: str
    arguments: str
    result: str | None = None
    failed: bool = False


@dataclass
class LiveTurn:
    """A turn as far as it has got, kept so that a page can join it at any moment."""

    run_id: int
    thread: str
    began: float = field(default_factory=time.monotonic)
    over: bool = False
    reply_id: str | None = None
    problem: str = ""
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: dict[str, LiveCall] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    delay: str = ""
    """Its latest wait, which is shown only while the turn runs."""
    recalled: int = 0
    running: set[tuple[str, ...]] = field(default_factory=set)
    steps: list[events.Step] = field(default_factory=list)

    def apply(self, event: Event | events.Step) -> None:
        match event:
            case events.Text():
                self.text.append(event.text)
            case events.Reasoning():
                self.reasoning.append(event.text)
            case events.Restarted():
                self.text = [event.text]
            case events.Recalled():
                self.recalled = len(event.hits)
            case events.ToolCalled():
                self.calls[event.id] = LiveCall(event.name, event.arguments)
            case events.ToolReturned():
                call = self.calls.setdefault(event.id, LiveCall(event.name, ""))
                call.result, call.failed = event.result, event.failed
            case events.Notice(passing=True):
                self.delay = event.text
            case events.Notice() if event.text not in self.notices:
                self.notices.append(event.text)
            case events.Step(done=False):
                self.running = self.running | {event.path}
            case events.Step():
                self.running = self.running - {event.path}
                self.steps.append(event)
            case events.Finished():
                self.over, self.reply_id = True, event.reply.id
            case events.Failed():
                self.over = True
                self.problem = "" if isinstance(event.error, Stopped) else str(event.error)


class TurnHub:
    """One agent's recent turns, and the pages that listen for them.

    It keeps text in memory only, and drops it once anything has been erased.
    """

    def __init__(self, agent: Agent, logs: LogBuffer) -> None:
        self.agent, self.logs = agent, logs
        self.version = 0
        """Rises when messages, threads or approvals may have changed."""
        self.tab_in_use = ""
        """The browser tab in which the owner last typed or pressed."""
        self.refusals: dict[str, Update] = {}
        """For each thread, its last message if that was refused after it had waited."""
        self._turns: dict[int, LiveTurn] = {}
        self._listeners: set[Listener] = set()
        self._erasures = agent.inspection.stamp().erasures
        self.erased = ErasedPhrases(agent.home)
        self._stop_watching = agent.watch(self._on_update, steps=True)

    def close(self) -> None:
        self._stop_watching()
        self.erased.close()

    def turns(self, thread: str) -> list[LiveTurn]:
        """The thread's recent turns in this process, oldest first."""
        return [turn for turn in list(self._turns.values()) if turn.thread == thread]

    def stamp(self) -> Stamp:
        """The record's state. Call it before showing anything kept here, which may be erased."""
        stamp = self.agent.inspection.stamp()
        if stamp.erasures != self._erasures:
            self._erasures, self._turns, self.refusals = stamp.erasures, {}, {}
            self.logs.clear()
            self.erased.collect()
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
        self._notify(None)

    def submit(self, incoming: Incoming, thread: str) -> None:
        self.refusals.pop(thread, None)
        self.agent.submit(incoming, thread)
        self.changed()

    def _on_update(self, update: Update) -> None:
        if update.run_id:
            self._track(update.run_id, update)
        if update.refused:
            self.refusals[update.thread] = update
        if isinstance(update.event, _CHANGES_THE_RECORD):
            self.version += 1
        self._notify(update)

    def _track(self, run_id: int, update: Update) -> None:
        event, turns = update.event, self._turns
        if isinstance(event, events.Started) or run_id not in turns:
            turns.pop(run_id, None)
            turns[run_id] = LiveTurn(run_id, update.thread)
        turn = turns[run_id]
        turn.apply(event)
        if len(turns) > KEPT_TURNS:
            turns.pop(next((key for key in turns if turns[key].over), next(iter(turns))))
        _log_turn(self.logs, update, turn.began)

    def _notify(self, update: Update | None) -> None:
        for listener in list(self._listeners):
            listener(update)


class ServedAgents:
    """The served agent, and the forked ones that visitors switch to."""

    def __init__(self, served: Agent) -> None:
        self.served, self.logs = served, LogBuffer()
        self._first = TurnHub(served, self.logs)
        self._others: dict[str, TurnHub] = {}
        self._opening = threading.Lock()

    def names(self) -> list[str]:
        """The other agents. A forked agent that is served by itself offers none."""
        return [] if self.served.home.parent else self.served.home.fork_names()

    def get(self, name: str | None) -> Agent:
        return self.hub(name).agent

    def hub(self, name: str | None) -> TurnHub:
        if not name or self.served.home.parent:
            return self._first
        with self._opening:
            if name in self._others and not self._others[name].agent.home.root.exists():
                self._others.pop(name).agent.close()
            if name not in self._others:
                agent = Agent.open(self.served.home.root, agent=name)
                self._others[name] = TurnHub(agent, self.logs)
            return self._others[name]

    def notice_erasures(self) -> None:
        """Empty the log, which the agents share, if any of them has erased something."""
        for hub in (self._first, *self._others.values()):
            hub.stamp()

    def close(self) -> None:
        self._first.close()
        with self._opening:
            while self._others:
                hub = self._others.popitem()[1]
                hub.close()
                hub.agent.close()


def _log_turn(logs: LogBuffer, update: Update, began: float) -> None:
    """Log a turn's event, in names and numbers only: never what was said."""
    name = f"Turn {update.run_id}"
    match event := update.event:
        case events.Started():
            channel = update.channel.partition(":")[0] or "Python"
            logs.add("agent", f"{name} began in the thread {update.thread}.")
            logs.add("transport", f"{name} came in through {channel}.")
        case events.Recalled():
            arms = Counter(arm for hit in event.hits for arm in hit.arms)
            found = "".join(f", {count} by {arm}" for arm, count in arms.most_common())
            logs.add("recall", f"{name} recalled {len(event.hits)}{found}.")
        case events.Step(done=True, path=("recall",)):
            logs.add("recall", f"{name}: recall took {event.seconds * 1000:,.0f} ms.")
        case events.ToolCalled():
            logs.add("agent", f"{name} called {event.name}.")
        case events.ToolReturned(failed=True):
            logs.add("agent", f"{name}: {event.name} failed.", "warning")
        case events.ApprovalNeeded():
            logs.add("agent", f"{name} waits for approval of {event.approval.tool}.")
        case events.Restarted():
            logs.add("agent", f"{name}: the model broke off and was asked again.", "warning")
        case events.Failed(error=Stopped()):
            logs.add("agent", f"{name} was stopped.")
        case events.Failed(error=ModelError() as error):
            logs.add("agent", f"{name} got no reply: {error.cause}", "error")
        case events.Failed():
            logs.add("agent", f"{name} got no reply ({type(event.error).__name__}).", "error")
        case events.Finished():
            logs.add("agent", f"{name} ended after {time.monotonic() - began:.2f} s.")
            logs.add("memory", f"{name}: the reply is stored as message {event.reply.id}.")
