"""What nodes work with. It reaches them through LangGraph's runtime context."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from ..config.errors import Stopped
from ..config.plugins import resolve
from ..memory.budgets import Budgets
from ..memory.compression import COMPRESSORS
from ..memory.facts.backlog import IDLE_JOB
from ..memory.memory import Memory
from ..memory.observations.keeper import LogKeeper
from ..memory.search.query import Query
from ..memory.search.scope import Scope
from ..memory.window import Window
from ..models.tiers import Models, Tier
from ..models.tokens import count_tokens, head_within
from ..record.details import MessageDetail
from ..record.items import PRIVATE, Item, load_item, load_items
from ..record.runs import journal, ledger
from ..record.runs.journal import Call, Round
from ..record.runs.run import Run, Status
from ..tools.hooks import Hooks
from ..tools.taint import Section
from ..tools.tool import Host, Tool, ToolContext
from ..tools.toolbox import Toolbox, Toolset
from .act.claims import ClaimFinder
from .act.history import History
from .act.reply import store_reply
from .events import Emit
from .state import TurnState, TurnUpdate


@dataclass(frozen=True)
class CallInfo:
    """What a host is told of the call that it serves."""

    call: Call
    offered: Mapping[str, Tool]
    emit: Emit
    context: Callable[[], ToolContext]
    models: Models


@dataclass
class Services:
    memory: Memory
    models: Models
    hooks: Hooks
    wake_worker: Callable[[], None]
    toolbox: Toolbox
    host: Callable[[CallInfo], Host]
    prompt_sections: Callable[[], Iterable[Section]]
    """The sections that stand in every private prompt."""
    after_turn: Callable[[Run], None]
    """Tells every feature that a run is over."""

    def __post_init__(self) -> None:
        memory = self.memory
        self.settings = settings = memory.settings
        self.compressor = resolve(settings.memory.compressor, "compressors", COMPRESSORS)
        self.keeper = LogKeeper(settings, memory.record, memory.jobs, memory.usage, self.models)
        self.history = History(memory, dated=not self.models.main.is_local)
        self.claims = ClaimFinder(memory.search.embedder)
        self.queries: dict[int, Query] = {}
        """The plans of the turns that are recalling. They hold text, so no checkpoint has them."""

    def tier(self, state: TurnState) -> Tier:
        return getattr(self.models, state.get("tier", "main"))

    def budgets_of(self, state: TurnState) -> Budgets:
        return Budgets.of(self.settings, self.tier(state).context_tokens)

    def has_tools(self, state: TurnState) -> bool:
        return self.tier(state).models[0].has_tools

    def tools(self, state: TurnState, run: Run) -> Toolset:
        """What the model is offered."""
        if not self.has_tools(state):
            return Toolset()
        return self.toolbox.offered(run, state.get("kind", "chat"), self.budgets_of(state))

    def sections(self, state: TurnState, run: Run) -> list[Section]:
        """The features' sections of the prompt. In a small context the longest are cut."""
        is_private = run.audience == PRIVATE and run.terms.driver != "other"
        whole = [each for each in self.prompt_sections() if each.text] if is_private else []
        room, kept = self.budgets_of(state).sections, {}
        for done, text in enumerate(sorted((each.text for each in whole), key=len)):
            head = head_within(text, room // (len(whole) - done))
            kept[text] = text if head == text else head.rpartition("\n")[0]
            room -= count_tokens(kept[text])
        return [replace(each, text=kept[each.text]) for each in whole if kept[each.text]]

    def message(self, state: TurnState) -> Item:
        """The message that began the turn."""
        with self.memory.record.read() as db:
            return load_item(db, state["message"])

    def progress(self, state: TurnState) -> tuple[Run, list[Round]]:
        """The run and its journal. This is where a run learns that another process stopped it."""
        with self.memory.record.read() as db:
            run, rounds = ledger.get(db, state["message"]), journal.read(db, state["message"])
        if run.status == "cancelled":
            raise Stopped
        return run, rounds

    def window(self, state: TurnState) -> Window:
        where = (state["thread"], state["head"], state["window_after"])
        return self.memory.windows.read(*where, self.budgets_of(state))

    def scope(self, state: TurnState) -> Scope:
        """What this turn may recall: what its audience may read, less what is in the prompt."""
        self.memory.upkeep.wait()
        window, budgets = self.window(state), self.budgets_of(state)
        after, log = state["window_after"], state["log"]
        # If it is about to be cut, only its end is sure to stay.
        if window.tokens > budgets.window:
            after, log = window.start_keeping(budgets.recent, budgets), []
        # A rerun knows only what its first run could.
        reruns = MessageDetail.of(self.message(state).detail).reruns
        return Scope(
            state["audience"], stored_before=reruns, head=state["head"], window_after=after, log=log
        )

    def recalled(self, db: Connection, state: TurnState) -> list[Item]:
        return [*load_items(db, [excerpt[0] for excerpt in state.get("recalled", [])]).values()]

    def queue_idle_job(self, thread_id: int) -> None:
        """Have the thread mined and its `thread_idle` hooks run, once nothing more is said."""
        if self.memory.extracts or self.hooks.listens_to("thread_idle"):
            delay = self.settings.memory.idle_seconds
            self.memory.jobs.enqueue(IDLE_JOB, delay=delay, thread=thread_id)

    def reply(
        self, state: TurnState, text: str, status: Status = "done", *, tainted: bool = True
    ) -> TurnUpdate:
        """Store the turn's reply, for a node that takes the place of `act`."""
        return store_reply(self.memory.record, state, text, status, tainted)
