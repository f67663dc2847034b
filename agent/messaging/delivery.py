"""Delivers one chat's outbox entries, once and in order, and keeps its drafts growing."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from ...config.errors import EverthreadError, InputError
from ...record.incoming import Attachment
from ...record.items import derived_from, load_items
from ...record.messages import Message
from ..agent import Agent
from .addresses import ChatAddress
from .channel import Channel, Outgoing, SendError, backoff
from .outbox import CLOSED, OutboxEntry, note
from .routing import AgentRouter
from .tasks import explained

log = logging.getLogger(__name__)

DRAFT_SECONDS = 1.0
"""A reply that is quicker than this arrives whole."""
_DRAFT_CHARS = 4_096
_CLOSING_SECONDS = 5

Content = Sequence[Outgoing] | Attachment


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

    def __init__(
        self, router: AgentRouter, chat: str, collect: Callable[[], Awaitable[None]]
    ) -> None:
        self._router, self._chat, self._collect = router, chat, collect
        self._channel, self._outbox = router.channel, router.store.outbox
        self.woken, self.has_reply = asyncio.Event(), False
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
        sending = asyncio.create_task(self._send(entry.id, content))
        try:
            await asyncio.shield(sending)
        finally:  # Cut off now, it would be in doubt.
            await asyncio.wait([sending], timeout=_CLOSING_SECONDS)
            sending.cancel()

    async def _send(self, entry_id: int, content: Content) -> None:
        if not (entry := await asyncio.to_thread(self._outbox.begin, entry_id)):
            return
        channel, address, message_id = self._channel, entry.address, entry.message_id
        try:
            if isinstance(content, Attachment):
                message_id = await channel.send_file(address, content)
            else:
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
        if fate == "not yet" or (fate == "unknown" and entry.message_id):
            self._outbox.put_off(entry, error.retry_after or backoff(entry.attempts), cause)
        elif entry.key.startswith(CLOSED):
            self._outbox.sent(entry, None)
        elif entry.message_id:  # The draft was deleted.
            self._outbox.put_off(replace(entry, message_id=None), 0, cause)
        else:
            log.warning("%s may not have got %s: %s.", entry.channel.title(), entry.title, cause)
            self._outbox.give_up(entry, "doubt" if fate == "unknown" else "failed", cause)

    def _content_of(self, entry: OutboxEntry) -> Content:
        """Read an agent's message only now, so that one erased meanwhile is not sent."""
        agent = self._router.agent(entry.agent)
        if entry.kind == "draft":
            return [self._as_draft(entry.body["text"])]
        if entry.item_id is None:
            return self._own_words(entry)
        message = agent.threads.message(entry.item_id)
        if entry.kind == "text":
            return [parts_of(message, agent, self._channel)[entry.part]]
        return _read_file(message.files[entry.part], self._channel.upload_bytes)

    def _own_words(self, entry: OutboxEntry) -> list[Outgoing]:
        """A note, or a card with its buttons or the commands that stand in for them."""
        text, choices = entry.body["text"], entry.body.get("buttons", [])
        buttons = {}
        if self._channel.has_buttons:
            buttons = {f"{entry.id}:{choice}": label for choice, label in choices}
        elif choices:
            lines = (f"{label}: /answer {entry.id} {choice}" for choice, label in choices)
            text = "\n".join([text, "", *lines])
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
            if await asyncio.to_thread(self._is_inner, name, run_id):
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

    def _is_inner(self, name: str, run_id: int) -> bool:
        """Whether it is a task or a subagent, whose draft no reply would replace."""
        return bool(self._router.agent(name).runs.get(run_id).parent_id)


def parts_of(message: Message, agent: Agent, channel: Channel) -> Sequence[Outgoing]:
    with agent.memory.record.read() as db:
        made_from = load_items(db, derived_from(db, [int(message.id)]).get(int(message.id), ()))
    # A reminder holds the owner's words, which are not Markdown.
    is_verbatim = any(each.kind == "schedule" for each in made_from.values())
    return channel.split(message.text, is_markdown=not is_verbatim)


def _read_file(path: Path, most_bytes: int) -> Attachment:
    if not most_bytes:
        raise EverthreadError("this channel cannot send files")
    try:
        if path.stat().st_size > most_bytes:
            raise EverthreadError(f"a bot may send files of at most {most_bytes / 10**6:g} MB")
        return Attachment(path.name, path.read_bytes())
    except OSError as error:
        raise EverthreadError(f"the file cannot be read: {error.strerror}") from None
