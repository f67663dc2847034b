"""Decides what leaves through a channel: the agents' messages, notes, drafts and typing."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import func, select

from ...config.errors import EverthreadError, Stopped
from ...nodes import events
from ...record.database import get_property, set_property
from ...record.messages import Message
from ...record.schema import CURSOR_SUFFIX, items
from ...record.storing import LAST_ID
from ..agent import Agent
from ..feed import Update
from .addresses import ChatAddress
from .channels import CLONED_AT
from .delivery import ChatDelivery, ReplyDraft, parts_of
from .outbox import OutboxEntry, note
from .presenters import shortened
from .routing import AgentRouter
from .tasks import Tasks

_TYPING_SECONDS = 4
_ARGUMENT_CHARS = 200
_FIRST_LOOK_BACK = timedelta(days=1)
_NO_ANSWER = "I could not answer that."


class Sender:
    """Fills one channel's outbox, and runs a `ChatDelivery` for each chat in it."""

    def __init__(self, router: AgentRouter, tasks: Tasks, *, verbose: bool) -> None:
        self.router, self._tasks, self._verbose = router, tasks, verbose
        self._channel, self._outbox = router.channel, router.store.outbox
        self._cursor = router.store.name + CURSOR_SUFFIX
        self._deliveries: dict[str, ChatDelivery] = {}
        self._typing: dict[tuple[str, int], asyncio.Task[None]] = {}
        self._collecting = asyncio.Lock()
        self.changed = asyncio.Event()
        """Set when there may be something new to send or to ask."""
        loop = asyncio.get_running_loop()
        router.watch(lambda name, update: loop.call_soon_threadsafe(self._observe, name, update))

    async def post(self, *entries: OutboxEntry) -> None:
        if entries:
            await asyncio.to_thread(self._outbox.add, entries)
        for entry in entries:
            self._delivery(entry.chat_id).woken.set()

    async def tell(self, key: str, to: ChatAddress, text: str, **more: Any) -> None:
        """Queue the bot's own words, as plain text."""
        if text.strip():
            parts = enumerate(self._channel.split(text, is_markdown=False))
            await self.post(*(note(f"{key}:{n}", to, part.text, **more) for n, part in parts))

    async def collect(self) -> None:
        """Queue what the agents have said since the last look, in any process."""
        async with self._collecting:
            if not await asyncio.to_thread(self.router.read_owners):
                return
            for name, agent in (await asyncio.to_thread(self.router.agents)).items():
                while messages := await asyncio.to_thread(self._unseen, agent):
                    for message in messages:
                        await self._queue(name, agent, message)
                    await asyncio.to_thread(self._move_cursor, agent, int(messages[-1].id))

    async def wake_waiting_chats(self) -> None:
        """Have all that is in the outbox delivered, whoever put it there."""
        for chat in await asyncio.to_thread(self._outbox.chats_waiting):
            self._delivery(chat).woken.set()

    @contextmanager
    def typing(self, address: ChatAddress) -> Iterator[None]:
        showing = self._tasks.start(self._keep_typing(address))
        try:
            yield
        finally:
            showing.cancel()

    async def _queue(self, name: str, agent: Agent, message: Message) -> None:
        if not (address := self.router.address_for(message.channel)):
            return
        drafts, run = self._delivery(address.chat).drafts, (name, message.run_id or 0)
        if run in drafts and drafts[run].follows != message.id:
            del drafts[run]
        parts = await asyncio.to_thread(parts_of, message, agent, self._channel)
        # With the time, since an agent made anew under an old name uses the same ids.
        key = f"{name}:{message.id}:{message.time.timestamp()}"
        counts = {"text": len(parts), "file": len(message.files)}
        entries = [
            OutboxEntry.to(
                address,
                f"{kind}:{key}:{part}",
                kind,
                agent=name,
                item_id=int(message.id),
                part=part,
                run_id=message.run_id if (kind, part) == ("text", 0) else None,
            )
            for kind in ("text", "file")
            for part in range(counts[kind])
        ]
        await self.post(*entries)

    def _observe(self, name: str, update: Update) -> None:
        event, run = update.event, (name, update.run_id or 0)
        if not isinstance(event, events.Text | events.Reasoning):
            self.changed.set()
        # What is for the owner wherever they are has no draft, and comes with the next look.
        address = ChatAddress.parse(update.channel) and self.router.address_for(update.channel)
        if not address:
            return
        if not update.is_task:  # A task reports in messages of its own.
            self._follow(name, update, address)
        delivery = self._delivery(address.chat)
        if isinstance(event, events.Said | events.Finished):
            delivery.has_reply = True
            delivery.woken.set()
        match event:
            case events.Started() | events.Said() if update.run_id and self._channel.can_edit:
                follows = event.message.id if isinstance(event, events.Said) else None
                delivery.drafts[run] = ReplyDraft(address, follows)
                delivery.woken.set()
            case events.Finished() | events.Failed():
                delivery.drafts.pop(run, None)
            case events.Text() if run in delivery.drafts:
                delivery.drafts[run].text += event.text
            case events.Restarted() if run in delivery.drafts:
                delivery.drafts[run].text = event.text
            case events.ToolCalled() if self._verbose:
                shown = "" if address.is_group else shortened(event.arguments, _ARGUMENT_CHARS)
                said = self.tell(f"tool:{run}:{event.id}", address, f"⚙ {event.name} {shown}")
                self._tasks.start(said)

    def _follow(self, name: str, update: Update, address: ChatAddress) -> None:
        """Show that a turn is under way, and tell its troubles as they come."""
        event, run = update.event, (name, update.run_id or 0)
        turning_points = events.Started | events.Listening | events.Finished | events.Failed
        if isinstance(event, turning_points) and run in self._typing:
            self._typing.pop(run).cancel()
        if isinstance(event, events.Started):
            self._typing[run] = self._tasks.start(self._keep_typing(address))
        elif isinstance(event, events.Notice) and not address.is_group:
            self._tasks.start(self.tell(f"notice:{secrets.token_hex(8)}", address, event.text))
        elif isinstance(event, events.Failed) and not isinstance(event.error, Stopped):
            key, text = f"failed:{secrets.token_hex(8)}", failure_text(event.error, address)
            self._tasks.start(self.tell(key, address, text, agent=name, run_id=update.run_id))

    async def _keep_typing(self, address: ChatAddress) -> None:
        while True:
            await self._channel.show_typing(address)
            await asyncio.sleep(_TYPING_SECONDS)

    def _delivery(self, chat: str) -> ChatDelivery:
        if chat not in self._deliveries:
            self._deliveries[chat] = ChatDelivery(self.router, chat, self.collect)
            self._tasks.repeat(self._deliveries[chat].step)
        return self._deliveries[chat]

    def _unseen(self, agent: Agent) -> list[Message]:
        with agent.memory.record.read() as db:
            cursor = get_property(db, self._cursor)
        return agent.threads.replies_after(cursor or self._first_cursor(agent))

    def _first_cursor(self, agent: Agent) -> int:
        """A new channel brings a reminder that has just fired, but not all that were ever sent."""
        recent = items.c.time > datetime.now(UTC) - _FIRST_LOOK_BACK
        with agent.memory.record.read() as db:
            first = db.scalar(select(func.min(items.c.id)).where(recent))
            start = first - 1 if first else db.execute(LAST_ID).scalar_one()
            start = max(start, int(get_property(db, CLONED_AT) or 0))
        self._move_cursor(agent, start)
        return start

    def _move_cursor(self, agent: Agent, message_id: int) -> None:
        with agent.memory.record.write(durable=False) as db:
            set_property(db, self._cursor, str(message_id))


def failure_text(error: EverthreadError, address: ChatAddress) -> str:
    """What a chat is told of an error, which may name the owner's servers and files."""
    return _NO_ANSWER if address.is_group else str(error)
