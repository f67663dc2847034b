"""Which chats a channel serves, and which agent and thread each one leads to."""

import hashlib
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ...config.errors import InputError
from ...record import threads
from ...record.items import PRIVATE
from ...record.runs.run import TO_OWNER, Terms
from ...record.threads import MAIN
from ..agent import Agent
from ..feed import Update
from .addresses import ChatAddress, ChatBinding
from .channel import Channel
from .channels import ChannelStore

_TITLE_CHARS = 40


class BoundChat:
    """A chat with its agent and thread. It is the `CommandChat` of every channel."""

    brief = True

    def __init__(self, router: "AgentRouter", address: ChatAddress, name: str, thread: str) -> None:
        self._router, self.address, self.thread = router, address, thread
        self.agent_name, self.agent = name, router.agent(name)
        self.is_group, self.outbox = address.is_group, router.first.channels.outbox
        self.terms = Terms(channel=str(address), attended=True)

    def move(self, thread: str) -> None:
        self.thread = self._router.bind(self.address, self.agent_name, thread).thread


class AgentRouter:
    """The agents behind one channel. All its methods but `address_for` block."""

    def __init__(self, first: Agent, channel: Channel, store: ChannelStore) -> None:
        self.first, self.channel, self.store = first, channel, store
        self.owners = store.owners.all()
        """As `read_owners` last found them."""
        self.card_prefix = ""
        """Before a card's number, so that in a group nobody's answer fits another's card."""
        self._forks: dict[str, Agent] = {}
        self._lock = threading.RLock()
        self._watcher: Callable[[str, Update], object] = lambda *_: None
        self._unwatch: list[Callable[[], object]] = []

    def watch(self, watcher: Callable[[str, Update], object]) -> None:
        """Pass on each agent's updates, with its name."""
        self._watcher = watcher
        self._unwatch.append(self.first.watch(partial(watcher, "")))

    def read_owners(self) -> list[str]:
        self.owners = self.store.owners.all()
        return self.owners

    def private_chat(self, user_id: str) -> ChatAddress:
        return ChatAddress(self.store.name, user_id)

    def address_for(self, destination: str) -> ChatAddress | None:
        """The chat that a run's or a message's `channel` names, if this channel serves it."""
        owners = self.owners
        if destination == TO_OWNER and owners:
            return self.private_chat(owners[0])
        address = ChatAddress.parse(destination)
        if not address or address.channel != self.store.name:
            return None
        if self.channel.serves_group(address.chat):
            return replace(address, is_group=True)
        return address if address.chat in owners else None

    def agents(self) -> dict[str, Agent]:
        found = {"": self.first}
        for name in {*self.store.chats.forks(), *self.first.forks.awake}:
            with suppress(InputError):
                found[name] = self.agent(name)
        return found

    def agent(self, name: str) -> Agent:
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
                self._unwatch.append(fork.watch(partial(self._watcher, name)))
            return self._forks[name]

    def chat(self, address: ChatAddress, title: str = "") -> BoundChat:
        """Look it up. One that is new, or whose agent or thread is gone, gets its own thread."""
        with self._lock:
            if binding := self.store.chats.get(address):
                with suppress(InputError):
                    with self.agent(binding.agent).memory.record.read() as db:
                        thread = threads.by_id(db, binding.thread_id)
                    return BoundChat(self, address, binding.agent, thread.name)
            return self.bind(address, "", _name_for(address, title))

    def bind(self, address: ChatAddress, agent_name: str, thread_name: str) -> BoundChat:
        # A fork belongs to its topic as a whole. The first agent shows a group only its own.
        is_shared = address.is_group and not agent_name
        audience = f"{address.channel}:{address.chat}" if is_shared else PRIVATE
        thread = self.agent(agent_name).threads.ensure(thread_name, audience)
        if thread.audience != audience:
            raise InputError(f"The thread {thread.name!r} has other readers than this chat.")
        self.store.chats.bind(address, ChatBinding(agent_name, thread.id))
        return BoundChat(self, address, agent_name, thread.name)

    def fork_for(self, topic: ChatAddress, *, clone: bool) -> str:
        """Give a topic an agent of its own, and say what came of it."""
        chat = self.chat(topic)
        if chat.agent_name:
            return "This topic has an agent of its own already."
        name = stem = _name_for(topic, chat.thread.rpartition(" ")[0])[:56]
        # One that is there already may be a clone from before, so it is never taken over.
        for number in range(2, 100):
            if not self.first.home.fork(name).root.exists():
                break
            name = f"{stem} {number}"
        self.first.fork(name, "everything" if clone else "nothing")
        self.bind(topic, name, _name_for(topic, "topic"))
        kind = "cloned" if clone else "clean"
        return f"From now on this topic talks to the {kind} agent “{name}”."

    def close(self) -> None:
        for unwatch in self._unwatch:
            unwatch()
        for fork in self._forks.values():
            fork.close()


def _name_for(address: ChatAddress, title: str) -> str:
    """A name that is fit for the chat's thread or agent."""
    if not (address.is_group or address.topic):
        return MAIN
    ids = f"{address.chat}-{address.topic}".strip("-")
    if not re.fullmatch(r"[0-9-]{1,40}", ids):
        ids = hashlib.sha256(str(address).encode()).hexdigest()[:10]
    words = " ".join(re.findall(r"[^\W_]+", title)) or address.channel
    return f"{words[: min(_TITLE_CHARS, 58 - len(ids))].strip()} {ids}"
