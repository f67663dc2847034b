"""Discord as a `Channel`. The gateway brings what is new, and history what was missed."""

import asyncio
import io
import json
import logging
import re
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import count
from typing import Any, TypeVar

import discord
from aiohttp import ClientConnectorError, ClientError, ConnectionTimeoutError, TCPConnector
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError
from discord.gateway import DiscordWebSocket
from discord.http import Route
from yarl import URL

from ....config.channels import DiscordSettings
from ....config.errors import SettingsError, one_line
from ....config.network import proxies_for, tls_context
from ....record.incoming import Attachment, Quoted
from ..addresses import ChatAddress, ChatBindings
from ..channel import (
    ButtonPress,
    Channel,
    Fate,
    InboundMessage,
    Json,
    MessageContents,
    Outgoing,
    Receive,
    SendError,
    backoff,
)
from ..splitting import split_text, utf16_units
from .saved import SavedState

log = logging.getLogger(__name__)
logging.getLogger("discord").setLevel(logging.ERROR)  # It warns of what this bot does not need.

T = TypeVar("T")

_MESSAGE_UNITS = 2_000
_LABEL_CHARS = 80
_DOWNLOAD_BYTES = 50_000_000
_PAGE = 100
_TRIES = 4
_WRITTEN = (discord.MessageType.default.value, discord.MessageType.reply.value)
_VOICE = discord.MessageFlags(voice=True).value
_PROXY_FAILURES = (ProxyError, ProxyConnectionError, ProxyTimeoutError)
_NEVER_LEFT = (ClientConnectorError, ConnectionTimeoutError, *_PROXY_FAILURES)
_FAILURES = (discord.HTTPException, ClientError, OSError, *_PROXY_FAILURES)
_MARKUP = re.compile(r"(https?://[^\s<>]+)|([\\*_~`|<\[]|^[>#-])", re.MULTILINE)


class DiscordPlace(SavedState):
    """How far the bot has read."""

    cursors: dict[str, int] = {}  # noqa: RUF012
    """By channel, the newest message that is stored."""
    private: dict[str, str] = {}  # noqa: RUF012
    """By user, the channel of direct messages."""


@dataclass(frozen=True)
class DiscordText(Outgoing):
    """A message that Discord is to show as Markdown, or letter for letter."""

    is_markdown: bool = False


class DiscordChannel(Channel):
    """A private chat has its user's id, and a group the id of a server's channel or thread."""

    can_edit = has_buttons = True
    upload_bytes = 10_000_000

    def __init__(self, settings: DiscordSettings) -> None:
        self._settings, self._is_reachable = settings, True
        self._client: discord.Client
        self._gateway: asyncio.Task[None] | None = None
        self._events: asyncio.Queue[Json | None] = asyncio.Queue()
        self._titles: dict[str, str] = {}

    async def connect(self, chats: ChatBindings) -> None:
        assert self._settings.token
        Route.BASE, tls = self._settings.api_url, tls_context()
        proxy = next(iter(proxies_for(Route.BASE)), None)
        self._client = client = discord.Client(
            # Without the privileged intent, a server's message has text only if it names the bot.
            intents=discord.Intents(messages=True),
            allowed_mentions=discord.AllowedMentions.none(),
            connector=ProxyConnector.from_url(proxy, ssl=tls) if proxy else TCPConnector(ssl=tls),
            enable_debug_events=True,
            max_messages=None,
            guild_ready_timeout=0,
        )
        client.event(self.on_socket_raw_receive)
        try:
            await _persist(partial(client.login, self._settings.token.get_secret_value()))
        except discord.LoginFailure:
            raise SettingsError("Discord does not know this bot. Copy its token again.") from None
        DiscordWebSocket.DEFAULT_GATEWAY = URL(await self._gateway_url())
        assert client.user
        self._me = str(client.user.id)
        self._place = DiscordPlace.load(self.state_folder / f"{self._me}.json")
        log.info("Discord: answering as %s.", client.user)

    async def aclose(self) -> None:
        if self._gateway:
            self._gateway.cancel()
            await asyncio.wait([self._gateway])
        with suppress(AttributeError):
            await self._client.close()

    async def on_socket_raw_receive(self, payload: str) -> None:
        self._events.put_nowait(json.loads(payload))

    async def listen(self, receive: Receive) -> None:
        if self._gateway:  # The last call failed, with an event in hand.
            await self._catch_up(receive)
        if not self._gateway or self._gateway.done():
            self._gateway = asyncio.create_task(self._client.connect())
            self._gateway.add_done_callback(lambda _: self._events.put_nowait(None))
        while event := await self._events.get():
            data = event.get("d")
            match event.get("t"):
                case "READY":  # A new session, unlike a resumed one, replays nothing.
                    await self._catch_up(receive)
                case "MESSAGE_CREATE" if data:
                    await self._store(receive, [data], is_group="guild_id" in data)
                case "MESSAGE_UPDATE" if data and data.get("edited_timestamp"):
                    await self._store(receive, [data], is_group="guild_id" in data, is_edit=True)
                case "INTERACTION_CREATE" if data and "custom_id" in data.get("data", ()):
                    # Without its card's text, which may be the very text that it is to erase.
                    press = data | {"message": {"id": data["message"]["id"]}}
                    await receive({data["id"]: {"press": press}})
        try:
            await self._gateway
        except discord.ConnectionClosed as closed:
            raise SettingsError(f"Discord has shut the bot out (code {closed.code}).") from None

    def read(self, update: Json) -> InboundMessage | ButtonPress | None:
        if press := update.get("press"):
            user = press.get("member", press)["user"]
            return ButtonPress(
                user["id"], press["data"]["custom_id"], press["message"]["id"], press
            )
        message, is_group = update["message"], update["is_group"]
        author, chat = message["author"], message["channel_id"]
        text = re.sub(rf"<@!?{self._me}>", "", message["content"]).strip()
        return InboundMessage(
            ChatAddress("discord", chat if is_group else author["id"], is_group=is_group),
            author["id"],
            message["id"],
            datetime.fromisoformat(message["timestamp"]),
            _with_names(text or message["content"], message),
            sender_name=_name_of(author),
            title=self._titles.get(chat, ""),
            is_edit=update["is_edit"],
            is_typed=not message["attachments"],
            raw=message,
        )

    def serves_group(self, chat: str) -> bool:
        return chat in self._settings.group_ids

    async def contents(self, messages: Sequence[InboundMessage]) -> MessageContents:
        found = MessageContents([each.text for each in messages if each.text])
        for message in (each.raw for each in messages):
            others = [
                (each["message"], "forwarded") for each in message.get("message_snapshots", ())
            ]
            if parent := message.get("referenced_message"):
                whose = _name_of(parent["author"])
                others.append((parent, f"the message being replied to, from {whose}"))
            for other, source in others:
                if other["content"]:
                    found.quoted.append(Quoted(_with_names(other["content"], other), source))
                if other.get("author", {}).get("id") != self._me:
                    await self._attach(found, other, is_own=False)
            await self._attach(found, message, is_own=True)
            found.texts += [
                f"(Sticker: {each['name']})" for each in message.get("sticker_items", ())
            ]
            if "poll" in message:
                found.problems.append("I cannot read a poll. Send it as text.")
            if message.get("flags", 0) & _VOICE:
                found.wants_voice = self._settings.voice_replies
        return found

    def split(self, text: str, *, is_markdown: bool) -> list[DiscordText]:
        size = utf16_units if is_markdown else lambda part: utf16_units(_escaped(part))
        parts = split_text(text, _MESSAGE_UNITS, size, is_markdown=is_markdown)
        return [DiscordText(part, is_markdown=is_markdown) for part in parts]

    async def wait_until_ready(self, chat: str) -> None:
        if not self._is_reachable:  # Or an outage would put every waiting message in doubt.
            await self._gateway_url()
            self._is_reachable = True

    async def send(self, address: ChatAddress, message: Outgoing) -> str | None:
        return await self._post(address, lambda: _fields_of(message), is_quiet=message.is_quiet)

    async def edit(self, address: ChatAddress, message_id: str, message: Outgoing) -> None:
        sent = (await self._channel_for(address)).get_partial_message(int(message_id))
        await self._repeat(lambda: sent.edit(**_fields_of(message)))

    async def send_file(self, address: ChatAddress, file: Attachment) -> str | None:
        return await self._post(
            address, lambda: {"file": discord.File(io.BytesIO(file.data), file.name)}
        )

    async def show_typing(self, address: ChatAddress) -> None:
        with suppress(SendError, *_FAILURES):
            await (await self._channel_for(address)).typing()

    async def acknowledge(self, press: ButtonPress, refusal: str | None) -> None:
        kinds = discord.InteractionResponseType
        answer: Json = {"type": kinds.deferred_message_update.value}
        if refusal:
            aside = {"content": refusal, "flags": discord.MessageFlags(ephemeral=True).value}
            answer = {"type": kinds.channel_message.value, "data": aside}
        path = "/interactions/{id}/{token}/callback"
        with suppress(*_FAILURES):  # It only stops the button's spinner.
            route = Route("POST", path, id=press.raw["id"], token=press.raw["token"])
            await self._client.http.request(route, json=answer)

    async def _gateway_url(self) -> str:
        ask = partial(self._client.http.request, Route("GET", "/gateway/bot"))
        return (await _persist(ask))["url"]

    async def _catch_up(self, receive: Receive) -> None:
        """Read what each known chat has got since its cursor."""
        http, cursors = self._client.http, self._place.cursors
        for user_id in self._settings.owner_ids:
            with suppress(SendError):
                await self._channel_for(ChatAddress("discord", user_id))
        for chat in [*self._place.private.values(), *self._settings.group_ids]:
            cursors.setdefault(chat, discord.utils.time_snowflake(datetime.now(UTC)))
            try:
                if is_group := self.serves_group(chat):
                    about: Any = await _persist(partial(http.get_channel, chat))
                    self._titles[chat] = about.get("name") or ""
                while page := await _persist(
                    partial(http.logs_from, chat, _PAGE, after=cursors[chat])
                ):
                    await self._store(receive, page[::-1], is_group=is_group)
            except discord.HTTPException as error:
                log.warning("Discord: the channel %s cannot be read: %s.", chat, error.text)
        await self._place.save()

    async def _store(
        self, receive: Receive, messages: Sequence[Any], *, is_group: bool, is_edit: bool = False
    ) -> None:
        """Pass on those of one chat's messages that are for the bot, and move its cursor."""
        updates, chat = {}, messages[0]["channel_id"]
        for message in messages:
            is_written = message["type"] in _WRITTEN and not message["author"].get("bot")
            is_named = any(each["id"] == self._me for each in message["mentions"])
            if is_written and (is_named or not is_group):
                key = message["id"] + (message["edited_timestamp"] if is_edit else "")
                updates[key] = {"message": message, "is_group": is_group, "is_edit": is_edit}
                if not is_group:
                    self._place.private[message["author"]["id"]] = chat
        if updates:
            await receive(updates)
        if not is_group or self.serves_group(chat):
            cursors = self._place.cursors
            cursors[chat] = max(cursors.get(chat, 0), int(messages[-1]["id"]))
        if updates:
            await self._place.save()

    async def _channel_for(self, address: ChatAddress) -> discord.PartialMessageable:
        private = self._place.private
        if not address.is_group and address.chat not in private:
            opening = partial(self._client.http.start_private_message, address.chat)
            private[address.chat] = str((await self._repeat(opening))["id"])
        chat = address.chat if address.is_group else private[address.chat]
        return self._client.get_partial_messageable(int(chat))

    async def _post(
        self, to: ChatAddress, fields: Callable[[], Json], is_quiet: bool = False
    ) -> str:
        # Discord makes one message of requests with one nonce. And it would fetch a link that a
        # page talked the model into writing.
        options = {"nonce": secrets.token_hex(12), "suppress_embeds": True, "silent": is_quiet}
        channel = await self._channel_for(to)
        return str((await self._repeat(lambda: channel.send(**fields(), **options))).id)

    async def _repeat(self, request: Callable[[], Awaitable[T]]) -> T:
        """Make a request that does no harm twice, a few times over while its fate is unknown."""
        for tries in count(1):
            try:
                return await request()
            except _FAILURES as error:
                fate = _fate_of(error)
                if tries > 1 and fate == "not yet":  # An earlier try may have arrived.
                    fate = "unknown"
                if fate != "unknown" or tries == _TRIES:
                    self._is_reachable = fate != "unknown"
                    raise SendError(_cause_of(error), fate) from None
            await asyncio.sleep(backoff(tries - 1))
        raise AssertionError

    async def _attach(self, found: MessageContents, message: Json, *, is_own: bool) -> None:
        for file in message["attachments"]:
            # Discord strips a name of letters beyond ASCII, and then gives it as the title.
            name = file["filename"]
            if title := file.get("title"):
                name = f"{title}.{name.rpartition('.')[2]}"
            if file["size"] > _DOWNLOAD_BYTES:
                found.problems.append(
                    f"{name} was left out: it is over {_DOWNLOAD_BYTES // 10**6} MB."
                )
                continue
            try:
                data = await self._repeat(partial(self._client.http.get_from_cdn, file["url"]))
            except SendError as error:
                found.problems.append(f"{name} could not be fetched ({error}). Send it again.")
                continue
            is_recording = file.get("content_type", "").startswith(("audio/", "video/"))
            is_anothers = not is_own or (is_recording and not message.get("flags", 0) & _VOICE)
            found.attachments.append(Attachment(name, data, forwarded=is_anothers))


async def _persist(request: Callable[[], Awaitable[T]]) -> T:
    """Repeat a request that does no harm twice, until Discord answers it."""
    for failures in count():
        try:
            return await request()
        except _FAILURES as error:
            if _fate_of(error) == "refused":
                raise
            log.warning("Discord: %s. Trying again.", _cause_of(error))
            await asyncio.sleep(backoff(failures))
    raise AssertionError


def _fate_of(error: Exception) -> Fate:
    if isinstance(error, discord.HTTPException) and error.status < 500:
        return "not yet" if error.status in (401, 429) else "refused"
    return "not yet" if isinstance(error, _NEVER_LEFT) else "unknown"


def _cause_of(error: Exception) -> str:
    return one_line(str(error), 200) or type(error).__name__


def _fields_of(message: Outgoing) -> Json:
    assert isinstance(message, DiscordText)
    view = discord.ui.View()
    for data, label in message.buttons.items():
        view.add_item(discord.ui.Button(label=label[:_LABEL_CHARS], custom_id=data))
    view.stop()  # Presses are read from the gateway, so the library need not keep it.
    return {
        "content": message.text if message.is_markdown else _escaped(message.text),
        "view": view,
    }


def _escaped(text: str) -> str:
    """The text with its markup made plain. A backslash would break an address."""
    return _MARKUP.sub(lambda found: found[1] or f"\\{found[2]}", text)


def _name_of(user: Json) -> str:
    return user.get("global_name") or user["username"]


def _with_names(text: str, message: Json) -> str:
    names = {each["id"]: f"@{_name_of(each)}" for each in message.get("mentions", ())}
    return re.sub(r"<@!?(\d+)>", lambda found: names.get(found[1], found[0]), text)
