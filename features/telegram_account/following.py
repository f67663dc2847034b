"""Brings the chats that the owner picked into memory, and sends to them in the owner's name."""

import asyncio
import io
import secrets
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel
from sqlalchemy import Connection
from telethon import errors, functions, utils

from ...config.channels import TelegramAccountSettings
from ...config.errors import InputError
from ...memory.facts import backlog
from ...memory.importers.base import ImportedMessage, Importer, ImportOptions, forwarded, label
from ...memory.importers.history import HistoryImport
from ...memory.importers.input_files import InputFile
from ...memory.importers.telegram import Telegram
from ...memory.memory import Memory
from ...record.database import get_property, set_property
from ...record.storing import LAST_ID
from ...tools.telegram_account import (
    PAGE,
    SERVICE_CHAT,
    AccountClient,
    AccountMessage,
    TelegramUnreachable,
    packed,
    translated,
    unpacked,
)

Kept = TypeVar("Kept", bound=BaseModel)

_FIRST_LOOK_BACK = timedelta(days=30)
_MESSAGE_CHARS = 4_096
_SAME_SEND_SECONDS = 24 * 3600
# New talk is mined unasked. More, as on first following, waits for `everthread extract`.
_UNASKED_TOKENS = 20_000


class FollowedChat(BaseModel):
    """The chat that a name in the settings was found to mean. Anyone can take that name later."""

    peer: str
    cursor: int = 0

    @property
    def id(self) -> int:
        return utils.get_peer_id(unpacked(self.peer), add_mark=False)


class SendEntry(BaseModel):
    """A send in the owner's name, stored before it is made."""

    random_id: int
    began: float
    has_arrived: bool = False


class OwnersChats:
    """The followed chats of the owner's account."""

    def __init__(self, memory: Memory, settings: TelegramAccountSettings) -> None:
        self._memory, self._record, self._settings = memory, memory.record, settings
        self.stored = 0
        self.problems: list[str] = []

    async def follow(self) -> None:
        """Store what is new in each. It marks nothing as read."""
        async with AccountClient.signed_in(self._memory.home, self._settings).online() as client:
            for name in self._settings.follow:
                try:
                    await self._follow(client, name)
                except (InputError, errors.BadRequestError, errors.ForbiddenError) as error:
                    cause = error if isinstance(error, InputError) else "Telegram refuses."
                    self.problems.append(f"I cannot follow “{name}” in Telegram. {cause}")

    async def send(self, to: str, text: str) -> str:
        """Send once. While a send is in doubt, the same text to that chat has its `random_id`."""
        names = {each.casefold(): each for each in self._settings.follow}
        if to.casefold() not in names:
            raise InputError(f"Only these chats can be written to: {', '.join(names.values())}.")
        if not 0 < len(text := text.strip()) <= _MESSAGE_CHARS:
            raise InputError(f"A message has 1 to {_MESSAGE_CHARS:,} characters.")
        async with AccountClient.signed_in(self._memory.home, self._settings).online() as client:
            chat = await self._chat(client, names[to.casefold()])
            key = self._key("send", str(chat.id), text)
            entry = await asyncio.to_thread(self._load, key, SendEntry)
            if not entry or entry.has_arrived or time.time() > entry.began + _SAME_SEND_SECONDS:
                entry = SendEntry(random_id=secrets.randbits(63), began=time.time())
            await asyncio.to_thread(self._save, key, entry)
            request = functions.messages.SendMessageRequest(
                unpacked(chat.peer), text, no_webpage=True, random_id=entry.random_id
            )
            try:
                with translated():
                    is_new = await client.send_once(request)
            except TelegramUnreachable as error:
                advice = "It may have been sent. The very same text again will not double it."
                raise error.with_outcome(advice) from None
        entry.has_arrived = True
        await asyncio.to_thread(self._save, key, entry)
        return "Sent." if is_new else "It had arrived already, and was not sent twice."

    async def _follow(self, client: AccountClient, name: str) -> None:
        chat, since = await self._chat(client, name), datetime.now(UTC) - _FIRST_LOOK_BACK
        while True:
            before = chat.cursor
            messages, chat.cursor = await client.page_after(unpacked(chat.peer), before, since)
            if chat.cursor != before:
                await asyncio.to_thread(self._store, name, chat, messages)
            if chat.cursor - before < PAGE:
                return

    async def _chat(self, client: AccountClient, name: str) -> FollowedChat:
        if not (chat := await asyncio.to_thread(self._load, self._key(name), FollowedChat)):
            found = find_chat(await client.get_dialogs(), name)
            chat = FollowedChat(peer=packed(utils.get_input_peer(found.entity, allow_self=False)))
            await asyncio.to_thread(self._save, self._key(name), chat)
        return chat

    def _store(self, name: str, chat: FollowedChat, messages: Sequence[AccountMessage]) -> None:
        self._record.reread_hash_key()
        page = _Page(ImportOptions(self._memory.zone))
        history = HistoryImport(self._record, Path(page.format), [page])
        with self._record.write() as db:
            page.lines = [self._line(db, page, chat, each) for each in messages]
            before = db.execute(LAST_ID).scalar_one()
            history.store_batch(db, page, list(page))
            set_property(db, self._key(name), chat.model_dump_json())
            if not self._settings.extract:
                backlog.decline(db, before)
            elif self.stored < PAGE:
                backlog.permit(db, before, _UNASKED_TOKENS)
        self.stored += history.report.imported

    def _line(
        self, db: Connection, page: Importer, chat: FollowedChat, message: AccountMessage
    ) -> ImportedMessage:
        line = ImportedMessage(
            str(chat.id),
            page.titled(message.title),
            str(message.id),
            message.time,
            label(message.sender_name),
            "user" if message.is_own else "other",
            message.text,
        )
        if message.author:
            return forwarded(line, label(message.author))
        if message.is_own and (kept := get_property(db, self._key("send", line.chat, line.text))):
            # The owner has allowed these words, but the model wrote them.
            began = SendEntry.model_validate_json(kept).began
            if abs(message.time.timestamp() - began) < _SAME_SEND_SECONDS:
                return forwarded(line, "The agent")
        return line

    def _key(self, *parts: str) -> str:
        digest = self._record.keyed_hash(self._settings.phone or "", *parts)
        return f"telegram_account {digest.hex()}"

    def _load(self, key: str, kind: type[Kept]) -> Kept | None:
        with self._record.read() as db:
            kept = get_property(db, key)
        return kind.model_validate_json(kept) if kept else None

    def _save(self, key: str, value: BaseModel) -> None:
        with self._record.write() as db:
            set_property(db, key, value.model_dump_json())


class _Page(Importer):
    """Messages under the ids that Telegram's exports give them, so that neither repeats any."""

    format = Telegram.format
    has_stable_chat_ids = Telegram.has_stable_chat_ids

    def __init__(self, options: ImportOptions) -> None:
        super().__init__(InputFile(Path(self.format), 0, datetime.now(UTC), io.BytesIO), options)
        self.lines: list[ImportedMessage] = []

    def read(self) -> Iterator[ImportedMessage]:
        return iter(self.lines)


def find_chat(dialogs: Sequence[Any], name: str) -> Any:
    """The one chat with this id, @username or name."""

    def is_meant(dialog: Any) -> bool:
        if name.startswith("@"):
            return name[1:].casefold() == (getattr(dialog.entity, "username", "") or "").casefold()
        if name.removeprefix("-").isdecimal():
            return int(name) == dialog.id
        is_own = getattr(dialog.entity, "is_self", False)
        return name.casefold() == ("Saved Messages" if is_own else dialog.name).casefold()

    found = [each for each in dialogs if is_meant(each) and each.id != SERVICE_CHAT]
    if not found:
        raise InputError(f"The account has no chat “{name}”.")
    if len(found) > 1:
        ids = ", ".join(str(each.id) for each in found)
        raise InputError(f"Several chats are called “{name}”. Give one's id instead: {ids}.")
    return found[0]
