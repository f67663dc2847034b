"""What nodes work with. It reaches them through LangGraph's runtime context."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from ..config.errors import Stopped
from ..config.plugins import resolve
from ..memory.background_model import BackgroundModel
from ..memory.budgets import Budgets
from ..memory.compression import COMPRESSORS
from ..memory.memory import Memory
from ..memory.observations.keeper import LogKeeper
from ..memory.search.scope import Scope
from ..memory.window import Window
from ..models.chat import Answer
from ..models.tiers import Models, Tier
from ..models.tokens import count_tokens, head_within
from ..record import turns
from ..record.details import MessageDetail
from ..record.items import PRIVATE, Item, derived_from, load_item, load_items
from ..record.runs import journal, ledger
from ..record.runs.journal import Call, Round
from ..record.runs.run import WORK, Run, Status
from ..tools.hooks import Hooks
from ..tools.taint import Section
from ..tools.tool import Host, ToolContext
from ..tools.toolbox import Toolbox, Toolset
from .act.history import History
from .act.rounds import remembered
from .act.taint import is_tainted
from .events import Event
from .state import TurnState, TurnUpdate

_IN_DOUBT = (
    "\n\nIn doubt: {tool} was cut off, and may or may not have taken effect. It was not run again; "
    "`everthread runs show {run}` has the call."
)


@dataclass(frozen=True)
class CallInfo:
    """What a host is told of the call that it serves."""

    call: Call
    offered: Collection[str]
    emit: Callable[[Event], None]
    context: Callable[[], ToolContext]
    models: Models


@dataclass
class Services:
    memory: Memory
    hooks: Hooks
    wake_worker: Callable[[], None]
    toolbox: Toolbox
    host: Callable[[CallInfo], Host]
    prompt_sections: Callable[[], Iterable[Section]]
    """The sections that stand in every private prompt."""

    def __post_init__(self) -> None:
        memory = self.memory
        self.settings = settings = memory.settings
        self.models = Models(settings, memory.usage)
        self.compressor = resolve(settings.memory.compressor, "compressors", COMPRESSORS)
        self.keeper = LogKeeper(settings, memory.record, memory.jobs, memory.usage, self.models)
        self.history = History(memory, dated=not self.models.main.is_local)

    def tier(self, state: TurnState) -> Tier:
        return getattr(self.models, state.get("tier", "main"))

    def budgets_of(self, state: TurnState) -> Budgets:
        return Budgets.of(self.settings, self.tier(state).context_tokens)

    def desk(self, purpose: str) -> BackgroundModel:
        return BackgroundModel.of(self.models.fast, self.memory.zone, purpose)

    def has_tools(self, state: TurnState) -> bool:
        return self.tier(state).models[0].has_tools

    def tools(self, state: TurnState, run: Run) -> Toolset:
        """What the model is offered."""
        if not self.has_tools(state):
            return Toolset()
        return self.toolbox.offered(run, state.get("kind", "chat"), self.budgets_of(state))

    def sections(self, state: TurnState, run: Run) -> list[Section]:
        """Those that are too long for a small context are cut, the longest first."""
        is_private = run.audience == PRIVATE and run.terms.driver != "other"
        whole = [each for each in self.prompt_sections() if each.text] if is_private else []
        room, kept = self.budgets_of(state).sections, {}
        for done, text in enumerate(sorted((each.text for each in whole), key=len)):
            head = head_within(text, room // (len(whole) - done))
            kept[text] = text if head == text else head.rpartition("\n")[0]
            room -= count_tokens(kept[text])
        return [replace(each, text=kept[each.text]) for each in whole if kept[each.text]]

    def has_personalities(self, state: TurnState) -> bool:
        return self.settings.memory.personalities and state["audience"] == PRIVATE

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
        return Scope(state["audience"], head=state["head"], window_after=after, log=log)

    def recalled(self, db: Connection, state: TurnState) -> list[Item]:
        return [*load_items(db, [excerpt[0] for excerpt in state.get("recalled", [])]).values()]

    def is_tainted(self, state: TurnState) -> bool:
        """Whether a prompt built from this state would hold untrusted text."""
        with self.memory.record.read() as db:
            run, rounds = ledger.get(db, state["message"]), journal.read(db, state["message"])
        tools = self.tools(state, run).listed.values()
        return is_tainted(state, self, run, rounds, self.sections(state, run), tools)

    def reply(
        self,
        state: TurnState,
        text: str,
        status: Status = "done",
        *,
        tainted: bool = True,
        answer: Answer | None = None,
    ) -> TurnUpdate:
        """Store the turn's reply, linked to all that was recalled into it.

        It is trusted only if `tainted` is False and the run's journal holds nothing untrusted.
        """
        with self.memory.record.read() as db:
            run, rounds = ledger.get(db, state["message"]), journal.read(db, state["message"])
            calls = journal.calls_of(rounds)
            quoted = derived_from(db, [call.outcome.id for call in calls if call.outcome])
        tainted = tainted or journal.any_tainted(rounds)
        recalled = [excerpt[0] for excerpt in state.get("recalled", [])]
        recalled += (
            source for sources in quoted.values() for source in sources if source != run.id
        )
        unreported = [c for c in calls if c.outcome and c.outcome.id > (run.reply_id or 0)]
        doubts = (call.tool for call in unreported if call.state == "in_doubt")
        text += "".join(_IN_DOUBT.format(tool=tool, run=run.id) for tool in doubts)
        files = [name for call in unreported for name in call.effects.files]
        is_short = status != "waiting" and state.get("kind") != WORK
        made = remembered(rounds, answer) if is_short else MessageDetail()
        reply = turns.from_agent(text, tainted=tainted)
        reply.detail = replace(made, files=files)
        reply.recalled = recalled
        record = self.memory.record
        return {"head": turns.store_reply(record, run.id, reply, state["erasures"], status)}


def unsaid(state: TurnState, run: Run, rounds: list[Round]) -> str:
    """What the model wrote beside its calls since the run's last reply. It opens the next one."""
    since = [each for each in rounds if each.id > (run.reply_id or 0) and state.get("kind") != WORK]
    texts = (each.message["content"] for each in since if each.message)
    return "".join(f"{text}\n\n" for text in texts if text)
