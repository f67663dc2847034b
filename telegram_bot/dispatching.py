"""Decides who is served, and hands each stored update to its place."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from aiogram import Bot
from aiogram.types import CallbackQuery, Message, Update, User

from ..agent.messaging.addresses import ChatAddress
from ..agent.messaging.outbox import OutboxEntry
from ..agent.messaging.updates import Received
from ..memory.erasure.plans import Preview
from . import commands
from .arrivals import Addressee, Arrival, Command, command_in, is_service, place_of, text_of
from .cards import Cards
from .conversation import Conversation
from .sending import Sender
from .tasks import Tasks, explained, log_fault
from .updates import flatten_rich_messages, parse_update, private_chat_of

log = logging.getLogger(__name__)

_PAIRED = "We are paired. Write to me as you would to a person; /help lists the commands."
_UNREADABLE = "Telegram gave me your message in a form that I cannot read. Please send it again."
_EDITED_COMMAND = "An edited command is not run. Send it as a new message."
_LONGEST_CODE = 40


class Dispatcher:
    def __init__(self, bot: Bot, me: User, sender: Sender, cards: Cards, tasks: Tasks) -> None:
        self._bot, self._sender, self._cards, self._tasks = bot, sender, cards, tasks
        first = sender.cast.first
        self._post, self._groups = first.channels, sender.groups
        first.schedules.post = first.channels  # Until /jobs asks the channels itself.
        self._addressee = Addressee(me)
        self._conversations: dict[ChatAddress, Conversation] = {}
        self._stored, self._commanding = asyncio.Event(), asyncio.Lock()
        self._last_id = 0

    async def store(self, updates: list[dict[str, Any]]) -> None:
        bodies = {f"{self._bot.id}:{each['update_id']}": each for each in updates}
        for each in updates:
            flatten_rich_messages(each)
            # A press comes with its card's text, which may be the very text that it is to erase.
            with suppress(KeyError, TypeError):
                del each["callback_query"]["message"]["text"]
        await asyncio.to_thread(self._post.inbox.add, bodies)
        self._stored.set()

    async def step(self) -> None:
        self._stored.clear()
        rows = await asyncio.to_thread(self._post.inbox.waiting, self._last_id)
        admitted = [await asyncio.to_thread(self._admit, row) for row in rows]
        if skipped := [row.id for row, work in zip(rows, admitted, strict=True) if not work]:
            await asyncio.to_thread(self._post.inbox.finish, skipped)
        # With no pause between them, so that a burst is found whole.
        for row, work in zip(rows, admitted, strict=True):
            self._last_id = row.id
            if work:
                work()
        await self._stored.wait()

    def _admit(self, row: Received) -> Callable[[], object] | None:
        """The work that the update calls for, if any."""
        try:
            return self._work_for(row, parse_update(row.body, self._bot))
        except (ValueError, TypeError, RecursionError):
            log.warning("Telegram's update %s cannot be read, so it is skipped.", row.key)
        chat_id = private_chat_of(row.body)
        if chat_id and chat_id in self._post.owners.all():
            return self._notice(row, ChatAddress(chat_id), _UNREADABLE)
        return None

    def _work_for(self, row: Received, update: Update) -> Callable[[], object] | None:
        owners = self._post.owners.all()
        if query := update.callback_query:
            return partial(self._handle, row, partial(self._press, query, owners))
        message = update.message or update.edited_message
        if not message:
            return None
        message = self._sender.groups.under_first_id(message)
        if not message.from_user or is_service(message):
            return None
        from_owner = message.from_user.id in owners and not message.sender_chat
        if message.chat.type == "private" and not from_owner:
            return self._pair(row, message)
        arrival = Arrival(row, message, from_owner, edited=not update.message)
        if message.chat.type != "private":
            if not self._addressee.is_meant_by(message):
                return None
            if message.chat.id not in self._groups:
                return self._unlisted_group(arrival) if from_owner else None
        if command := command_in(message):
            if not from_owner:
                return None
            if not arrival.edited:
                return partial(self._handle, row, partial(self._obey, arrival, command))
            if _is_anothers(command, arrival.place):
                return None
            return self._notice(row, ChatAddress(arrival.sender_id), _EDITED_COMMAND)
        # A live location moves by edits.
        return None if arrival.edited and not text_of(message) else partial(self._talk, arrival)

    def _unlisted_group(self, arrival: Arrival) -> Callable[[], object] | None:
        if (command := command_in(arrival.message)) and _is_anothers(command, arrival.place):
            return None
        advice = (
            f"I do not answer in that group. To let me, add {arrival.place.chat_id} to "
            "telegram.group_ids and restart."
        )
        log.info(advice)
        return self._notice(arrival.row, ChatAddress(arrival.sender_id), advice)

    def _notice(self, row: Received, place: ChatAddress, text: str) -> Callable[[], object]:
        return partial(self._handle, row, partial(self._sender.tell, row.key, place, text))

    def _pair(self, row: Received, message: Message) -> Callable[[], object] | None:
        words = text_of(message)[:_LONGEST_CODE].split()
        if not (words and self._post.owners.pair(message.chat.id, words[-1])):
            return None
        log.info("Paired with the Telegram user %d.", message.chat.id)
        return self._notice(row, place_of(message), _PAIRED)

    def _talk(self, arrival: Arrival) -> None:
        if not (conversation := self._conversations.get(arrival.place)):
            conversation = Conversation(self._bot, self._addressee, self._sender, self._tasks)
            self._conversations[arrival.place] = conversation
            self._tasks.repeat(conversation.step)
        conversation.add(arrival)

    def _handle(self, row: Received, work: Callable[[], Awaitable[None]]) -> None:
        async def once() -> None:
            try:
                await work()
            except Exception as error:  # noqa: BLE001
                log_fault(error)
            await asyncio.to_thread(self._post.inbox.finish, [row.id])

        self._tasks.start(once())

    async def _press(self, query: CallbackQuery, owners: list[int]) -> None:
        await self._cards.press(query, query.from_user.id in owners)

    async def _obey(self, arrival: Arrival, command: Command) -> None:
        place, key, cast = arrival.place, arrival.row.key, self._sender.cast
        if _is_anothers(command, place):
            return
        verb = commands.verb_for(command.name)
        in_private = ChatAddress(arrival.sender_id) if place.is_group else place
        to = place if verb and not verb.is_private else in_private
        async with self._commanding:
            try:
                seat = await asyncio.to_thread(cast.seat, place, arrival.title)
                said = await asyncio.to_thread(
                    commands.answer, cast, seat, command.name, command.argument
                )
            except Exception as error:  # noqa: BLE001
                await self._sender.tell(key, in_private, str(explained(error)))
                return
            if isinstance(said, Preview):
                await self._cards.ask_to_forget(key, to, seat.agent, said)
            elif isinstance(said, OutboxEntry):
                await self._sender.post(said)
            else:
                await self._sender.tell(key, to, said)


def _is_anothers(command: Command, place: ChatAddress) -> bool:
    """Whether the command may be meant for another bot in the group."""
    return place.is_group and not (commands.verb_for(command.name) or command.bot)
