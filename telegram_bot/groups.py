"""The groups that the bot answers in, followed through their upgrade to supergroups.

An upgrade gives a group a new id. Its thread, memories and settings keep the first one, and the
two are swapped here, as updates come in and requests go out.
"""

import asyncio
from collections.abc import Collection
from typing import Any

from aiogram import Bot
from aiogram.client.session.middlewares.base import NextRequestMiddlewareType
from aiogram.exceptions import TelegramMigrateToChat
from aiogram.methods import Response, TelegramMethod
from aiogram.types import Message

from ..agent.messaging.addresses import ChatBindings


class Groups:
    """The groups of telegram.group_ids, each by both of its ids."""

    def __init__(self, chats: ChatBindings, listed: Collection[int]) -> None:
        self._chats, self._listed = chats, {str(each) for each in listed}
        self._new_ids = chats.upgrades()

    def __contains__(self, chat: str) -> bool:
        return chat in self._listed or self._new_ids.get(chat) in self._listed

    def first_id(self, message: Message) -> str:
        """The first id of the message's chat. A message that announces an upgrade is noted."""
        chat = str(message.chat.id)
        if message.migrate_to_chat_id:
            self._note_upgrade(chat, str(message.migrate_to_chat_id))
        if message.migrate_from_chat_id:
            self._note_upgrade(str(message.migrate_from_chat_id), chat)
        return next((first for first, new in list(self._new_ids.items()) if new == chat), chat)

    async def redirect(
        self, make_request: NextRequestMiddlewareType[Any], bot: Bot, method: TelegramMethod[Any]
    ) -> Response[Any]:
        """An aiogram middleware that sends a request to its group's present id."""
        chat = str(getattr(method, "chat_id", ""))
        if not (new_id := self._new_ids.get(chat)):
            try:
                return await make_request(bot, method)
            except TelegramMigrateToChat as moved:
                new_id = str(moved.migrate_to_chat_id)
                await asyncio.to_thread(self._note_upgrade, chat, new_id)
                if hasattr(method, "message_id"):  # That number is another message's there.
                    raise
        return await make_request(bot, method.model_copy(update={"chat_id": int(new_id)}))

    def _note_upgrade(self, first_id: str, new_id: str) -> None:
        if first_id in self._listed and first_id not in self._new_ids:
            self._chats.note_upgrade(first_id, new_id)
            self._new_ids[first_id] = new_id
