"""One bot for a household: each update goes to the agent of the person who sent it."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from ...config.errors import StorageError
from ...config.members import OWNER_ID
from ...features.feature import Periodic
from ..agent import Agent
from ..periodic import run_periodically
from .cards import Cards
from .channel import Channel, ChannelSetup, InboundMessage, Json, UnreadableUpdate
from .delivery import Sender
from .dispatch import Dispatcher, pairing_code_in
from .routing import AgentRouter


class ServedPerson:
    """One person's side of a channel. Their updates, chats and outbox are in their own record."""

    def __init__(self, router: AgentRouter, setup: ChannelSetup, look_seconds: float) -> None:
        self.router, self._sender = router, Sender(router, verbose=setup.verbose)
        self._cards = Cards(self._sender)
        self.receive = Dispatcher(self._sender, self._cards, setup.burst_seconds).receive
        self._sender.tasks.repeat(self._keep_up)
        self._sender.tasks.start(run_periodically([Periodic(self._look, look_seconds)]))

    async def close(self) -> None:
        await self._sender.close()
        await asyncio.to_thread(self.router.close)

    async def _keep_up(self) -> None:
        await self._sender.changed.wait()
        self._sender.changed.clear()
        await self._sender.collect()
        await self._cards.reconcile()
        await self._sender.wake_waiting_chats()

    async def _look(self) -> None:
        self._sender.changed.set()


class ServedHousehold:
    """Everyone whom one channel serves. What is from nobody's account is the owner's to judge."""

    def __init__(
        self, owner: Agent, name: str, channel: Channel, setup: ChannelSetup, look_seconds: float
    ) -> None:
        self._owner, self._name, self._channel = owner, name, channel
        self._setup, self._look_seconds = setup, look_seconds
        self._people: dict[str, ServedPerson] = {}
        self._lock = asyncio.Lock()

    async def receive(self, updates: Mapping[str, Json]) -> None:
        """Store each update with its person, and start on all that are stored and not begun."""
        async with self._lock:
            await self._follow_roster()
            split = {OWNER_ID: updates}
            if len(self._people) > 1 and updates:
                split = await asyncio.to_thread(self._split, updates)
            for person_id, person in self._people.items():
                if person_id in split or not updates:
                    await person.receive(split.get(person_id, {}))

    async def follow_roster(self) -> None:
        """Serve the members who are new, and no longer those who have left."""
        async with self._lock:
            await self._follow_roster()

    async def close(self) -> None:
        await asyncio.gather(*(each.close() for each in self._people.values()))

    async def _follow_roster(self) -> None:
        agents = {OWNER_ID: self._owner}
        if self._owner.home.members.is_dir():
            agents |= await asyncio.to_thread(self._owner.members.agents)
        for person_id, person in list(self._people.items()):
            if agents.get(person_id) is not person.router.first:
                await self._people.pop(person_id).close()
        for person_id, agent in agents.items():
            if person_id not in self._people:
                router = await asyncio.to_thread(self._router_of, person_id, agent)
                person = ServedPerson(router, self._setup, self._look_seconds)
                self._people[person_id] = person
                if person_id != OWNER_ID:
                    await person.receive({})

    def _router_of(self, person_id: str, agent: Agent) -> AgentRouter:
        store = agent.channels.store(self._name)
        store.outbox.recover(may_repeat=self._channel.drops_repeats)
        router = AgentRouter(agent, self._channel, store)
        router.card_prefix = "" if person_id == OWNER_ID else f"{person_id}-"
        return router

    def _split(self, updates: Mapping[str, Json]) -> Mapping[str, Mapping[str, Json]]:
        person_of: dict[str, str] = {}
        for person_id, person in self._people.items():
            person_of = dict.fromkeys(person.router.read_owners(), person_id) | person_of
        split: dict[str, dict[str, Json]] = defaultdict(dict)
        for key, body in updates.items():
            sender, code = self._sender_of(body)
            if code and sender not in person_of and (inviter := self._inviter(sender, code)):
                person_of[sender] = inviter
            split[person_of.get(sender, OWNER_ID)][key] = body
        return split

    def _sender_of(self, body: Json) -> tuple[str, str]:
        """Who sent it, and what would be its pairing code."""
        try:
            update = self._channel.read(body)
        except UnreadableUpdate as error:
            return error.args[0] or "", ""
        except StorageError:
            raise
        except Exception:  # noqa: BLE001 - The owner's dispatcher logs it.
            return "", ""
        if isinstance(update, InboundMessage) and not update.address.is_group:
            return update.sender, pairing_code_in(update)
        return update.sender if update else "", ""

    def _inviter(self, sender: str, code: str) -> str | None:
        """The person whose code this is."""
        for person_id, person in self._people.items():
            with suppress(StorageError):
                if person.router.store.owners.has_code(code):
                    self._people[OWNER_ID].router.store.owners.drop_suspended(sender)
                    return person_id
        return None
