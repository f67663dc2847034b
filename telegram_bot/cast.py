"""The agents behind the bot, and which of their threads each place leads to."""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ..agent import Agent, Update
from ..agent.messaging.addresses import Binding, ChatAddress
from ..config.errors import InputError
from ..record import threads
from ..record.items import PRIVATE
from ..record.threads import MAIN

_TITLE_CHARS = 40


@dataclass(frozen=True)
class ChatBinding:
    place: ChatAddress
    name: str
    """The agent's name; '' for the first."""
    agent: Agent
    thread: str


class AgentRouter:
    """Its methods block, so they are called in threads."""

    def __init__(self, first: Agent, on_update: Callable[[str, Update], object]) -> None:
        self.first, self._on_update = first, on_update
        self._places = first.channels.places
        self._forks: dict[str, Agent] = {}
        self._lock = threading.RLock()
        self._unwatch = [first.watch(lambda update: on_update("", update))]

    def all(self) -> dict[str, Agent]:
        found = {"": self.first}
        for name in {*self._places.forks(), *self.first.schedules.forks.awake}:
            with suppress(InputError):
                found[name] = self.named(name)
        return found

    def named(self, name: str) -> Agent:
        if not name:
            return self.first
        with self._lock:
            home = self.first.home.fork(name)
            if not home.root.is_dir():
                if deleted := self._forks.pop(name, None):
                    deleted.close()
                raise InputError(f"The agent {name!r} was deleted.")
            if name not in self._forks:
                fork = self._forks[name] = Agent(home)
                self._unwatch.append(fork.watch(lambda update: self._on_update(name, update)))
            return self._forks[name]

    def seat(self, place: ChatAddress, title: str = "") -> ChatBinding:
        """A place that is new, or whose agent or thread is gone, gets a thread of the first."""
        with self._lock:
            if binding := self._places.get(place):
                with suppress(InputError):
                    agent = self.named(binding.agent)
                    with agent.memory.record.read() as db:
                        thread = threads.by_id(db, binding.thread_id)
                    return ChatBinding(place, binding.agent, agent, thread.name)
            return self.move(place, "", name_for(place, title))

    def move(self, place: ChatAddress, name: str, thread_name: str) -> ChatBinding:
        # A fork belongs to its topic as a whole. The first agent shows a group only its own.
        audience = f"telegram:{place.chat_id}" if place.is_group and not name else PRIVATE
        agent = self.named(name)
        thread = agent.threads.ensure(thread_name, audience)
        if thread.audience != audience:
            raise InputError(f"The thread {thread.name!r} has other readers than this chat.")
        self._places.bind(place, Binding(name, thread.id))
        return ChatBinding(place, name, agent, thread.name)

    def close(self) -> None:
        for unwatch in self._unwatch:
            unwatch()
        for fork in self._forks.values():
            fork.close()


def name_for(place: ChatAddress, title: str) -> str:
    """Fit to name a thread or an agent."""
    if not (place.is_group or place.topic_id):
        return MAIN
    numbers = f"{abs(place.chat_id)}-{place.topic_id}".removesuffix("-0")
    words = " ".join(re.findall(r"[^\W_]+", title))[: min(_TITLE_CHARS, 58 - len(numbers))]
    return f"{words.strip() or 'telegram'} {numbers}"
