"""Reads Telegram's updates, even those that aiogram's types refuse: who sent what, and where."""

import asyncio
import re
from collections import deque
from collections.abc import Collection
from typing import Any

from aiogram import Bot
from aiogram.client.session.middlewares.base import NextRequestMiddlewareType
from aiogram.enums import ContentType
from aiogram.exceptions import TelegramMigrateToChat
from aiogram.methods import Response, TelegramMethod
from aiogram.types import Message, Update, User
from pydantic import ValidationError

from ..agent.messaging.addresses import ChatAddress, ChatBindings
from ..agent.messaging.channel import (
    ButtonPress,
    InboundMessage,
    Json,
    UnreadableUpdate,
    command_in,
)

_MESSAGE_KEYS = ("message", "edited_message")
# Without these, nobody can tell whose words they are.
_IDENTITY = {"message_id", "date", "chat", "from", "sender_chat"}
_RELAYED = {"forward_origin", "via_bot"}
_UNKNOWN_AUTHOR = {"type": "hidden_user", "date": 1, "sender_user_name": "someone"}
_MEDIA_BLOCKS = ("photo", "video", "animation", "audio", "document", "voice_note")
_INLINE_KEYS = ("label", "summary", "text", "expression", "alternative_text", "button")
_NESTED_KEYS = ("blocks", "items", "caption", "credit", "buttons")
_DEEPEST = 100
_ALBUMS_REMEMBERED = 50
# What Telegram itself reports. A kind that is not listed here counts as written by its sender.
_SERVICE_KIND = re.compile(
    r"(new|left|delete)_chat_.*|chat_(owner|background)_.*|.*_created|migrate_.*|pinned_message"
    r"|(general_)?forum_topic_.*|video_chat_.*|community_chat_.*|suggested_post_.*|.*_changed"
    r"|checklist_tasks_.*|poll_option_.*|giveaway_completed|boost_added|connected_website"
    r"|write_access_allowed|proximity_alert_triggered"
)


class Groups:
    """The groups of telegram.group_ids, followed through their upgrade to supergroups.

    An upgrade gives a group a new id. Its thread, memories and settings keep the first one, and
    the two are swapped here, as updates come in and requests go out.
    """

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


class UpdateReader:
    """Turns updates into the messages and presses that are meant for the bot."""

    def __init__(self, bot: Bot, me: User, groups: Groups) -> None:
        self._bot, self._me, self._groups = bot, me, groups
        self._mention = re.compile(rf"(?<!\w)@{re.escape(me.username or '')}\b", re.IGNORECASE)
        self._albums: deque[str] = deque(maxlen=_ALBUMS_REMEMBERED)

    def read(self, body: Json) -> InboundMessage | ButtonPress | None:
        try:
            for each in reversed(_messages_in(body)):
                _drop_malformed_fields(each)
            update = Update.model_validate(body, context={"bot": self._bot})
        except (ValueError, TypeError, RecursionError):
            raise UnreadableUpdate(_private_chat_of(body)) from None
        if query := update.callback_query:
            shown_in = str(query.message.message_id) if query.message else None
            return ButtonPress(str(query.from_user.id), query.data or "", shown_in, query)
        message = update.message or update.edited_message
        return message and self._read_message(message, is_edit=not update.message)

    def without_mention(self, text: str) -> str:
        return self._mention.sub("", text).strip() or text

    def _read_message(self, message: Message, *, is_edit: bool) -> InboundMessage | None:
        chat, is_group = self._groups.first_id(message), message.chat.type != "private"
        if not message.from_user or is_service(message):
            return None
        if is_group and not self._is_for_us(message):
            return None
        # A reply in a plain group has a thread id too, but nothing can be sent to it.
        topic = message.message_thread_id if message.is_topic_message else None
        created = message.reply_to_message and message.reply_to_message.forum_topic_created
        return InboundMessage(
            ChatAddress("telegram", chat, str(topic or ""), is_group),
            str((message.sender_chat or message.from_user).id),
            str(message.message_id),
            message.date,
            text_of(message),
            sender_name=sender_of(message),
            title=created.name if created else message.chat.title or "",
            is_edit=is_edit,
            is_typed=bool(message.text) and not is_relayed(message),
            album=message.media_group_id,
            raw=message,
        )

    def _is_for_us(self, message: Message) -> bool:
        """Whether it is a command, a mention, a reply to the bot, or more of such an album."""
        if not is_relayed(message) and (command := command_in(message.text or "")):
            return not command.bot or bool(self._mention.match(f"@{command.bot}"))
        parent = replied_to(message)
        answers_us = parent and parent.from_user and parent.from_user.id == self._me.id
        if answers_us or (self._mention.search(text_of(message)) and not is_relayed(message)):
            if message.media_group_id:
                self._albums.append(message.media_group_id)
            return True
        return message.media_group_id in self._albums


def text_of(message: Message) -> str:
    return message.text or message.caption or ""


def kind_of(message: Message) -> str:
    return ContentType(message.content_type).value


def is_service(message: Message) -> bool:
    return bool(_SERVICE_KIND.fullmatch(kind_of(message)))


def is_relayed(message: Message) -> bool:
    return bool(message.forward_origin or message.via_bot)


def replied_to(message: Message) -> Message | None:
    parent = message.reply_to_message
    # Every message in a topic counts as a reply to the topic's creation.
    return None if parent and parent.forum_topic_created else parent


def sender_of(message: Message) -> str:
    sender = message.sender_chat or message.from_user
    return sender.full_name if sender else "someone"


def _messages_in(update: Json) -> list[Json]:
    """The update's message, and the one that it replies to."""
    found = [update[key] for key in _MESSAGE_KEYS if isinstance(update.get(key), dict)]
    parents = [each.get("reply_to_message") for each in found]
    return found + [each for each in parents if isinstance(each, dict)]


def flatten_rich_messages(update: Json) -> None:
    """Gives a rich message a `text` like any other, and leaves only its files in its blocks."""
    for message in _messages_in(update):
        if rich := message.get("rich_message"):
            media: list[Json] = []
            if text := _rich_text(rich, media, 0).strip():
                message["text"] = text
            message["rich_message"] = {"blocks": media}


def _private_chat_of(update: Json) -> str | None:
    """The private chat that an update comes from, however little else can be read of it."""
    for message in _messages_in(update)[:1]:
        chat = message.get("chat")
        if isinstance(chat, dict) and isinstance(chat.get("id"), int) and chat["id"] > 0:
            return str(chat["id"])
    return None


def _drop_malformed_fields(message: Json) -> None:
    """Remove the fields that are not as the Bot API documents them."""
    try:
        Message.model_validate(message)
    except ValidationError as error:
        malformed = {str(problem["loc"][0]) for problem in error.errors() if problem["loc"]}
        for name in malformed - _IDENTITY:
            message.pop(name, None)
        if malformed & _RELAYED:  # They are still not the sender's own words.
            message.setdefault("forward_origin", _UNKNOWN_AUTHOR)


def _rich_text(node: Any, media: list[Json], depth: int, joiner: str = "\n") -> str:
    """The words in rich blocks or rich text. It goes by field, so new kinds of block are read."""
    if isinstance(node, str):
        return node
    if depth > _DEEPEST or not isinstance(node, list | dict):
        return ""
    if isinstance(node, list):
        return joiner.join(_rich_text(each, media, depth + 1, joiner) for each in node)
    if (kind := node.get("type")) in _MEDIA_BLOCKS and kind in node:
        media.append({"type": kind, kind: node[kind]})
    words = [_rich_text(node.get(key), media, depth + 1, "") for key in _INLINE_KEYS]
    if node.get("has_checkbox"):
        words.append("[x]" if node.get("is_checked") else "[ ]")
    if isinstance(place := node.get("location"), dict):
        words.append(f"(Location: {place.get('latitude')}, {place.get('longitude')})")
    for key in ("url", "email_address", "phone_number"):
        if isinstance(address := node.get(key), str) and address not in words:
            words.append(f"({address})")
    rows = node["cells"] if isinstance(node.get("cells"), list) else []
    lines = [_rich_text(row, media, depth + 1, " | ") for row in rows]
    for key in _NESTED_KEYS:
        lines.append(_rich_text(node.get(key), media, depth + 1, "" if key == "credit" else "\n"))
    head, body = " ".join(filter(None, words)), "\n".join(filter(None, lines))
    return (" " if "label" in node else "\n").join(filter(None, [head, body]))
