"""Everything that leaves: the agents' messages, the bot's own notes, drafts and typing."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from aiogram import Bot
from sqlalchemy import func, select

from ..agent import (
    Agent,
    EverthreadError,
    Failed,
    Finished,
    Listening,
    Notice,
    Reasoning,
    Restarted,
    Said,
    Started,
    Stopped,
    Text,
    ToolCalled,
    Update,
)
from ..agent.messaging.addresses import ChatAddress
from ..agent.messaging.outbox import CURSOR, OutboxEntry, note
from ..record.database import get_property, set_property
from ..record.runs.run import TO_OWNER
from ..record.schema import items
from ..record.storing import LAST_ID
from .cast import AgentRouter
from .contents import letters_for
from .courier import ChatDelivery, Draft
from .formatting import plain, shortened
from .groups import Groups
from .tasks import Tasks

_TYPING_SECONDS = 4
_ARGUMENT_CHARS = 200
_FIRST_LOOK_BACK = timedelta(days=1)
_NO_ANSWER = "I could not answer that."


class Sender:
    def __init__(self, bot: Bot, first: Agent, tasks: Tasks) -> None:
        self._bot, self._tasks, self._settings = bot, tasks, first.settings.telegram
        self._outbox, loop = first.channels.outbox, asyncio.get_running_loop()
        self.groups = Groups(first.channels.places, self._settings.group_ids)
        bot.session.middleware(self.groups.redirect)
        self._couriers: dict[int, ChatDelivery] = {}
        self._typing: dict[tuple[str, int], asyncio.Task[None]] = {}
        self._collecting = asyncio.Lock()
        self.stirred = asyncio.Event()
        """Set when there may be something new to send or to ask."""
        self.cast = AgentRouter(
            first, lambda *told: loop.call_soon_threadsafe(self._observe, *told)
        )

    async def post(self, *letters: OutboxEntry) -> None:
        await asyncio.to_thread(self._outbox.add, letters)
        for letter in letters:
            self._courier(letter.chat_id).woken.set()

    async def tell(self, key: str, place: ChatAddress, text: str, **more: Any) -> None:
        pieces = enumerate(plain(text))
        await self.post(*(note(f"{key}:{n}", place, piece.text, **more) for n, piece in pieces))

    async def collect(self, agents: dict[str, Agent], owners: list[int]) -> None:
        """Queue what the agents have said since the last look, in any process."""
        async with self._collecting:
            for name, agent in agents.items():
                while await self._collect_from(name, agent, owners):
                    pass
        for chat_id in await asyncio.to_thread(self._outbox.chats_waiting):
            self._courier(chat_id).woken.set()

    def place_for(self, channel: str, owners: list[int]) -> ChatAddress | None:
        if channel == TO_OWNER:
            return ChatAddress(owners[0])
        place = ChatAddress.of_channel(channel)
        is_served = place and (place.chat_id in owners or place.chat_id in self.groups)
        return place if is_served else None

    @contextmanager
    def typing(self, place: ChatAddress) -> Iterator[None]:
        showing = self._tasks.start(self._keep_typing(place))
        try:
            yield
        finally:
            showing.cancel()

    async def _collect_from(self, name: str, agent: Agent, owners: list[int]) -> bool:
        messages = await asyncio.to_thread(lambda: agent.threads.replies_after(_cursor(agent)))
        for message in messages:
            if place := self.place_for(message.channel, owners):
                drafts, key = self._courier(place.chat_id).drafts, (name, message.run_id or 0)
                if key in drafts and drafts[key].follows != message.id:
                    del drafts[key]
                await self.post(*await asyncio.to_thread(letters_for, name, agent, message, place))
        if messages:
            await asyncio.to_thread(_move_cursor, agent, int(messages[-1].id))
        return bool(messages)

    def _observe(self, name: str, update: Update) -> None:
        event, key = update.event, (name, update.run_id or 0)
        if not isinstance(event, Text | Reasoning):
            self.stirred.set()
        if not (place := ChatAddress.of_channel(update.channel)):
            return
        if not update.is_task:  # A task reports in messages of its own.
            self._follow(name, update, place)
        courier = self._courier(place.chat_id)
        draft = courier.drafts.get(key)
        if isinstance(event, Started | Said) and update.run_id:
            courier.drafts[key] = Draft(
                place, event.message.id if isinstance(event, Said) else None
            )
            courier.woken.set()
        elif isinstance(event, Finished | Failed):
            courier.drafts.pop(key, None)
        elif isinstance(event, Text | Restarted) and draft:
            draft.text = draft.text * isinstance(event, Text) + event.text
        elif isinstance(event, ToolCalled) and self._settings.verbose:
            shown = "" if place.is_group else shortened(event.arguments, _ARGUMENT_CHARS)
            said = self.tell(f"tool:{key}:{event.id}", place, f"⚙ {event.name} {shown}")
            self._tasks.start(said)

    def _follow(self, name: str, update: Update, place: ChatAddress) -> None:
        """Show that a turn is under way, and tell its troubles as they come."""
        event, key = update.event, (name, update.run_id or 0)
        if isinstance(event, Started | Listening | Finished | Failed) and key in self._typing:
            self._typing.pop(key).cancel()
        if isinstance(event, Started):
            self._typing[key] = self._tasks.start(self._keep_typing(place))
        elif isinstance(event, Notice) and not place.is_group:
            self._tasks.start(self.tell(f"notice:{secrets.token_hex(8)}", place, event.text))
        elif isinstance(event, Failed) and not isinstance(event.error, Stopped):
            text, about = told(event.error, place), {"agent": name, "run_id": update.run_id}
            self._tasks.start(self.tell(f"failed:{secrets.token_hex(8)}", place, text, **about))

    async def _keep_typing(self, place: ChatAddress) -> None:
        while True:
            await self._courier(place.chat_id).show_typing(place)
            await asyncio.sleep(_TYPING_SECONDS)

    def _courier(self, chat_id: int) -> ChatDelivery:
        if chat_id not in self._couriers:
            self._couriers[chat_id] = ChatDelivery(self._bot, self._outbox, self.cast, chat_id)
            self._tasks.repeat(self._couriers[chat_id].step)
        return self._couriers[chat_id]


def told(error: EverthreadError, place: ChatAddress) -> str:
    """An error may name the owner's servers and files."""
    return _NO_ANSWER if place.is_group else str(error)


def _cursor(agent: Agent) -> int:
    with agent.memory.record.read() as db:
        if kept := get_property(db, CURSOR):
            return int(kept)
        # A new bot brings a reminder that has just fired, but not all that were ever sent.
        recent = items.c.time > datetime.now(UTC) - _FIRST_LOOK_BACK
        first = db.scalar(select(func.min(items.c.id)).where(recent))
        start = first - 1 if first else db.execute(LAST_ID).scalar_one()
    _move_cursor(agent, start)
    return start


def _move_cursor(agent: Agent, message_id: int) -> None:
    with agent.memory.record.write(durable=False) as db:
        set_property(db, CURSOR, str(message_id))
