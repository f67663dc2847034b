"""The way out: fills a channel's outbox, and delivers each chat's entries once and in order."""

import asyncio
import logging
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import func, select

from ...config.errors import EverthreadError, InputError, Stopped
from ...nodes import events
from ...record.database import get_property, set_property
from ...record.incoming import Attachment
from ...record.items import derived_from, load_items
from ...record.messages import Message
from ...record.runs import ledger
from ...record.schema import CURSOR_SUFFIX, items
from ...record.storing import LAST_ID
from ..agent import Agent
from ..feed import Update
from .addresses import ChatAddress
from .channel import Channel, Outgoing, OutgoingFile, SendError, backoff
from .channels import CLONED_AT
from .outbox import CLOSED, Kind, OutboxEntry, note
from .presenters import answer_commands, shortened
from .reminders import destination_of
from .routing import AgentRouter
from .tasks import Tasks, explained

log = logging.getLogger(__name__)

_TYPING_SECONDS = 4
_CLOSING_SECONDS = 5
_ARGUMENT_CHARS = 200
_FIRST_LOOK_BACK = timedelta(days=1)
_NO_ANSWER = "I could not answer that."

DRAFT_SECONDS = 1.0
"""A reply that is quicker than this arrives whole."""
_DRAFT_CHARS = 4_096


class Sender:
    """Fills one channel's outbox, and runs a `ChatDelivery` for each chat in it."""

    def __init__(self, router: AgentRouter, *, verbose: bool) -> None:
        self.router, self.tasks, self._verbose = router, Tasks(), verbose
        self._channel, self._outbox = router.channel, router.store.outbox
        self._cursor = router.store.name + CURSOR_SUFFIX
        self._deliveries: dict[str, ChatDelivery] = {}
        self._typing: dict[tuple[str, int], asyncio.Task[None]] = {}
        self._collecting, self._is_closing = asyncio.Lock(), False
        self.changed = asyncio.Event()
        """Set when there may be something new to send or to ask."""
        router.watch(partial(asyncio.get_running_loop().call_soon_threadsafe, self._observe))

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

    async def close(self) -> None:
        """Stop all tasks, after the sends that are on their way and would be left in doubt."""
        self._is_closing = True
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await asyncio.gather(
                    *(each.sending.acquire() for each in self._deliveries.values())
                )
        await self.tasks.stop()

    async def _queue(self, name: str, agent: Agent, message: Message) -> None:
        destination = message.channel
        if not name:
            channel = self.router.store.name
            destination = await asyncio.to_thread(destination_of, message, agent, channel)
        if not (address := self.router.address_for(destination)):
            return
        drafts, run = self._delivery(address.chat).drafts, (name, message.run_id or 0)
        if run in drafts and drafts[run].follows != message.id:
            del drafts[run]
        parts = await asyncio.to_thread(_parts_of, message, agent, self._channel)
        # With the time, since an agent made anew under an old name uses the same ids.
        key = f"{name}:{message.id}:{message.time.timestamp()}"
        counts: dict[Kind, int] = {"text": len(parts), "file": len(message.files)}
        if await asyncio.to_thread(_is_spoken, message, agent):
            counts["voice"] = 1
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
            for kind, count in counts.items()
            for part in range(count)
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
                self.tasks.start(said)

    def _follow(self, name: str, update: Update, address: ChatAddress) -> None:
        """Show that a turn is under way, and tell its troubles as they come."""
        event, run = update.event, (name, update.run_id or 0)
        turning_points = events.Started | events.Listening | events.Finished | events.Failed
        if isinstance(event, turning_points) and run in self._typing:
            self._typing.pop(run).cancel()
        if isinstance(event, events.Started):
            self._typing[run] = self.tasks.start(self.keep_typing(address))
        elif isinstance(event, events.Notice) and not address.is_group:
            self.tasks.start(self.tell(f"notice:{secrets.token_hex(8)}", address, event.text))
        elif isinstance(event, events.Failed) and not isinstance(event.error, Stopped):
            key, text = f"failed:{secrets.token_hex(8)}", failure_text(event.error, address)
            self.tasks.start(self.tell(key, address, text, agent=name, run_id=update.run_id))

    async def keep_typing(self, address: ChatAddress) -> None:
        while True:
            await self._channel.show_typing(address)
            await asyncio.sleep(_TYPING_SECONDS)

    def _delivery(self, chat: str) -> "ChatDelivery":
        if chat not in self._deliveries:
            self._deliveries[chat] = ChatDelivery(self, chat)
            if not self._is_closing:
                self.tasks.repeat(self._deliveries[chat].step)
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


@dataclass
class ReplyDraft:
    """The words that a run has written so far."""

    address: ChatAddress
    follows: str | None = None
    """The message that its run has just sent in mid-turn."""
    text: str = ""
    shown: str = ""
    touched: float = field(default_factory=time.monotonic)


class ChatDelivery:
    """The only caller of a channel's `send`, `send_file` and `edit` for one chat."""

    def __init__(self, sender: Sender, chat: str) -> None:
        self._router, self._chat, self._collect = sender.router, chat, sender.collect
        self._channel, self._outbox = sender.router.channel, sender.router.store.outbox
        self.woken, self.has_reply = asyncio.Event(), False
        self.sending = asyncio.Lock()
        self.drafts: dict[tuple[str, int], ReplyDraft] = {}
        """By the agent's name and the run."""

    async def step(self) -> None:
        await self._channel.wait_until_ready(self._chat)
        self.woken.clear()
        if self.has_reply:
            self.has_reply = False
            await self._collect()
        if entry := await asyncio.to_thread(self._outbox.next_for, self._chat):
            await asyncio.sleep((entry.due - datetime.now(UTC)).total_seconds())
            await self._deliver(entry)
        elif not await self._grow_a_draft():
            with suppress(TimeoutError):
                async with asyncio.timeout(DRAFT_SECONDS / 4 if self.drafts else None):
                    await self.woken.wait()

    async def _deliver(self, entry: OutboxEntry) -> None:
        try:
            if entry.kind == "draft" and (entry.agent, entry.run_id) not in self.drafts:
                raise InputError("The turn is over.")
            content = await asyncio.to_thread(self._content_of, entry)
        except InputError:  # What it was to carry is gone.
            await asyncio.to_thread(self._outbox.sent, entry, None)
            return
        except Exception as error:  # noqa: BLE001
            await asyncio.to_thread(self._outbox.give_up, entry, "failed", str(explained(error)))
            return
        async with self.sending:
            await self._send(entry.id, content)

    async def _send(self, entry_id: int, content: Sequence[Outgoing] | Attachment) -> None:
        if not (entry := await asyncio.to_thread(self._outbox.begin, entry_id)):
            return
        channel, address, message_id = self._channel, entry.address, entry.message_id
        key = f"{self._router.card_prefix}{entry.id}:{entry.key}"
        try:
            if isinstance(content, Attachment):
                send = channel.send_voice if entry.kind == "voice" else channel.send_file
                message_id = await send(address, OutgoingFile(content.name, content.data, key=key))
            else:
                content = [replace(part, key=f"{key}:{n}") for n, part in enumerate(content)]
                for part in content[:-1]:
                    await channel.send(address, part)
                if message_id:
                    await channel.edit(address, message_id, content[-1])
                else:
                    message_id = await channel.send(address, content[-1])
        except Exception as error:  # noqa: BLE001
            await asyncio.to_thread(self._note_failure, entry, error)
        else:
            await asyncio.to_thread(
                self._outbox.sent, entry, message_id if channel.can_edit else ""
            )

    def _note_failure(self, entry: OutboxEntry, error: Exception) -> None:
        if not isinstance(error, SendError):
            error = SendError(str(explained(error)), "unknown")
        fate, cause = error.fate, str(error)
        may_repeat = entry.message_id or self._channel.drops_repeats
        if fate == "not yet" or (fate == "unknown" and may_repeat):
            self._outbox.put_off(entry, error.retry_after or backoff(entry.attempts), cause)
        elif entry.key.startswith(CLOSED):
            self._outbox.sent(entry, None)
        elif entry.message_id:  # The draft was deleted.
            self._outbox.put_off(replace(entry, message_id=None), 0, cause)
        else:
            log.warning("%s may not have got %s: %s.", entry.channel.title(), entry.title, cause)
            self._outbox.give_up(entry, "doubt" if fate == "unknown" else "failed", cause)

    def _content_of(self, entry: OutboxEntry) -> Sequence[Outgoing] | Attachment:
        """Read an agent's message only now, so that one erased meanwhile is not sent."""
        agent = self._router.agent(entry.agent)
        if entry.kind == "draft":
            return [self._as_draft(entry.body["text"])]
        if entry.item_id is None:
            return self._own_words(entry)
        message = agent.threads.message(entry.item_id)
        if entry.kind == "text":
            part = _parts_of(message, agent, self._channel)[entry.part]
            return [replace(part, is_quiet=message.quiet)]
        if entry.kind == "voice":
            return agent.voice.note(message.text)
        return _read_file(message.files[entry.part], self._channel.upload_bytes)

    def _own_words(self, entry: OutboxEntry) -> list[Outgoing]:
        """A note, or a card with its buttons or the commands that stand in for them."""
        text, choices = entry.body["text"], entry.body.get("buttons", [])
        buttons, number = {}, f"{self._router.card_prefix}{entry.id}"
        if self._channel.has_buttons:
            buttons = {f"{number}:{choice}": label for choice, label in choices}
        elif choices:
            text = f"{text}\n\n{answer_commands(number, dict(choices))}"
        *first, last = self._channel.split(text, is_markdown=False)
        # Proposals are made at night.
        return [*first, replace(last, buttons=buttons, is_quiet=entry.key.startswith("confirm:"))]

    def _as_draft(self, text: str) -> Outgoing:
        return self._channel.split(f"{text.rstrip()} …", is_markdown=True)[0]

    async def _grow_a_draft(self) -> bool:
        """Show more of one draft. Nothing depends on that, so a failure is not repeated."""
        for (name, run_id), draft in sorted(self.drafts.items(), key=lambda each: each[1].touched):
            text = draft.text[:_DRAFT_CHARS].strip()
            if text == draft.shown or time.monotonic() < draft.touched + DRAFT_SECONDS:
                continue
            draft.shown, draft.touched = text, time.monotonic()
            agent = await asyncio.to_thread(self._router.agent, name)
            # A task's or a subagent's words are not sent, so nothing would replace its draft.
            if (await asyncio.to_thread(agent.runs.get, run_id)).parent_id:
                self.drafts.pop((name, run_id), None)
            elif not (sent := await asyncio.to_thread(self._outbox.draft_of, name, run_id)):
                key = f"draft:{name}:{run_id}"
                entry = note(key, draft.address, text, "draft", agent=name, run_id=run_id)
                await asyncio.to_thread(self._outbox.add, [entry])
            elif sent.message_id:
                with suppress(SendError):
                    await self._channel.edit(draft.address, sent.message_id, self._as_draft(text))
            return True
        return False


def _parts_of(message: Message, agent: Agent, channel: Channel) -> Sequence[Outgoing]:
    with agent.memory.record.read() as db:
        made_from = load_items(db, derived_from(db, [int(message.id)]).get(int(message.id), ()))
    # A reminder holds the owner's words, which are not Markdown.
    is_verbatim = any(each.kind == "schedule" for each in made_from.values())
    return channel.split(message.text, is_markdown=not is_verbatim)


def _is_spoken(message: Message, agent: Agent) -> bool:
    with agent.memory.record.read() as db:
        run = ledger.find(db, message.run_id) if message.run_id else None
    return bool(run and run.terms.spoken)


def _read_file(path: Path, most_bytes: int) -> Attachment:
    if not most_bytes:
        raise EverthreadError("this channel cannot send files")
    try:
        if path.stat().st_size > most_bytes:
            raise EverthreadError(f"a bot may send files of at most {most_bytes / 10**6:g} MB")
        return Attachment(path.name, path.read_bytes())
    except OSError as error:
        raise EverthreadError(f"the file cannot be read: {error.strerror}") from None
