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

from ..agent.messaging.addresses import Places


class Groups:
    def __init__(self, places: Places, listed: Collection[int]) -> None:
        self._places, self._listed = places, listed
        self._new_ids = places.upgrades()

    def __contains__(self, chat_id: int) -> bool:
        """Whether telegram.group_ids lists the group, by either of its ids."""
        return chat_id in self._listed or self._new_ids.get(chat_id) in self._listed

    def under_first_id(self, message: Message) -> Message:
        """The message with its group's first id. One that announces an upgrade is noted."""
        chat = message.chat
        if message.migrate_to_chat_id:
            self._note_upgrade(chat.id, message.migrate_to_chat_id)
        if message.migrate_from_chat_id:
            self._note_upgrade(message.migrate_from_chat_id, chat.id)
        for first_id, new_id in list(self._new_ids.items()):
            if chat.id == new_id:
                return message.model_copy(update={"chat": chat.model_copy(update={"id": first_id})})
        return message

    async def redirect(
        self, make_request: NextRequestMiddlewareType[Any], bot: Bot, method: TelegramMethod[Any]
    ) -> Response[Any]:
        """An aiogram middleware that sends a request to its group's present id."""
        chat_id = getattr(method, "chat_id", 0)
        if not (new_id := self._new_ids.get(chat_id)):
            try:
                return await make_request(bot, method)
            except TelegramMigrateToChat as moved:
                new_id = moved.migrate_to_chat_id
                await asyncio.to_thread(self._note_upgrade, chat_id, new_id)
                if hasattr(method, "message_id"):  # That number is another message's there.
                    raise
        return await make_request(bot, method.model_copy(update={"chat_id": new_id}))

    def _note_upgrade(self, first_id: int, new_id: int) -> None:
        if first_id in self._listed and first_id not in self._new_ids:
            self._places.note_upgrade(first_id, new_id)
            self._new_ids[first_id] = new_id
