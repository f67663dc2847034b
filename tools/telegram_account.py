"""A Telegram user account through Telethon: its session file, its flood waits, reads and sends."""

import asyncio
import hashlib
import json
import logging
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel
from telethon import TelegramClient, errors, functions, types, utils
from telethon.extensions import BinaryReader
from telethon.sessions import StringSession

from ..config.channels import TelegramAccountSettings
from ..config.errors import EverthreadError, SettingsError
from ..config.paths import Home, write_private
from ..memory.reading.text import address_after

SERVICE_CHAT = 777_000
"""Where Telegram sends sign-in codes. It is never read."""
PAGE = 100

_REQUEST_SECONDS = 60
_SIGN_IN_AGAIN = "Run `everthread accounts connect telegram_account`."

logging.getLogger("telethon").setLevel(logging.ERROR)  # It would log messages.


class TelegramRefusal(EverthreadError):
    """Telegram will not do what was asked."""


class TelegramUnreachable(EverthreadError):
    """No answer came, so the request may or may not have been carried out."""


class FloodWait(EverthreadError):
    """Telegram takes no such request for a while."""

    def __init__(self, seconds: int) -> None:
        super().__init__(f"Telegram asks to wait {seconds:,} seconds.")
        self.seconds = seconds


class AccountMessage(BaseModel):
    """What is used of a message."""

    id: int
    time: datetime
    title: str
    """Of its chat."""
    sender: int
    sender_name: str
    is_own: bool
    mentions_us: bool
    text: str
    author: str | None
    """Whose words they are, if not the sender's."""
    replies_to: int | None
    album: int | None
    media: str | None
    """A photo or a document, as `packed` writes it."""
    file_name: str = ""
    file_bytes: int = 0
    is_voice: bool = False

    @classmethod
    def of(cls, message: Any) -> Self:
        text, media, file = message.message or "", message.media, message.file
        for link, shown in message.get_entities_text(types.MessageEntityTextUrl):
            text = text.replace(shown, shown + address_after(shown, link.url), 1)
        if place := message.geo:
            text = f"Location: {place.lat}, {place.long}\n{text}"
        if card := message.contact:
            text = f"Contact: {card.first_name} {card.last_name} {card.phone_number}\n{text}"
        author = "a bot" if message.via_bot_id else None
        if origin := message.forward:
            name = utils.get_display_name(origin.sender or origin.chat)
            author = name or origin.from_name or "someone"
        has_file = file and isinstance(media, types.MessageMediaPhoto | types.MessageMediaDocument)
        return cls(
            id=message.id,
            time=message.date,
            title=utils.get_display_name(message.chat),
            sender=message.sender_id or 0,
            sender_name=utils.get_display_name(message.sender) or "someone",
            # Telegram does not mark a note to oneself as outgoing.
            is_own=bool(message.out or getattr(message.chat, "is_self", False)),
            mentions_us=bool(message.mentioned),
            text=text.strip(),
            author=author,
            replies_to=getattr(message.reply_to, "reply_to_msg_id", None),
            album=message.grouped_id,
            media=packed(media) if has_file else None,
            file_name=file.name or f"file{file.ext or ''}" if has_file else "",
            file_bytes=file.size or 0 if has_file else 0,
            is_voice=bool(message.voice),
        )


class AccountClient(TelegramClient):
    """Telethon's client. It raises our errors, and no process asks again during a flood wait."""

    session: Any

    def __init__(
        self, home: Home, settings: TelegramAccountSettings, session: str, *, listens: bool = False
    ) -> None:
        assert settings.api_id and settings.api_hash
        super().__init__(
            StringSession(session),
            settings.api_id,
            settings.api_hash.get_secret_value(),
            device_model="Everthread",
            flood_sleep_threshold=0,
            request_retries=1,  # A sign-in is sent on to the account's data centre.
            connection_retries=1,
            raise_last_call_error=True,
            receive_updates=listens,
        )
        self._waits = session_file(home).with_name("waits")
        self._waits.parent.mkdir(mode=0o700, parents=True, exist_ok=True)

    @classmethod
    def signed_in(cls, home: Home, settings: TelegramAccountSettings, **options: bool) -> Self:
        if not (session := saved_session(home, settings)):
            raise SettingsError(f"The Telegram account is not signed in. {_SIGN_IN_AGAIN}")
        return cls(home, settings, session, **options)

    async def __call__(self, request: Any, ordered: bool = False, *_: Any, **__: Any) -> Any:
        name = type(request).__name__
        if (left := self._barred().get(name, 0) - time.time()) > 0:
            raise errors.FloodWaitError(request, math.ceil(left))
        try:
            async with asyncio.timeout(_REQUEST_SECONDS):
                return await super().__call__(request, ordered)
        except errors.FloodWaitError as error:
            barred = self._barred() | {name: time.time() + error.seconds}
            write_private(self._waits, json.dumps(barred))
            raise

    @asynccontextmanager
    async def online(self) -> AsyncIterator[Self]:
        """Connected for one piece of work."""
        try:
            with translated():
                await self.reach()
                yield self
        finally:
            await self.hang_up()

    async def reach(self) -> None:
        if not self.is_connected():
            try:
                async with asyncio.timeout(_REQUEST_SECONDS):
                    await self.connect()
            except BaseException:
                await self.hang_up()
                raise

    async def hang_up(self) -> None:
        await self.disconnect()  # pyright: ignore[reportGeneralTypeIssues]

    async def own_user(self) -> types.User:
        """Unlike `get_me`, it raises if the session has been ended."""
        return (await self(functions.users.GetUsersRequest([types.InputUserSelf()])))[0]

    async def page_after(
        self, chat: Any, cursor: int, since: datetime
    ) -> tuple[list[AccountMessage], int]:
        """The next messages past an id, or with none past a time; and the id that they reach."""
        start: Any = {"min_id": cursor} if cursor else {"offset_date": since}
        page = [each async for each in self.iter_messages(chat, PAGE, reverse=True, **start)]
        written = [AccountMessage.of(each) for each in page if not each.action]
        return written, page[-1].id if page else cursor

    async def send_once(self, request: Any) -> int | None:
        """Send, and return the message's id. None if its `random_id` has arrived before."""
        try:
            answer = await self(request)
        except errors.RandomIdDuplicateError:
            return None
        if isinstance(answer, types.UpdateShortSentMessage):
            return answer.id
        return next((x.id for x in answer.updates if isinstance(x, types.UpdateMessageID)), None)

    def random_id(self, key: str) -> int:
        """The same for one key, and unlike that of any other sign-in."""
        digest = hashlib.sha256(self.session.auth_key.key + key.encode()).digest()
        return int.from_bytes(digest[:8], signed=True)

    def _barred(self) -> dict[str, float]:
        """Until when each kind of request must wait."""
        with suppress(OSError, ValueError):
            return json.loads(self._waits.read_bytes())
        return {}


@contextmanager
def translated() -> Iterator[None]:
    """Raise Telethon's errors as ours."""
    try:
        yield
    except errors.FloodError as error:
        if not (seconds := getattr(error, "seconds", None)):
            raise TelegramRefusal(f"Telegram has restricted the account: {error}.") from None
        raise FloodWait(seconds) from None
    except (errors.UnauthorizedError, errors.AuthKeyError, errors.AuthKeyNotFound):
        raise SettingsError(f"Telegram has ended this session. {_SIGN_IN_AGAIN}") from None
    except (errors.ServerError, errors.TimedOutError, OSError, EOFError) as error:
        raise TelegramUnreachable(f"Telegram does not answer ({type(error).__name__}).") from None
    except errors.RPCError as error:
        raise TelegramRefusal(f"Telegram refuses: {str(error).partition(' (caused')[0]}.") from None


def session_file(home: Home) -> Path:
    """Whoever has it has the account. So it is not in config.toml, which backups copy."""
    return home.channels / "telegram_account" / "session"


def saved_session(home: Home, settings: TelegramAccountSettings) -> str | None:
    with suppress(FileNotFoundError):
        phone, _, session = session_file(home).read_text(encoding="utf-8").partition(" ")
        return session if phone == settings.phone else None
    return None


def save_session(home: Home, settings: TelegramAccountSettings, session: str) -> None:
    session_file(home).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_private(session_file(home), f"{settings.phone} {session}")


def packed(value: Any) -> str:
    """One of Telegram's objects as text."""
    return bytes(value).hex()


def unpacked(text: str) -> Any:
    return BinaryReader(bytes.fromhex(text)).tgread_object()
