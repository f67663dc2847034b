"""Reads what Telegram messages hold: words, quotes, files, and cards such as polls."""

import asyncio
from collections.abc import Sequence
from itertools import count
from typing import Any

from aiogram import Bot
from aiogram.types import Message

from ..agent import Attachment, Quoted
from ..agent.messaging.channel import MessageContents
from .api import FAILURES, cause_of, fate_of, wait_after
from .updates import UpdateReader, is_relayed, kind_of, replied_to, sender_of, text_of

DOWNLOAD_BYTES = 20 * 2**20
_DOWNLOAD_TRIES = 5
_DOWNLOAD_SECONDS = 300
_FILE_NAMES = {
    "photo": "photo.jpg",
    "voice": "voice.ogg",
    "voice_note": "voice.ogg",
    "audio": "audio.mp3",
    "video_note": "video-note.mp4",
    "video": "video.mp4",
    "animation": "animation.mp4",
    "document": "document",
}
_MADE_BY_OTHERS = ("audio", "video", "animation")
_UNREADABLE_KINDS = {
    "story": "Telegram does not show stories to bots. Send a screenshot or the words.",
    "unknown": "I cannot read this kind of message. Send it as text, a photo or a file.",
}


class ContentReader:
    """Gathers the contents of one turn's messages, and downloads their files."""

    def __init__(self, bot: Bot, updates: UpdateReader) -> None:
        self._bot, self._updates, self._found = bot, updates, MessageContents()

    async def read(self, messages: Sequence[Message]) -> MessageContents:
        quoted: set[int] = set()
        for message in messages:
            parent = replied_to(message)
            await self._take(message, None if parent and parent.message_id in quoted else parent)
            if parent:
                quoted.add(parent.message_id)
        return self._found

    async def _take(self, message: Message, parent: Message | None) -> None:
        quote = message.quote.text if message.quote else parent and text_of(parent)
        if quote:
            whose = _author_of(parent) if parent else "another chat"
            self._found.quoted.append(Quoted(quote, f"the message being replied to, from {whose}"))
        if message.reply_to_story:
            self._found.quoted.append(
                Quoted("(A story, which bots cannot see.)", "what is replied to")
            )
        if parent and not (parent.from_user and parent.from_user.id == self._bot.id):
            await self._attach(_files_in(parent), relayed=True)
        await self._attach(_files_in(message.external_reply), relayed=True)
        described, files = _described(message), _files_in(message)
        if not (message.text or described or files):
            self._found.problems.append(_unreadable(kind_of(message)))
        text = "\n".join(filter(None, [_with_links(message), described]))
        is_card = message.contact or message.poll or message.game or message.invoice
        if text and (is_relayed(message) or is_card):
            self._found.quoted.append(Quoted(text, f"forwarded from {_author_of(message)}"))
        elif text:
            self._found.texts.append(self._updates.without_mention(text))
        await self._attach(files, is_relayed(message))

    async def _attach(self, files: list[tuple[str, Any]], relayed: bool) -> None:
        for kind, file in files:
            name = getattr(file, "file_name", None) or _FILE_NAMES[kind]
            if (file.file_size or 0) > DOWNLOAD_BYTES:
                limit = f"a bot gets files of at most {DOWNLOAD_BYTES >> 20} MB"
                self._found.problems.append(f"{name} was left out: {limit}.")
            elif (data := await self._download(file.file_id, name)) is not None:
                is_anothers = relayed or kind in _MADE_BY_OTHERS
                self._found.attachments.append(Attachment(name, data, forwarded=is_anothers))

    async def _download(self, file_id: str, name: str) -> bytes | None:
        for tries in count(1):
            try:
                stream = await self._bot.download(file_id, timeout=_DOWNLOAD_SECONDS)
                return stream.read() if stream else None
            except FAILURES as error:
                if tries == _DOWNLOAD_TRIES or fate_of(error) == "refused":
                    cause = cause_of(error, self._bot)
                    self._found.problems.append(
                        f"{name} could not be fetched ({cause}). Send it again."
                    )
                    break
                await asyncio.sleep(wait_after(error, tries))
        return None


def _files_in(holder: Any) -> list[tuple[str, Any]]:
    """The files of a message, of a reply to another chat or of a rich block, with their kinds."""
    if rich := getattr(holder, "rich_message", None):
        return [file for block in rich.blocks for file in _files_in(block)]
    for kind in _FILE_NAMES:
        if file := getattr(holder, kind, None):
            return [(kind, file[-1] if kind == "photo" else file)]
    live_photo = getattr(holder, "live_photo", None)
    return _files_in(live_photo) if live_photo else []


def _unreadable(kind: str) -> str:
    known = f"I cannot read this kind of message ({kind.replace('_', ' ')})."
    return _UNREADABLE_KINDS.get(kind, f"{known} Send it as text, a photo or a file.")


def _with_links(message: Message) -> str:
    """Its text, with the addresses that hide behind its words."""
    hidden = (each.url for each in message.entities or message.caption_entities or () if each.url)
    return "\n".join([text_of(message), *hidden]).strip()


def _described(message: Message) -> str:
    if place := message.location:
        venue = f"{message.venue.title}, {message.venue.address}, " if message.venue else ""
        return f"(Location: {venue}{place.latitude}, {place.longitude})"
    if contact := message.contact:
        return f"Contact: {contact.full_name}, {contact.phone_number}"
    if poll := message.poll:
        return f"Poll: {poll.question} ({' / '.join(each.text for each in poll.options)})"
    if checklist := message.checklist:
        lines = [f"[{'x' if t.completion_date else ' '}] {t.text}" for t in checklist.tasks]
        return "\n".join([f"Checklist: {checklist.title}", *lines])
    if offer := message.game or message.invoice:
        return f"{kind_of(message).capitalize()}: {offer.title}. {offer.description}"
    if dice := message.dice:
        return f"{dice.emoji} (it shows {dice.value})"
    if sticker := message.sticker:
        return sticker.emoji or "(a sticker)"
    return ""


def _author_of(message: Message) -> str:
    if not (origin := message.forward_origin):
        return message.via_bot.full_name if message.via_bot else sender_of(message)
    names = (getattr(origin, name, None) for name in ("sender_user", "sender_chat", "chat"))
    author = next(filter(None, names), None)
    return author.full_name if author else getattr(origin, "sender_user_name", "someone")
