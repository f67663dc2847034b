"""Follows one agent's turns, whoever started them, and wakes the pages that show them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...agent import (
    Agent,
    ApprovalNeeded,
    Failed,
    Finished,
    Incoming,
    Said,
    Started,
    Stopped,
    Update,
)
from ...agent.inspection import Stamp
from .logs import Logbook, log_turn
from .turn import Turn

KEPT_TURNS = 50

Listener = Callable[[Update | None], None]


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
        log_turn(self.logbook, turn, update)

    def _tell(self, update: Update | None) -> None:
        for listener in list(self._listeners):
            listener(update)
