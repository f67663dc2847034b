"""Reads an update: who sent it, where, and whether it is meant for the bot."""

import re
from collections import deque
from dataclasses import dataclass

from aiogram.enums import ContentType
from aiogram.types import Message, User

from ..agent.messaging.addresses import ChatAddress
from ..agent.messaging.updates import Received

_COMMAND = re.compile(r"/([A-Za-z_]+)(?:@(\w+))?(?:\s+(.*))?", re.DOTALL)
_ALBUMS_REMEMBERED = 50
# What Telegram itself reports. A kind that is not listed here counts as written by its sender.
_SERVICE_KIND = re.compile(
    r"(new|left|delete)_chat_.*|chat_(owner|background)_.*|.*_created|migrate_.*|pinned_message"
    r"|(general_)?forum_topic_.*|video_chat_.*|community_chat_.*|suggested_post_.*|.*_changed"
    r"|checklist_tasks_.*|poll_option_.*|giveaway_completed|boost_added|connected_website"
    r"|write_access_allowed|proximity_alert_triggered"
)


@dataclass(frozen=True)
class Arrival:
    row: Received
    message: Message
    from_owner: bool
    edited: bool

    @property
    def place(self) -> ChatAddress:
        return place_of(self.message)

    @property
    def sender_id(self) -> int:
        return self.message.from_user.id if self.message.from_user else 0

    @property
    def title(self) -> str:
        """The topic's name if the message shows it, or else the group's."""
        root = self.message.reply_to_message
        topic = root and root.forum_topic_created
        return topic.name if topic else self.message.chat.title or ""


@dataclass(frozen=True)
class Command:
    name: str
    bot: str | None
    argument: str


def place_of(message: Message) -> ChatAddress:
    # A reply in a plain group has a thread id too, but nothing can be sent to it.
    return ChatAddress(
        message.chat.id, (message.is_topic_message and message.message_thread_id) or 0
    )


def text_of(message: Message) -> str:
    return message.text or message.caption or ""


def kind_of(message: Message) -> str:
    return ContentType(message.content_type).value


def is_service(message: Message) -> bool:
    return bool(_SERVICE_KIND.fullmatch(kind_of(message)))


def is_relayed(message: Message) -> bool:
    return bool(message.forward_origin or message.via_bot)


def replied_to(message: Message) -> Message | None:
    """Every message in a topic counts as a reply to the topic's creation."""
    parent = message.reply_to_message
    return None if parent and parent.forum_topic_created else parent


def command_in(message: Message) -> Command | None:
    match = None if is_relayed(message) else _COMMAND.fullmatch((message.text or "").strip())
    return match and Command(match[1].lower(), match[2], match[3] or "")


class Addressee:
    def __init__(self, me: User) -> None:
        self._me = me
        self._mention = re.compile(rf"(?<!\w)@{re.escape(me.username or '')}\b", re.IGNORECASE)
        self._albums: deque[str] = deque(maxlen=_ALBUMS_REMEMBERED)

    def is_meant_by(self, message: Message) -> bool:
        """In a group: a command, a mention, a reply to the bot, or more of such an album."""
        if command := command_in(message):
            return not command.bot or bool(self._mention.match(f"@{command.bot}"))
        parent = replied_to(message)
        answers_us = parent and parent.from_user and parent.from_user.id == self._me.id
        if answers_us or (self._mention.search(text_of(message)) and not is_relayed(message)):
            self._albums.extend(filter(None, [message.media_group_id]))
            return True
        return message.media_group_id in self._albums

    def without_mention(self, text: str) -> str:
        return self._mention.sub("", text).strip() or text
