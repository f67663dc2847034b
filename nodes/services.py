"""What nodes work with. It reaches them through LangGraph's runtime context."""

from collections.abc import Callable
from dataclasses import dataclass

from ..config.plugins import resolve
from ..memory import turns
from ..memory.background import Desk
from ..memory.budgets import Budgets
from ..memory.compression import COMPRESSORS
from ..memory.memory import Memory
from ..memory.observations.keeper import LogKeeper
from ..memory.record.items import PRIVATE, Item, derived_from, load_item
from ..memory.search.scope import Scope
from ..memory.storing import Draft
from ..memory.window import Window
from ..models.tiers import Models
from ..tools.hooks import Hooks
from ..tools.personality import personality_load, personality_update
from ..tools.remembering import memory_read, memory_recall, memory_remember
from ..tools.tool import Tool
from .history import History, remembered_rounds
from .state import TurnState, TurnUpdate


@dataclass
class Services:
    memory: Memory
    hooks: Hooks
    wake_worker: Callable[[], None]

    def __post_init__(self) -> None:
        memory = self.memory
        self.settings = settings = memory.settings
        self.models = Models(settings, memory.usage.add)
        self.compressor = resolve(settings.memory.compressor, "compressors", COMPRESSORS)
        self.keeper = LogKeeper(settings, memory.record, memory.jobs, memory.usage, self.models)
        self.history = History(memory, dated=not self.models.main.is_local)
        self._memory_tools = [
            Tool.of(memory_read),
            *[Tool.of(memory_recall)] * settings.recall.enabled,
        ]
        self._memory_tools += [Tool.of(memory_remember)] * settings.memory.facts
        self._personality_tools = [Tool.of(personality_load), Tool.of(personality_update)]

    @property
    def budgets(self) -> Budgets:
        return Budgets.of(self.settings, self.models.main.context_tokens)

    def desk(self, purpose: str) -> Desk:
        return Desk.of(self.models.fast, self.memory.usage, self.memory.zone, purpose)

    def tools(self, state: TurnState) -> dict[str, Tool]:
        """What the model is offered, by name, in an order that never changes."""
        if not self.models.main.models[0].has_tools:
            return {}
        tools = self._memory_tools + self._personality_tools * self.has_personalities(state)
        return {tool.name: tool for tool in sorted(tools, key=lambda tool: tool.name)}

    def has_personalities(self, state: TurnState) -> bool:
        return self.settings.memory.personalities and state["audience"] == PRIVATE

    def message(self, state: TurnState) -> Item:
        """The owner's message that began the turn."""
        with self.memory.record.read() as db:
            return load_item(db, state["message"])

    def window(self, state: TurnState) -> Window:
        windows = self.memory.windows
        return windows.read(state["thread"], state["head"], state["window_after"], self.budgets)

    def scope(self, state: TurnState) -> Scope:
        """What this turn may recall: what its audience may read, less what is in the prompt."""
        self.memory.upkeep.wait()
        window, budgets = self.window(state), self.budgets
        after, log = state["window_after"], state["log"]
        if (
            window.tokens > budgets.window
        ):  # It is about to be cut, and only its end is sure to stay.
            after, log = window.start_keeping(budgets.recent, budgets), []
        return Scope(state["audience"], head=state["head"], window_after=after, log=log)

    def reply(self, state: TurnState, text: str) -> TurnUpdate:
        """Store the turn's reply, linked to all that was recalled into it."""
        rounds = state.get("messages", [])
        with self.memory.record.read() as db:
            quoted = derived_from(db, [each["item"] for each in rounds if "item" in each])
        recalled = [excerpt[0] for excerpt in state.get("recalled", [])]
        recalled += (source for sources in quoted.values() for source in sources)
        detail = remembered_rounds(rounds)
        reply = Draft(
            "message",
            text,
            "agent",
            role="assistant",
            speaker="assistant",
            detail=detail,
            recalled=recalled,
        )
        thread_id, message_id = state["thread"], state["message"]
        return {
            "head": turns.store_reply(
                self.memory.record, thread_id, message_id, reply, state["erasures"]
            )
        }
