"""A Telegram user account of the agent's own as a `Channel`.

An update only says which chat has news. Messages are read from its history, past a cursor, so
that nothing depends on having been connected.
"""

import asyncio
import logging
import mimetypes
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from typing import Any, TypeVar

from pydantic import Field
from telethon import errors, events, functions, types

from ....config.channels import TelegramAccountSettings
from ....config.errors import EverthreadError, SettingsError
from ....config.paths import Home
from ....record.incoming import Attachment, Quoted
from ....tools.telegram_account import (
    PAGE,
    SERVICE_CHAT,
    AccountClient,
    AccountMessage,
    FloodWait,
    TelegramRefusal,
    TelegramUnreachable,
    translated,
    unpacked,
)
from ..addresses import ChatAddress, ChatBindings
from ..channel import (
    Channel,
    InboundMessage,
    Json,
    MessageContents,
    Outgoing,
    OutgoingFile,
    Receive,
    SendError,
    backoff,
    command_in,
)
from ..markdown import read_markdown
from ..splitting import split_text, utf16_units
from .saved import SavedState

log = logging.getLogger(__name__)

T = TypeVar("T")

GAP_SECONDS = 2.0
"""Between sends to a chat. Telegram is quick to restrict a person's account."""
SWEEP_SECONDS = 120.0
_MESSAGE_UNITS = 4_096
_MESSAGE_ENTITIES = 90
_DOWNLOAD_BYTES = 50_000_000
_DOWNLOAD_SECONDS = 600
_FIRST_LOOK_BACK = timedelta(hours=1)
_ENTITIES = {
    "bold": types.MessageEntityBold,
    "italic": types.MessageEntityItalic,
    "strikethrough": types.MessageEntityStrike,
    "code": types.MessageEntityCode,
    "blockquote": types.MessageEntityBlockquote,
}


class AccountPlace(SavedState):
    """How far the account has read."""

    cursors: dict[int, int] = {}  # noqa: RUF012
    """By chat, the newest message that is stored."""
    since: datetime = Field(default_factory=lambda: datetime.now(UTC) - _FIRST_LOOK_BACK)


@dataclass(frozen=True)
class AccountText(Outgoing):
    """A message with Telegram's formatting."""

    entities: list[Any] = field(default_factory=list)


class TelegramAccountChannel(Channel):
    """Chats have the ids that bots know them by. A person's account can show no buttons."""

    can_edit = drops_repeats = True
    upload_bytes = 50_000_000

    def __init__(self, settings: TelegramAccountSettings) -> None:
        self._settings, self._client = settings, None
        self._news: set[int] = set()
        self._woken, self._reaching = asyncio.Event(), asyncio.Lock()
        self._free_at: dict[str, float] = {}

    @property
    def client(self) -> AccountClient:
        assert self._client
        return self._client

    async def connect(self, chats: ChatBindings) -> None:
        home = Home(self.state_folder.parents[1])
        self._client = AccountClient.signed_in(home, self._settings, listens=True)
        self._client.add_event_handler(self._on_message, events.NewMessage(incoming=True))
        self._me = await self._persist(self._client.own_user)
        self._place = AccountPlace.load(self.state_folder / f"{self._me.id}.json")
        await self._sweep()  # It also learns the keys by which chats are addressed.
        log.info("Telegram account: answering as %s.", self._me.username or self._me.id)

    async def aclose(self) -> None:
        if self._client:
            await self._client.hang_up()

    async def listen(self, receive: Receive) -> None:
        due = time.monotonic() + SWEEP_SECONDS
        while True:
            self._woken.clear()
            while self._news:
                chat = self._news.pop()
                try:
                    await self._catch_up(chat, receive)
                except (TelegramRefusal, ValueError) as error:
                    log.warning("Telegram account: the chat %s cannot be read: %s", chat, error)
            await self._place.save()
            with suppress(TimeoutError):
                async with asyncio.timeout(due - time.monotonic()):
                    await self._woken.wait()
            if time.monotonic() >= due:
                await self._sweep()
                due = time.monotonic() + SWEEP_SECONDS

    def read(self, update: Json) -> InboundMessage:
        message, chat = AccountMessage.model_validate(update["message"]), update["chat"]
        text = message.text
        if name := self._me.username:
            text = re.sub(rf"(?<!\w)@{name}\b", "", text, flags=re.IGNORECASE).strip() or text
        # In a group the answer is a reply, which also puts it into the right topic.
        answers = str(message.id) if chat < 0 else ""
        return InboundMessage(
            ChatAddress("telegram_account", str(chat), is_group=chat < 0, answers=answers),
            str(message.sender),
            str(message.id),
            message.time,
            text,
            sender_name=message.sender_name,
            title=message.title,
            is_typed=not (message.author or message.media),
            album=str(message.album) if message.album else None,
            raw=message,
        )

    def serves_group(self, chat: str) -> bool:
        return chat in map(str, self._settings.group_ids)

    async def contents(self, messages: Sequence[InboundMessage]) -> MessageContents:
        found = MessageContents()
        for each in messages:
            message: AccountMessage = each.raw
            if parent := await self._parent_of(message, int(each.address.chat)):
                whose = f"the message being replied to, from {parent.author or parent.sender_name}"
                found.quoted += [Quoted(parent.text, whose)] if parent.text else []
                if parent.media and not parent.is_own:
                    await self._attach(found, parent, is_own=False)
            if each.text and message.author:
                found.quoted.append(Quoted(each.text, f"forwarded from {message.author}"))
            elif each.text:
                found.texts.append(each.text)
            if message.media:
                is_spoken = message.is_voice and not message.author
                found.wants_voice |= is_spoken and self._settings.voice_replies
                await self._attach(found, message, is_own=is_spoken)
            elif not each.text:
                found.problems.append("I cannot read this kind of message. Send text or a file.")
        return found

    def split(self, text: str, *, is_markdown: bool) -> list[AccountText]:
        parts = split_text(text, _MESSAGE_UNITS, is_markdown=is_markdown)
        return [_formatted(part) if is_markdown else AccountText(part) for part in parts]

    async def wait_until_ready(self, chat: str) -> None:
        await asyncio.sleep(self._free_at.get(chat, 0) - time.monotonic())

    async def send(self, address: ChatAddress, message: Outgoing) -> str | None:
        async def request(peer: Any) -> int | None:
            fields = _fields_of(message) | self._sending(address, message.key)
            send = functions.messages.SendMessageRequest(peer, silent=message.is_quiet, **fields)
            return await self.client.send_once(send)

        return await self._write(address, request)

    async def edit(self, address: ChatAddress, message_id: str, message: Outgoing) -> None:
        async def request(peer: Any) -> None:
            fields = _fields_of(message)
            with suppress(errors.MessageNotModifiedError):
                await self.client(
                    functions.messages.EditMessageRequest(peer, int(message_id), **fields)
                )

        await self._write(address, request)

    async def send_file(self, address: ChatAddress, file: Attachment) -> str | None:
        return await self._write(address, partial(self._upload, address, file, is_voice=False))

    async def send_voice(self, address: ChatAddress, note: Attachment) -> str | None:
        return await self._write(address, partial(self._upload, address, note, is_voice=True))

    async def show_typing(self, address: ChatAddress) -> None:
        with suppress(EverthreadError, ValueError), translated():
            action = types.SendMessageTypingAction()
            await self.client(functions.messages.SetTypingRequest(int(address.chat), action))  # pyright: ignore[reportArgumentType]

    async def _on_message(self, event: Any) -> None:
        if event.is_private or event.mentioned or self.serves_group(str(event.chat_id)):
            self._news.add(event.chat_id)
            self._woken.set()

    async def _sweep(self) -> None:
        """Find the chats with news that no update has told of."""
        for dialog in await self._persist(self.client.get_dialogs):
            is_served = dialog.is_user or self.serves_group(str(dialog.id))
            is_new = dialog.message and dialog.date >= self._place.since
            if is_served and is_new and dialog.message.id > self._place.cursors.get(dialog.id, 0):
                self._news.add(dialog.id)

    async def _catch_up(self, chat: int, receive: Receive) -> None:
        if chat in (SERVICE_CHAT, self._me.id):
            return
        cursors = self._place.cursors
        # A group that is newly served gets no answers to what it asked long ago.
        since = self._place.since if chat > 0 else datetime.now(UTC) - _FIRST_LOOK_BACK
        while True:
            cursor = cursors.get(chat, 0)
            read = partial(self.client.page_after, chat, cursor, since)
            messages, reached = await self._persist(read)
            if updates := {
                f"{chat}:{each.id}": {"chat": chat, "message": each.model_dump(mode="json")}
                for each in messages
                if not each.is_own and (chat > 0 or each.mentions_us or command_in(each.text))
            }:
                await receive(updates)
            cursors[chat] = reached
            if reached - cursor < PAGE:  # A full page spans at least as many ids.
                return

    async def _persist(self, request: Callable[[], Awaitable[T]]) -> T:
        """Repeat a request that does no harm twice, until Telegram answers it."""
        for failures in count():
            try:
                return await self._call(request)
            except (FloodWait, TelegramUnreachable) as error:
                log.warning("Telegram account: %s", error)
                is_told = isinstance(error, FloodWait)
                await asyncio.sleep(error.seconds if is_told else backoff(failures))
        raise AssertionError

    async def _call(self, request: Callable[[], Awaitable[T]]) -> T:
        with translated():
            async with self._reaching:
                await self.client.reach()
            return await request()

    async def _write(
        self, to: ChatAddress, request: Callable[[Any], Awaitable[int | None]]
    ) -> str | None:
        await self.wait_until_ready(to.chat)
        try:
            peer = await self._call(partial(self.client.get_input_entity, int(to.chat)))
            message_id = await self._call(partial(request, peer))
        except FloodWait as error:
            raise SendError(str(error), "not yet", error.seconds) from None
        except SettingsError as error:
            raise SendError(str(error), "not yet") from None
        except TelegramUnreachable as error:
            raise SendError(str(error), "unknown") from None
        except TelegramRefusal as error:
            raise SendError(str(error), "refused") from None
        except ValueError:
            raise SendError("they must write to this account first", "refused") from None
        finally:
            self._free_at[to.chat] = time.monotonic() + GAP_SECONDS
        return str(message_id) if message_id else None

    def _sending(self, to: ChatAddress, key: str) -> Json:
        """The outbox has the key before the first attempt, so all share one `random_id`."""
        reply_to = types.InputReplyToMessage(int(to.answers)) if to.answers else None
        return {"random_id": self.client.random_id(key), "reply_to": reply_to}

    async def _upload(
        self, to: ChatAddress, file: Attachment, peer: Any, *, is_voice: bool
    ) -> int | None:
        assert isinstance(file, OutgoingFile)
        marks: list[Any] = [types.DocumentAttributeFilename(file.name)]
        if is_voice:
            marks.append(types.DocumentAttributeAudio(0, voice=True))
        kind = mimetypes.guess_type(file.name)[0] or "application/octet-stream"
        upload = await self.client.upload_file(file.data, file_name=file.name)
        media = types.InputMediaUploadedDocument(upload, kind, marks)
        fields = self._sending(to, file.key)
        send = functions.messages.SendMediaRequest(peer, media, "", silent=is_voice, **fields)
        return await self.client.send_once(send)

    async def _parent_of(self, message: AccountMessage, chat: int) -> AccountMessage | None:
        if message.replies_to:
            with suppress(TelegramRefusal):
                ask = partial(self.client.get_messages, chat, ids=message.replies_to)
                parent: Any = await self._persist(ask)
                return AccountMessage.of(parent) if parent and not parent.action else None
        return None

    async def _attach(self, found: MessageContents, of: AccountMessage, *, is_own: bool) -> None:
        if of.file_bytes > _DOWNLOAD_BYTES:
            limit = f"it is over {_DOWNLOAD_BYTES // 10**6} MB"
            found.problems.append(f"{of.file_name} was left out: {limit}.")
            return

        async def download() -> Any:
            async with asyncio.timeout(_DOWNLOAD_SECONDS):
                return await self.client.download_media(unpacked(of.media or ""), bytes)  # pyright: ignore[reportArgumentType]

        try:
            data = await self._call(download)
        except EverthreadError as error:
            found.problems.append(f"{of.file_name} could not be fetched. {error} Send it again.")
        else:
            found.attachments.append(Attachment(of.file_name, data, forwarded=not is_own))


def _fields_of(message: Outgoing) -> Json:
    assert isinstance(message, AccountText)
    # Telegram would fetch a link that a page talked the model into writing.
    return {"message": message.text, "entities": message.entities or None, "no_webpage": True}


def _formatted(markdown: str) -> AccountText:
    """With Telegram's formatting, or as it is written if that would pass a limit."""
    styled = read_markdown(markdown)
    text, entities = styled.text.rstrip(), []
    if not text or utf16_units(text) > _MESSAGE_UNITS or len(styled.spans) > _MESSAGE_ENTITIES:
        return AccountText(markdown)
    for span in styled.spans:
        place = utf16_units(text[: span.start]), utf16_units(text[span.start : span.end])
        if not place[1]:
            continue
        if span.style.kind == "text_link" and span.style.url:
            entities.append(types.MessageEntityTextUrl(*place, span.style.url))
        elif span.style.kind == "pre":
            entities.append(types.MessageEntityPre(*place, span.style.language or ""))
        elif span.style.kind in _ENTITIES:
            entities.append(_ENTITIES[span.style.kind](*place))
    return AccountText(text, entities=entities)
