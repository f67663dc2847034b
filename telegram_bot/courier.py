"""Delivers one chat's letters, in order and at Telegram's pace, and keeps its drafts growing."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from aiogram import Bot
from aiogram.exceptions import TelegramBadRequest, TelegramRetryAfter
from aiogram.types import Message

from ..agent.messaging.addresses import ChatAddress
from ..agent.messaging.outbox import CLOSED, Outbox, OutboxEntry, note
from ..config.errors import InputError
from .api import FAILURES, cause_of, fate_of, wait_after
from .cast import AgentRouter
from .contents import Content, Request, content_of, draft_of, edit, requests_for
from .formatting import MESSAGE_UNITS
from .receiving import persist
from .tasks import explained

log = logging.getLogger(__name__)

PRIVATE_GAP_SECONDS = 1.0
GROUP_GAP_SECONDS = 3.0
DRAFT_SECONDS = 1.0
"""A reply that is quicker than this arrives whole."""
_CLOSING_SECONDS = 5
_UPLOAD_SECONDS = 300


@dataclass
class Draft:
    place: ChatAddress
    follows: str | None = None
    """The message that its run has just sent in mid-turn."""
    text: str = ""
    shown: str = ""
    touched: float = field(default_factory=time.monotonic)


class ChatDelivery:
    def __init__(self, bot: Bot, outbox: Outbox, cast: AgentRouter, chat_id: int) -> None:
        self._bot, self._outbox, self._cast, self._chat_id = bot, outbox, cast, chat_id
        self._gap = GROUP_GAP_SECONDS if chat_id < 0 else PRIVATE_GAP_SECONDS
        self._free_at = self._barred_until = 0.0
        self.woken = asyncio.Event()
        self.drafts: dict[tuple[str, int], Draft] = {}
        """By the agent's name and the run."""

    async def step(self) -> None:
        await self._wait_for_our_turn()
        self.woken.clear()
        if letter := await asyncio.to_thread(self._outbox.next_for, self._chat_id):
            await asyncio.sleep((letter.due - datetime.now(UTC)).total_seconds())
            await self._deliver(letter)
        elif not await self._grow_a_draft():
            with suppress(TimeoutError):
                async with asyncio.timeout(DRAFT_SECONDS / 4 if self.drafts else None):
                    await self.woken.wait()

    async def show_typing(self, place: ChatAddress) -> None:
        if time.monotonic() >= self._barred_until:
            topic_id = place.topic_id or None
            try:
                await self._bot.send_chat_action(
                    place.chat_id, "typing", message_thread_id=topic_id
                )
            except FAILURES as error:
                self._heed(error)

    async def _deliver(self, letter: OutboxEntry) -> None:
        try:
            if letter.kind == "draft" and (letter.agent, letter.run_id) not in self.drafts:
                raise InputError("The turn is over.")
            content = await asyncio.to_thread(self._content_of, letter)
        except InputError:  # What it was to carry is gone.
            return await asyncio.to_thread(self._outbox.sent, letter, None)
        except Exception as error:  # noqa: BLE001
            cause = str(explained(error))
            return await asyncio.to_thread(self._outbox.give_up, letter, "failed", cause)
        sending = asyncio.create_task(self._send(letter.id, content))
        try:
            was_answered = await asyncio.shield(sending)
        finally:  # Cut off now, it would be in doubt.
            await asyncio.wait([sending], timeout=_CLOSING_SECONDS)
            sending.cancel()
        if not was_answered:  # Or an outage would put every waiting letter in doubt.
            await persist(self._bot, self._bot.get_me)
        return None

    def _content_of(self, letter: OutboxEntry) -> Content:
        return content_of(letter, self._cast.named(letter.agent))

    async def _send(self, letter_id: int, content: Content) -> bool:
        if not (letter := await asyncio.to_thread(self._outbox.begin, letter_id)):
            return True
        try:
            message_id = await self._first_accepted(requests_for(letter, content))
        except FAILURES as error:
            await asyncio.to_thread(self._settle_failure, letter, error)
            return fate_of(error) != "unknown"
        await asyncio.to_thread(self._outbox.sent, letter, message_id or letter.message_id)
        return True

    async def _first_accepted(self, requests: list[Request]) -> int | None:
        for request in requests[:-1]:
            with suppress(TelegramBadRequest):
                return await self._call(request)
        return await self._call(requests[-1])

    def _settle_failure(self, letter: OutboxEntry, error: Exception) -> None:
        fate, cause = fate_of(error), cause_of(error, self._bot)
        if fate == "not yet" or (fate == "unknown" and letter.message_id):
            self._outbox.put_off(letter, wait_after(error, letter.attempts), cause)
        elif letter.key.startswith(CLOSED):
            self._outbox.sent(letter, None)
        elif letter.message_id:  # The draft was deleted.
            self._outbox.put_off(replace(letter, message_id=None), 0, cause)
        else:
            log.warning("Telegram may not have got %s: %s.", letter.title, cause)
            self._outbox.give_up(letter, "doubt" if fate == "unknown" else "failed", cause)

    async def _grow_a_draft(self) -> bool:
        """Nothing depends on these edits, so one that fails is not repeated."""
        for (name, run_id), draft in sorted(self.drafts.items(), key=lambda each: each[1].touched):
            text = draft.text[:MESSAGE_UNITS].strip()
            if text == draft.shown or time.monotonic() < draft.touched + DRAFT_SECONDS:
                continue
            draft.shown, draft.touched = text, time.monotonic()
            if await asyncio.to_thread(self._is_inner, name, run_id):
                self.drafts.pop((name, run_id), None)
            elif not (sent := await asyncio.to_thread(self._outbox.draft_of, name, run_id)):
                key = f"draft:{name}:{run_id}"
                letter = note(key, draft.place, text, "draft", agent=name, run_id=run_id)
                await asyncio.to_thread(self._outbox.add, [letter])
            elif sent.message_id:
                with suppress(*FAILURES):
                    await self._call(edit(self._chat_id, sent.message_id, draft_of(text)))
            return True
        return False

    def _is_inner(self, name: str, run_id: int) -> bool:
        """A task's or a subagent's words are not sent, so nothing would replace its draft."""
        return bool(self._cast.named(name).runs.get(run_id).parent_id)

    async def _call(self, request: Request) -> int | None:
        await self._wait_for_our_turn()
        is_upload = not hasattr(request, "text")
        try:
            result = await self._bot(request, _UPLOAD_SECONDS if is_upload else None)
        except FAILURES as error:
            if isinstance(error, TelegramBadRequest) and "not modified" in error.message:
                return None
            self._heed(error)
            raise
        finally:
            self._free_at = time.monotonic() + self._gap
        return result.message_id if isinstance(result, Message) else None

    def _heed(self, error: Exception) -> None:
        if isinstance(error, TelegramRetryAfter):
            self._barred_until = time.monotonic() + error.retry_after

    async def _wait_for_our_turn(self) -> None:
        while (seconds := max(self._free_at, self._barred_until) - time.monotonic()) > 0:
            await asyncio.sleep(seconds)
