"""A turn as nodes over plain `messages`. Going back in a graph's history forks its thread."""

import asyncio
from itertools import count
from typing import Annotated, Any, NotRequired

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.errors import GraphInterrupt
from langgraph.graph import StateGraph, add_messages

from ...config.errors import InputError
from ...graphs.turn import nodes_of
from ...memory.memory import Memory
from ...models.chat import Wire
from ...nodes.act.prompt import build_prompt
from ...nodes.state import TurnState
from ...record import threads
from ...record.branches import Branch
from ...record.items import load_item
from ...record.threads import MAIN, Thread
from ...record.turns import checked_message
from ...tools.hooks import HookCall
from ..agent import Agent
from ..runner.lifecycle import SAVED
from .copying import Bound, wrapped

Messages = Annotated[list[AnyMessage], add_messages]

_OF_ONE_TURN = {"persona": "", "recalled": [], "failed_arms": [], "notes": [], "rounds": []}
_NEED_A_ROUND = ("tools", "pause")


class ChatState(TurnState):
    messages: Messages
    record: NotRequired[str]
    """Tells homes apart, since a checkpoint may outlive the one that its ids belong to."""


class TurnNodes:
    """The agent's nodes, for a `StateGraph(ChatState)`. A turn runs from `begin` to `finish`."""

    def __init__(self, agent: Agent) -> None:
        self._memory, self._hooks, self._loop = agent.memory, agent.hooks, agent.loop
        self._prepare, self._lifecycle = agent.runner.prepare, agent.runner.lifecycle
        self.services = agent.runner.services()
        self._record_mark = self._memory.record.keyed_hash("record").hex()
        self._nodes = nodes_of(agent.settings)

    def __getitem__(self, name: str) -> Runnable:
        """recall, compress, personality_inject, act, work, or a node named in the settings."""
        if name not in self._nodes:
            raise InputError(f"There is no node {name!r}. There are {', '.join(self._nodes)}.")
        node = self._nodes[name] or (lambda state: {})
        runnable = StateGraph(TurnState).add_node(name, node).nodes[name].runnable
        return wrapped(runnable, self.hosted, (name,))

    def sequence(self, *names: str) -> list[tuple[str, Any]]:
        """For `add_sequence`. `begin` and `finish` are among the names."""
        ends = {"begin": self.begin, "finish": self.finish}
        return [(name, ends.get(name) or self[name]) for name in names]

    def begin(self, state: ChatState, config: RunnableConfig) -> dict[str, Any]:
        """Store the last message as the owner's, in the thread that `thread_id` names."""
        text, name = last_said(state), self.thread_name(config)
        self._loop.run(self._hooks.run(HookCall("before_turn", name, text)))
        self._loop.run(self._prepare())
        if state.get("record") == self._record_mark:
            self._lifecycle.abandon(state["message"], "failed")  # If it never reached `finish`.
            thread = _thread_after(self._memory, state["thread"], state["head"], name)
        else:
            thread = self.first_thread(name)
        cleared = {key: empty for key, empty in _OF_ONE_TURN.items() if key in state}
        begun = self._lifecycle.begin_hosted(thread.id, text)
        return {**cleared, **begun, "record": self._record_mark}

    def prompt(self, state: ChatState) -> list[Wire]:
        """What `act` would send, for a model of your own: history, memories and the message."""
        run, rounds = self.services.progress(state)
        return list(build_prompt(state, self.services, run, rounds).request.messages)

    def finish(self, state: ChatState) -> dict[str, Any]:
        """Add the agent's reply to `messages` or, if your own node put one there, store that."""
        last, update = state["messages"][-1], {}
        closing: Any = {**state}
        if is_theirs := state["head"] == state["message"]:
            if not isinstance(last, AIMessage):
                self._lifecycle.abandon(state["message"], "failed")
                raise InputError("The graph reached `finish` with no reply.").with_outcome(SAVED)
            update = self._restart_if_over(state)
            update |= self.services.reply(closing | update, checked_message(last.text))
            self["post_process"].invoke(closing := closing | update)
        reply = self._lifecycle.finish(None, closing)
        self._loop.run(self._hooks.run(HookCall("after_turn", reply.thread, reply.text)))
        return update if is_theirs else {"messages": [AIMessage(reply.text)]}

    def thread_name(self, config: RunnableConfig) -> str:
        return str(config.get("configurable", {}).get("thread_id") or MAIN)

    def first_thread(self, name: str) -> Thread:
        """Where a graph with no history of its own speaks."""
        return self._memory.threads.ensure(name)

    def hosted(self, path: tuple[str, ...], node: Runnable) -> Runnable:
        """A node of a turn, which forks the thread if it is run again from an old checkpoint."""

        async def run(state: Any, config: RunnableConfig) -> Any:
            moved = await asyncio.to_thread(self._restart_if_over, state)
            if moved and path[-1] in _NEED_A_ROUND:
                return moved
            state = {**state, **moved}
            try:
                result = await node.ainvoke(state, config)
            except GraphInterrupt:
                await asyncio.to_thread(self._lifecycle.park_hosted, state["message"])
                raise
            except BaseException:
                await asyncio.to_thread(self._lifecycle.abandon, state["message"], "failed")
                raise
            return {**moved, **(result or {})} if moved else result

        # Recall and routers only read, and the arms run side by side.
        only_reads = path[:1] in ((), ("recall",))
        return Bound(node if only_reads else RunnableLambda(run), self._loop, self.services)

    def _restart_if_over(self, state: TurnState) -> dict[str, Any]:
        """If this turn is over in the record, the ids of the same message said anew."""
        run = self._lifecycle.get(state["message"])
        if state["head"] != run.id or run.is_active:
            return {}
        message = self.services.message(state)
        if message.text is None or message.replaced:
            raise InputError("The message of that turn has been erased or replaced.")
        thread = self._memory.threads.get(run.thread)
        if thread.head_id != run.id:
            thread = _thread_after(self._memory, thread.id, message.parent_id, run.thread)
        begun = self._lifecycle.begin_hosted(thread.id, message.text)
        ids = {key: begun[key] for key in ("thread", "message", "head", "erasures")}
        return {**ids, "rounds": []}


def last_said(state: Any) -> str:
    messages = state.get("messages")
    if not (messages and isinstance(messages[-1], HumanMessage)):
        raise InputError("Give `messages` that end with one of the user's.")
    return checked_message(messages[-1].text)


def _thread_after(memory: Memory, thread_id: int, message_id: int | None, name: str) -> Thread:
    """That thread, if the owner has said nothing in it since the message. Otherwise a fork.

    `name` is what the graph calls its thread. If it is another, the graph's thread is a copy.
    """
    with memory.record.read() as db:
        try:
            thread = threads.by_id(db, thread_id)
        except InputError:  # The owner has deleted it.
            return new_thread(memory, name)
        after = load_item(db, message_id).position if message_id else 0
        since = Branch.ending_at(db, thread.head_id).messages(db, after, thread.messages)
    if thread.name.startswith(name) and not any(each.role == "user" for each in since):
        return thread
    if message_id is None:
        return new_thread(memory, name)
    return memory.threads.fork(thread.name, _unused(memory, name), message_id)


def new_thread(memory: Memory, name: str) -> Thread:
    return memory.threads.create(_unused(memory, name))


def _unused(memory: Memory, name: str) -> str:
    names = (f"{name} ({number})" if number > 1 else name for number in count(1))
    with memory.record.read() as db:
        return next(each for each in names if not threads.find(db, each))
