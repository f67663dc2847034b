"""Matrix as a `Channel`, in encrypted rooms and plain ones."""

import asyncio
import io
import json
import logging
import mimetypes
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import nio
from markdown_it import MarkdownIt
from nio.crypto.attachments import decrypt_attachment

from ....config.channels import MatrixSettings
from ....record.incoming import Attachment, Quoted
from ..addresses import ChatAddress, ChatBindings
from ..channel import (
    Channel,
    InboundMessage,
    Json,
    MessageContents,
    Outgoing,
    Receive,
    SendError,
    UnreadableUpdate,
    command_in,
)
from ..splitting import split_text
from .matrix_client import MatrixClient, answered

log = logging.getLogger(__name__)

_MESSAGE_UNITS = 4_000
_CONTENT_BYTES = 40_000
"""An event may have 65,536, and encryption adds a third."""
_EDIT_FALLBACK_CHARS = 200
_REQUEST_SECONDS = 300
_TYPING_SECONDS = 5
_FILES = ("m.image", "m.audio", "m.video", "m.file")
_VOICE = "org.matrix.msc3245.voice"
_READ = ("m.room.message", "m.sticker", "m.room.encrypted")
_ENCRYPTION = nio.EnableEncryptionBuilder().as_dict()
_REPLY_FALLBACK = re.compile(r"\A> (\* )?<@.*\n(>.*\n)*\n")
# An app would fetch an image that a page talked the model into writing.
_MARKDOWN = MarkdownIt("js-default", {"breaks": True}).disable("image")


@dataclass(frozen=True)
class MatrixText(Outgoing):
    """A message, with its formatted form if it has one."""

    html: str = ""


class MatrixChannel(Channel):
    """A private chat is a room with one other person. Its address has that person's id."""

    can_edit = True
    upload_bytes = 50_000_000

    def __init__(self, settings: MatrixSettings) -> None:
        self._settings = settings

    async def connect(self, chats: ChatBindings) -> None:
        self._client = MatrixClient(self._settings)
        await self._client.sign_in(self.state_folder)
        log.info("Matrix: answering as %s.", self._client.user_id)

    async def aclose(self) -> None:
        with suppress(AttributeError):
            await self._client.close()

    async def listen(self, receive: Receive) -> None:
        while True:
            updates = {
                event["event_id"]: update
                for room_id, event in await self._client.next_events()
                if (update := self._update_for(room_id, event))
            }
            if updates:
                await receive(updates)
            await self._client.mark_read()

    def read(self, update: Json) -> InboundMessage | None:
        event, is_group = update["event"], update["is_group"]
        sender, content = event["sender"], event["content"]
        if event["type"] == "m.room.encrypted":
            raise UnreadableUpdate(None if is_group else sender)
        relation = content.get("m.relates_to") or {}
        if is_edit := relation.get("rel_type") == "m.replace":
            content = content["m.new_content"]
        if content.get("msgtype") == "m.notice":  # Bots send these, so as not to be answered.
            return None
        text, is_mentioned = self._without_mention(_text_of(content), update["our_name"])
        mentions = (content.get("m.mentions") or {}).get("user_ids", ())
        if is_group and not (is_mentioned or self._client.user_id in mentions or command_in(text)):
            return None
        thread = relation["event_id"] if relation.get("rel_type") == "m.thread" else ""
        return InboundMessage(
            ChatAddress("matrix", update["room"] if is_group else sender, thread, is_group),
            sender,
            relation["event_id"] if is_edit else event["event_id"],
            datetime.fromtimestamp(event["origin_server_ts"] / 1000, UTC),
            text,
            sender_name=update["sender_name"],
            title=update["title"],
            is_edit=is_edit,
            is_typed=content.get("msgtype") == "m.text",
            raw=(update["room"], content),
        )

    def serves_group(self, chat: str) -> bool:
        return chat in self._settings.group_ids

    async def contents(self, messages: Sequence[InboundMessage]) -> MessageContents:
        found = MessageContents([each.text for each in messages if each.text])
        for room_id, content in (each.raw for each in messages):
            relation = content.get("m.relates_to") or {}
            if "m.in_reply_to" in relation and not relation.get("is_falling_back"):
                await self._quote(found, room_id, relation["m.in_reply_to"]["event_id"])
            is_spoken = _VOICE in content
            is_own = is_spoken or content.get("msgtype") in ("m.image", "m.file")
            await self._attach(found, content, forwarded=not is_own)
            found.wants_voice |= is_spoken and self._settings.voice_replies
        return found

    def split(self, text: str, *, is_markdown: bool) -> list[MatrixText]:
        return [
            MatrixText(part, html=_MARKDOWN.render(part).strip() if is_markdown else "")
            for part in split_text(text, _MESSAGE_UNITS, is_markdown=is_markdown)
        ]

    async def wait_until_ready(self, chat: str) -> None:
        if not self._client.is_reachable.is_set():
            await self._client.whoami()

    async def send(self, address: ChatAddress, message: Outgoing) -> str | None:
        return await self._post(address, _content_of(message))

    async def edit(self, address: ChatAddress, message_id: str, message: Outgoing) -> None:
        new = _content_of(message)
        fallback = {"msgtype": new["msgtype"], "body": f"* {message.text[:_EDIT_FALLBACK_CHARS]}"}
        relation = {"rel_type": "m.replace", "event_id": message_id}
        await self._post(address, fallback | {"m.new_content": new, "m.relates_to": relation})

    async def send_file(self, address: ChatAddress, file: Attachment) -> str | None:
        mime = mimetypes.guess_type(file.name)[0] or "application/octet-stream"
        kind = "m.image" if mime in ("image/png", "image/jpeg", "image/webp") else "m.file"
        return await self._post(address, {"msgtype": kind}, file, mime)

    async def send_voice(self, address: ChatAddress, note: Attachment) -> str | None:
        return await self._post(address, {"msgtype": "m.audio", _VOICE: {}}, note, "audio/ogg")

    async def show_typing(self, address: ChatAddress) -> None:
        if room := self._known_room(address):
            await self._client.room_typing(room.room_id, timeout=_TYPING_SECONDS * 1000)

    def _update_for(self, room_id: str, event: Json) -> Json | None:
        """The event with what `read` must know of its room, as the room is now."""
        room, sender, me = (
            self._client.rooms.get(room_id),
            event.get("sender"),
            self._client.user_id,
        )
        is_ignored = sender == me or sender in self._settings.bridge_ids
        if not (room and sender and event.get("content")) or is_ignored:
            return None
        if event.get("type") not in _READ:
            return None
        if is_private := self._is_private(room, sender):
            self._client.device.rooms[sender] = room_id
        return {
            "room": room_id,
            "event": event,
            "is_group": not is_private,
            "title": room.name or "",
            "sender_name": room.user_name(sender) or sender,
            "our_name": room.user_name(me) or me,
        }

    def _is_private(self, room: nio.MatrixRoom, user_id: str) -> bool:
        """Whether nobody else is in the room, is invited to it, or may look into it."""
        people = room.users.keys() - {self._client.user_id, *self._settings.bridge_ids}
        is_open = room.join_rule != "invite" or room.history_visibility == "world_readable"
        return people == {user_id} and not is_open and not self.serves_group(room.room_id)

    def _known_room(self, address: ChatAddress) -> nio.MatrixRoom | None:
        rooms = self._client.rooms
        if address.is_group:
            return rooms.get(address.chat)
        last = rooms.get(self._client.device.rooms.get(address.chat, ""))
        # Never a plain room in place of the one that was chosen.
        choices = [last, *(room for room in rooms.values() if room.encrypted)]
        return next(
            (each for each in choices if each and self._is_private(each, address.chat)), None
        )

    async def _room_for(self, address: ChatAddress) -> nio.MatrixRoom:
        """A person who has no private room is invited to a new, encrypted one."""
        if room := self._known_room(address):
            return room
        if address.is_group:
            raise SendError("the bot is not in that room", "refused")
        answer = await self._client.room_create(
            is_direct=True, invite=[address.chat], initial_state=[_ENCRYPTION]
        )
        answered(answer, nio.RoomCreateResponse)
        while not (room := self._known_room(address)):  # `listen` brings it.
            await asyncio.sleep(0.1)
        return room

    async def _post(
        self, address: ChatAddress, content: Json, file: Attachment | None = None, mime: str = ""
    ) -> str:
        content = content | {"m.mentions": {}}  # So that "@room" and names in it ring nobody.
        if address.topic:
            content.setdefault("m.relates_to", {"rel_type": "m.thread", "event_id": address.topic})
        room = None
        try:
            async with asyncio.timeout(_REQUEST_SECONDS):
                room = await self._room_for(address)
                if file:
                    content |= await self._upload(room, file, mime)
                answer = await self._client.room_send(
                    room.room_id, "m.room.message", content, ignore_unverified_devices=True
                )
        except TimeoutError:
            if room:  # Or nio would wait for ever for the sharing of keys that was cut short.
                self._client.sharing_session.pop(room.room_id, None)
            raise SendError("the server did not answer", "unknown") from None
        if isinstance(answer, nio.ErrorResponse) and answer.status_code == "M_UNKNOWN_TOKEN":
            raise SendError("the device is signed out", "not yet")
        return answered(answer, nio.RoomSendResponse).event_id

    async def _upload(self, room: nio.MatrixRoom, file: Attachment, mime: str) -> Json:
        size = len(file.data)
        answer, keys = await self._client.upload(
            lambda *_: io.BytesIO(file.data), mime, encrypt=room.encrypted, filesize=size
        )
        url = {"url": answered(answer, nio.UploadResponse).content_uri}
        place = {"file": keys | url} if keys else url
        return {"body": file.name, "info": {"mimetype": mime, "size": size}, **place}

    async def _quote(self, found: MessageContents, room_id: str, event_id: str) -> None:
        answer = await self._client.room_get_event(room_id, event_id)
        if not isinstance(answer, nio.RoomGetEventResponse):
            return
        event = answer.event.source
        # The bot's drafts are edited, and the server gives a message as it was first sent.
        if event["sender"] == self._client.user_id:
            event = await self._last_version(room_id, event_id) or event
        content = event["content"].get("m.new_content") or event["content"]
        if text := _text_of(content):
            found.quoted.append(
                Quoted(text, f"the message being replied to, from {event['sender']}")
            )
        if event["sender"] != self._client.user_id:
            await self._attach(found, content, forwarded=True)

    async def _last_version(self, room_id: str, event_id: str) -> Json | None:
        edits = self._client.room_get_event_relations(
            room_id, event_id, nio.api.RelationshipType.replacement
        )
        async for edit in edits:
            if edit.sender == self._client.user_id:
                return self._client.decrypted(room_id, edit.source)
        return None

    async def _attach(self, found: MessageContents, content: Json, *, forwarded: bool) -> None:
        if content.get("msgtype") not in _FILES:
            return
        name, sealed = content.get("filename") or content.get("body") or "file", content.get("file")
        if ((content.get("info") or {}).get("size") or 0) > self.upload_bytes:
            found.problems.append(
                f"{name} was left out: it is over {self.upload_bytes // 10**6} MB."
            )
            return
        try:
            async with asyncio.timeout(_REQUEST_SECONDS):
                answer = await self._client.download((sealed or content)["url"])
            data = answered(answer, nio.MemoryDownloadResponse).body
            if sealed:
                key, digest = sealed["key"]["k"], sealed["hashes"]["sha256"]
                data = await asyncio.to_thread(decrypt_attachment, data, key, digest, sealed["iv"])
        except (SendError, TimeoutError, KeyError, nio.EncryptionError):
            found.problems.append(f"{name} could not be fetched. Send it again.")
        else:
            found.attachments.append(Attachment(name, data, forwarded=forwarded))

    def _without_mention(self, text: str, our_name: str) -> tuple[str, bool]:
        """The text as it is meant, and whether it names the bot. Apps write "Name: " for that."""
        names = rf"\A{re.escape(our_name)}:\s|{re.escape(self._client.user_id)}(?![\w.-]*\w):?"
        rest, mentions = re.subn(names, "", text)
        return rest.strip() or text, bool(mentions)


def _text_of(content: Json) -> str:
    body = content.get("body") or ""
    if content.get("msgtype") in _FILES:  # Its body is its name, or a caption beside a name.
        return body if content.get("filename", body) != body else ""
    if "geo_uri" in content:
        return f"(Location: {content['geo_uri'].removeprefix('geo:')})"
    return _REPLY_FALLBACK.sub("", body)


def _content_of(message: Outgoing) -> Json:
    assert isinstance(message, MatrixText)
    kind = "m.notice" if message.is_quiet else "m.text"
    plain = {"msgtype": kind, "body": message.text, "m.mentions": {}}
    formatted = plain | {"format": "org.matrix.custom.html", "formatted_body": message.html}
    return formatted if message.html and len(json.dumps(formatted)) < _CONTENT_BYTES else plain
