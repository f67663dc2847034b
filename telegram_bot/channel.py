"""Telegram as a `Channel`: its requests, its limits and its pace."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from aiogram.exceptions import TelegramBadRequest, TelegramRetryAfter
from aiogram.methods import (
    EditMessageText,
    SendDocument,
    SendMessage,
    SendPhoto,
    SendVoice,
    TelegramMethod,
)
from aiogram.types import (
    BotCommand,
    BufferedInputFile,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    LinkPreviewOptions,
    Message,
)

from ..agent import Attachment
from ..agent.messaging.addresses import ChatAddress, ChatBindings
from ..agent.messaging.channel import (
    ButtonPress,
    Channel,
    InboundMessage,
    Json,
    MessageContents,
    Outgoing,
    Receive,
    SendError,
)
from ..agent.messaging.commands import COMMANDS
from ..config.sections import TelegramSettings
from .api import FAILURES, cause_of, connect, fate_of, persist, poll, serve_webhook
from .contents import ContentReader
from .formatting import Piece, formatted, plain
from .updates import Groups, UpdateReader, is_relayed

log = logging.getLogger(__name__)

PRIVATE_GAP_SECONDS = 1.0
GROUP_GAP_SECONDS = 3.0
_UPLOAD_SECONDS = 300
_PHOTO_BYTES = 10_000_000
_PHOTOS = (".jpg", ".jpeg", ".png", ".webp")
_BUTTONS_IN_A_ROW = 2
# Telegram would fetch a link that a page talked the model into writing.
_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)

Request = TelegramMethod[Any]


@dataclass
class _Pace:
    """When a chat may next be written to."""

    free_at: float = 0.0
    barred_until: float = 0.0
    is_unreachable: bool = False


class TelegramChannel(Channel):
    can_edit = has_buttons = True
    upload_bytes = 50_000_000

    def __init__(self, settings: TelegramSettings) -> None:
        self._settings, self._bot = settings, connect(settings)
        self._paces: defaultdict[str, _Pace] = defaultdict(_Pace)
        self._menu: asyncio.Task[None] | None = None

    async def connect(self, chats: ChatBindings) -> None:
        me = await persist(self._bot, self._bot.get_me)
        log.info("Telegram: answering as @%s.", me.username)
        self._groups = await asyncio.to_thread(Groups, chats, self._settings.group_ids)
        self._bot.session.middleware(self._groups.redirect)
        self._reader = UpdateReader(self._bot, me, self._groups)
        self._menu = asyncio.create_task(self._publish_menu())

    async def aclose(self) -> None:
        if self._menu:
            self._menu.cancel()
            await asyncio.wait([self._menu])
        await self._bot.session.close()

    async def listen(self, receive: Receive) -> None:
        if self._settings.webhook_url:
            await serve_webhook(self._bot, self._settings, receive)
        else:
            await poll(self._bot, receive)

    def read(self, update: Json) -> InboundMessage | ButtonPress | None:
        return self._reader.read(update)

    def serves_group(self, chat: str) -> bool:
        return chat in self._groups

    async def contents(self, messages: Sequence[InboundMessage]) -> MessageContents:
        sent = [each.raw for each in messages]
        found = await ContentReader(self._bot, self._reader).read(sent)
        has_spoken = any(each.voice and not is_relayed(each) for each in sent)
        found.wants_voice = self._settings.voice_replies and has_spoken
        return found

    def split(self, text: str, *, is_markdown: bool) -> list[Piece]:
        return formatted(text) if is_markdown else plain(text)

    async def wait_until_ready(self, chat: str) -> None:
        pace = self._paces[chat]
        if pace.is_unreachable:  # Or an outage would put every waiting message in doubt.
            await persist(self._bot, self._bot.get_me)
            pace.is_unreachable = False
        while (seconds := max(pace.free_at, pace.barred_until) - time.monotonic()) > 0:
            await asyncio.sleep(seconds)

    async def send(self, address: ChatAddress, message: Outgoing) -> str | None:
        more = {"disable_notification": message.is_quiet or None, **_to(address)}
        requests = [SendMessage(**fields, **more) for fields in _versions_of(message)]
        return await self._first_accepted(address, requests)

    async def edit(self, address: ChatAddress, message_id: str, message: Outgoing) -> None:
        place: Json = {"chat_id": int(address.chat), "message_id": int(message_id)}
        requests = [EditMessageText(**fields, **place) for fields in _versions_of(message)]
        await self._first_accepted(address, requests)

    async def send_file(self, address: ChatAddress, file: Attachment) -> str | None:
        upload = BufferedInputFile(file.data, file.name)
        requests: list[Request] = [SendDocument(document=upload, **_to(address))]
        if file.name.lower().endswith(_PHOTOS) and len(file.data) < _PHOTO_BYTES:
            requests.insert(0, SendPhoto(photo=upload, **_to(address)))
        return await self._first_accepted(address, requests)

    async def send_voice(self, address: ChatAddress, note: Attachment) -> str | None:
        # The text has just rung the phone.
        more = {"disable_notification": True, **_to(address)}
        upload = BufferedInputFile(note.data, note.name)
        # A user's privacy settings may forbid voice notes.
        requests = [SendVoice(voice=upload, **more), SendDocument(document=upload, **more)]
        return await self._first_accepted(address, requests)

    async def show_typing(self, address: ChatAddress) -> None:
        if time.monotonic() >= self._paces[address.chat].barred_until:
            try:
                await self._bot.send_chat_action(action="typing", **_to(address))
            except FAILURES as error:
                self._heed(address, error)

    async def acknowledge(self, press: ButtonPress, refusal: str | None) -> None:
        with suppress(*FAILURES):  # It only stops the button's spinner.
            await press.raw.answer(refusal)

    async def _first_accepted(self, to: ChatAddress, requests: Sequence[Request]) -> str | None:
        """Make the first request, and each of the others if Telegram refuses the one before."""
        try:
            for request in requests[:-1]:
                with suppress(TelegramBadRequest):
                    return await self._call(to, request)
            return await self._call(to, requests[-1])
        except FAILURES as error:
            self._paces[to.chat].is_unreachable = fate_of(error) == "unknown"
            retry_after = self._heed(to, error)
            raise SendError(cause_of(error, self._bot), fate_of(error), retry_after) from None

    async def _call(self, to: ChatAddress, request: Request) -> str | None:
        await self.wait_until_ready(to.chat)
        is_upload = not hasattr(request, "text")
        try:
            result = await self._bot(request, _UPLOAD_SECONDS if is_upload else None)
        except TelegramBadRequest as error:
            if "not modified" in error.message:
                return None
            raise
        finally:
            gap = GROUP_GAP_SECONDS if to.is_group else PRIVATE_GAP_SECONDS
            self._paces[to.chat].free_at = time.monotonic() + gap
        return str(result.message_id) if isinstance(result, Message) else None

    def _heed(self, address: ChatAddress, error: Exception) -> float | None:
        """Note and return the seconds for which Telegram has barred the chat, if it has."""
        if not isinstance(error, TelegramRetryAfter):
            return None
        self._paces[address.chat].barred_until = time.monotonic() + error.retry_after
        return error.retry_after

    async def _publish_menu(self) -> None:
        menu = [BotCommand(command=name, description=each.does) for name, each in COMMANDS.items()]
        with suppress(*FAILURES):
            await self._bot.set_my_commands(menu)


def _to(address: ChatAddress) -> Json:
    return {"chat_id": int(address.chat), "message_thread_id": int(address.topic or 0) or None}


def _versions_of(message: Outgoing) -> list[Json]:
    """A request's fields for the formatted message, and then for the plain one."""
    assert isinstance(message, Piece)
    pieces = [message, message.unformatted()] if message.entities else [message]
    buttons = [
        InlineKeyboardButton(text=label, callback_data=data)
        for data, label in message.buttons.items()
    ]
    starts = range(0, len(buttons), _BUTTONS_IN_A_ROW)
    rows = [buttons[start : start + _BUTTONS_IN_A_ROW] for start in starts]
    keyboard = InlineKeyboardMarkup(inline_keyboard=rows) if rows else None
    shared = {"link_preview_options": _NO_PREVIEW, "reply_markup": keyboard}
    return [{"text": each.text, "entities": each.entities or None, **shared} for each in pieces]
