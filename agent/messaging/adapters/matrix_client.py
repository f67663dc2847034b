"""The connection to a Matrix homeserver: the device, its keys, and the stream of room events."""

import asyncio
import hashlib
import logging
import time
from pathlib import Path
from typing import Any, TypeVar

import nio
from aiohttp import ClientConnectionError, ClientPayloadError, ClientResponse

from ....config.channels import MatrixSettings
from ....config.errors import SettingsError, one_line
from ....config.network import proxies_for, tls_context
from ..channel import Json, SendError, backoff
from .saved import SavedState

log = logging.getLogger(__name__)
# Its warnings quote the events that it cannot read.
logging.getLogger("nio").setLevel(logging.CRITICAL)

T = TypeVar("T")

KEY_WAIT_SECONDS = 60
"""How long a message that cannot be decrypted waits for its key."""
POLL_SECONDS = 30
_PAGE = 100
_FILTER = {
    "presence": {"types": []},
    "room": {"timeline": {"limit": _PAGE}, "ephemeral": {"types": []}},
}


class MatrixDevice(SavedState):
    """The bot's sign-in, and how far it has read."""

    id: str = ""
    token: str = ""
    since: str | None = None
    rooms: dict[str, str] = {}  # noqa: RUF012
    """The private room in which each user last wrote."""
    locked: list[tuple[str, Json, float]] = []  # noqa: RUF012
    """Events that wait for a key: the room, the encrypted event, and when to give up."""


class MatrixClient(nio.AsyncClient):
    """nio's client. It repeats a request until it is answered, under the same transaction id."""

    def __init__(self, settings: MatrixSettings) -> None:
        url = settings.homeserver or ""
        proxy, tls = next(iter(proxies_for(url)), None), tls_context()
        super().__init__(url, settings.user or "", ssl=tls, proxy=proxy)  # type: ignore[arg-type]
        self._settings, self.is_reachable = settings, asyncio.Event()
        self._unread: nio.SyncResponse | None = None

    async def send(self, *args: Any, **kwargs: Any) -> ClientResponse:
        # nio repeats only after a connection's error, and takes a room key as shared after others.
        try:
            response = await super().send(*args, **kwargs)
            await response.read()
            if response.status >= 500:
                raise ClientConnectionError(f"the server answered {response.status}")
        except (ClientConnectionError, ClientPayloadError, TimeoutError) as error:
            self.is_reachable.clear()
            log.warning("Matrix: %s. Trying again.", one_line(error) or type(error).__name__)
            raise ClientConnectionError from None
        self.is_reachable.set()
        return response

    async def get_timeout_retry_wait_time(self, got_timeouts: int) -> float:
        return backoff(got_timeouts - 1)

    async def sign_in(self, folder: Path) -> None:
        """Go on as the saved device, or become a new one. Then load the rooms."""
        account = hashlib.sha256(f"{self.homeserver} {self.user}".encode()).hexdigest()[:16]
        self.store_path = str(folder)
        self.device = device = MatrixDevice.load(folder / f"{account}.json")
        self.access_token = device.token
        if device.token and isinstance(who := await self.whoami(), nio.WhoamiResponse):
            self.restore_login(who.user_id, device.id, device.token)
        else:
            assert self._settings.password
            self.access_token = ""
            answer = await self.login(self._settings.password.get_secret_value(), "Everthread")
            if isinstance(answer, nio.LoginError):
                raise SettingsError(
                    f"Matrix refused matrix.user and its password: {answer.message}"
                )
            device.id, device.token = answer.device_id, answer.access_token
            await device.save()
        await self._exchange_keys()
        self._unread = await self._sync(0, full_state=True)
        if not device.since:  # What was said before the first start is not answered.
            self._unread.rooms.join.clear()

    async def next_events(self) -> list[tuple[str, Json]]:
        """Wait for events, and give each with its room. They come again until `mark_read`."""
        await self._exchange_keys()
        self._unread = batch = self._unread or await self._sync(POLL_SECONDS)
        for room_id in batch.rooms.invite:
            await self.join(room_id)
        found = list(self.device.locked)
        for room_id, room in batch.rooms.join.items():
            events = await self._since_last_read(room_id, room.timeline)
            found += [(room_id, event, time.time() + KEY_WAIT_SECONDS) for event in events]
        ready, self._locked = [], []
        for room_id, event, deadline in found:
            event = self.decrypted(room_id, event)
            if event.get("type") == "m.room.encrypted" and time.time() < deadline:
                self._locked.append((room_id, event, deadline))
            else:
                ready.append((room_id, event))
        return ready

    async def mark_read(self) -> None:
        assert self._unread
        self.device.since, self.device.locked = self._unread.next_batch, self._locked
        self._unread = None
        await self.device.save()

    async def _sync(self, seconds: int, *, full_state: bool = False) -> nio.SyncResponse:
        answer = await self.sync(seconds * 1000, _FILTER, self.device.since, full_state)
        if isinstance(answer, nio.SyncError) and answer.status_code == "M_UNKNOWN_TOKEN":
            raise SettingsError("Matrix has signed this device out. Restart to sign in again.")
        batch = answered(answer, nio.SyncResponse)
        for room_id in batch.rooms.leave:
            self.rooms.pop(room_id, None)
        return batch

    async def _exchange_keys(self) -> None:
        if self.should_upload_keys:
            await self.keys_upload()
        if self.should_query_keys:
            await self.keys_query()
        if self.should_claim_keys:
            await self.keys_claim({**self.get_users_for_key_claiming()})
        await self.send_to_device_messages()

    async def _since_last_read(self, room_id: str, timeline: nio.Timeline) -> list[Json]:
        """The timeline with its gap filled, without what was said before the bot was invited."""
        events = [each.source for each in timeline.events]
        start = timeline.prev_batch if timeline.limited else None
        while start:
            answer = await self.room_messages(room_id, start, self.device.since, limit=_PAGE)
            page = answered(answer, nio.RoomMessagesResponse)
            events[:0] = [each.source for each in reversed(page.chunk)]
            start = page.end if page.chunk else None
        invitations = [
            number
            for number, event in enumerate(events)
            if event.get("state_key") == self.user_id
            and event.get("content", {}).get("membership") == "invite"
        ]
        return events[max(invitations, default=0) :]

    def decrypted(self, room_id: str, event: Json) -> Json:
        sealed = event.get("type") == "m.room.encrypted" and nio.Event.parse_event(event)
        if not isinstance(sealed, nio.MegolmEvent):
            return event
        sealed.room_id = room_id
        try:
            return self.decrypt_event(sealed).source
        except nio.EncryptionError:
            return event


def answered(response: object, kind: type[T]) -> T:
    """nio returns a refusal, where this raises it."""
    if not isinstance(response, kind):
        raise SendError(one_line(getattr(response, "message", "an odd answer"), 200), "refused")
    return response
