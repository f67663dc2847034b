"""Web Push (RFC 8030, 8291 and 8292): tells devices of reminders, approvals and finished tasks."""

import asyncio
import json
import logging
import threading
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import Self
from urllib.parse import urlencode, urlsplit

import httpx
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from filelock import AsyncFileLock, FileLock
from pydantic import BaseModel, ValidationError, model_validator

from ..agent import INSIDE, TO_OWNER, Agent, Message, Update, events
from ..agent.messaging.addresses import ChatAddress
from ..agent.messaging.channel import backoff
from ..config.errors import EverthreadError, InputError, one_line
from ..config.member_settings import check_address
from ..config.network import proxies_for, tls_context
from ..config.paths import write_private
from .devices import Sessions
from .http import LOOPBACK

log = logging.getLogger(__name__)

LOOK_SECONDS = 5.0
"""How soon what another process has said is noticed."""
_KEPT = timedelta(days=1)
_JUST_SAID = timedelta(minutes=2)
_SIGNATURE_SECONDS = 12 * 3600
_ANSWER_SECONDS = 20
_BODY_CHARS = 300
_PAGE = 100


class BrowserKeys(BaseModel):
    """What a push is encrypted for, in base64url."""

    p256dh: str
    auth: str


class PushSubscription(BaseModel):
    """A browser's `PushSubscription`, and how far that browser has been told."""

    endpoint: str
    keys: BrowserKeys
    contact: str = ""
    """Who sends, which push services insist on knowing."""
    cursors: dict[str, int] = {}
    """The last message that was looked at, by agent."""

    @model_validator(mode="after")
    def _can_be_sent_to(self) -> Self:
        address = urlsplit(self.endpoint)
        schemes = ("https", "http") if address.hostname in LOOPBACK else ("https",)
        if not address.hostname or address.scheme not in schemes or address.port == 0:
            raise ValueError("its address must start with https://")
        ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), _decoded(self.keys.p256dh))
        if len(_decoded(self.keys.auth)) != 16:
            raise ValueError("its secret must have 16 bytes")
        return self


@dataclass(frozen=True)
class PushNotification:
    """What the service worker shows."""

    title: str
    body: str
    url: str
    tag: str
    """A notification replaces one with the same tag, so a repeat is not shown twice."""
    silent: bool = False


class PushFailed(EverthreadError):
    """A push that its service did not take. With `retry_after`, it may later."""

    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(f"The notification was not sent: {cause}.")
        self.retry_after = retry_after


class PushNotifier:
    """Keeps each device's subscription, and sends it what the owner should hear of."""

    def __init__(self, served: Agent, agent_named: Callable[[str], Agent]) -> None:
        self._served, self._agent_named = served, agent_named
        self._sessions, self._changing = Sessions(served.home), threading.Lock()
        self._put_off: dict[str, tuple[int, float]] = {}
        """For each device whose service is down: how often it failed, and when to try again."""

    def public_key(self) -> str:
        forms = serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint
        return urlsafe_b64encode(self._key().public_key().public_bytes(*forms)).decode().rstrip("=")

    def subscribe(self, device: str, as_json: str, origin: str) -> None:
        try:
            subscription = PushSubscription.model_validate_json(as_json)
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise InputError(f"The browser's subscription cannot be used: {cause}.") from None
        check_address(self._served.home, subscription.endpoint)
        # Apple refuses a contact on localhost.
        is_public = origin.startswith("https:") and "localhost" not in origin
        host = urlsplit(origin).hostname
        subscription.contact = f"https://{host}" if is_public else "mailto:owner@example.org"
        with self._changing:
            known = self._load(device)
            subscription.cursors = (
                known.cursors if known else {"": self._served.threads.newest_id()}
            )
            for other in self._devices():  # The same browser, before it signed in again.
                if (theirs := self._load(other)) and theirs.endpoint == subscription.endpoint:
                    self.unsubscribe(other)
            self._save(device, subscription)

    def unsubscribe(self, device: str) -> None:
        self._sessions.file("push", device).unlink(missing_ok=True)

    def send(self, device: str, notification: PushNotification) -> None:
        import http_ece
        import jwt

        if not (subscription := self._load(device)):
            raise PushFailed("notifications are off on this device")
        address = httpx.URL(subscription.endpoint)
        claims = {
            "aud": f"{address.scheme}://{address.netloc.decode()}",
            "exp": int(time.time()) + _SIGNATURE_SECONDS,
            "sub": subscription.contact,
        }
        signed = jwt.encode(claims, self._key(), "ES256")
        headers = {
            "Authorization": f"vapid t={signed}, k={self.public_key()}",
            "Content-Encoding": "aes128gcm",
            "TTL": str(int(_KEPT.total_seconds())),
            "Urgency": "low" if notification.silent else "high",
        }
        body = http_ece.encrypt(
            json.dumps(asdict(notification), ensure_ascii=False).encode(),
            private_key=ec.generate_private_key(ec.SECP256R1()),
            dh=_decoded(subscription.keys.p256dh),
            auth_secret=_decoded(subscription.keys.auth),
        )
        proxy = next(iter(proxies_for(subscription.endpoint)), None)
        try:
            with httpx.Client(proxy=proxy, verify=tls_context(), trust_env=False) as client:
                answer = client.post(
                    address, content=body, headers=headers, timeout=_ANSWER_SECONDS
                )
        except httpx.HTTPError as error:
            raise PushFailed(f"{address.host} cannot be reached ({one_line(error)})", 0) from None
        if answer.status_code in (404, 410):
            self.unsubscribe(device)
            raise PushFailed("the browser has ended its subscription")
        if not answer.is_success:
            asked = answer.headers.get("retry-after", "")
            wait = int(asked) if asked.isdecimal() else 0
            is_passing = answer.status_code == 429 or answer.is_server_error
            cause = f"{address.host} answered {answer.status_code}"
            raise PushFailed(cause, wait if is_passing else None)

    async def run(self) -> None:
        """Push until cancelled. Of several servers on a home, one does."""
        woken, loop = asyncio.Event(), asyncio.get_running_loop()

        def wake(update: Update) -> None:
            if isinstance(update.event, events.Said | events.Finished | events.Failed):
                loop.call_soon_threadsafe(woken.set)

        unwatch = self._served.watch(wake)
        lock = self._sessions.file("push", "sending.lock")
        try:
            async with AsyncFileLock(lock, poll_interval=LOOK_SECONDS):
                while True:
                    woken.clear()
                    await asyncio.gather(
                        *(asyncio.to_thread(self._catch_up, each) for each in self._devices())
                    )
                    with suppress(TimeoutError):
                        async with asyncio.timeout(LOOK_SECONDS):
                            await woken.wait()
        finally:
            unwatch()

    def _catch_up(self, device: str) -> None:
        failures, due = self._put_off.get(device, (0, 0))
        if time.monotonic() < due:
            return
        try:
            for name in ("", *self._served.forks.awake):
                self._tell_of(name, device)
            self._put_off.pop(device, None)
        except Exception as error:  # noqa: BLE001
            asked = error.retry_after if isinstance(error, PushFailed) else None
            wait = asked or backoff(failures)
            self._put_off[device] = failures + 1, time.monotonic() + wait
            if not failures:
                log.warning("A device's notifications wait. %s", one_line(error))

    def _tell_of(self, name: str, device: str) -> None:
        """Send one agent's news. It is read only now, so what was erased meanwhile is not sent."""
        if not (subscription := self._load(device)):
            return
        agent, cursor = self._agent_named(name), subscription.cursors.get(name)
        newest, since = agent.threads.newest_id(), datetime.now(UTC) - _KEPT
        # A fork that is new to the device, or a record that a backup has taken back.
        if cursor is None or cursor > newest:
            cursor, since = max(newest - _PAGE, 0), datetime.now(UTC) - _JUST_SAID
        while messages := agent.threads.replies_after(cursor, _PAGE):
            recent = [each for each in messages if each.time > since]
            for message, notification in _notifications(agent, name, recent):
                try:
                    self.send(device, notification)
                except PushFailed as error:
                    if error.retry_after is not None:
                        raise
                    log.warning("%s", error)
                self._move_cursor(device, name, int(message.id))
            cursor = int(messages[-1].id)
        self._move_cursor(device, name, max(cursor, newest))

    def _move_cursor(self, device: str, name: str, message_id: int) -> None:
        with self._changing:
            subscription = self._load(device)
            if subscription and subscription.cursors.get(name) != message_id:
                subscription.cursors[name] = message_id
                self._save(device, subscription)

    def _devices(self) -> list[str]:
        return [each.id for each in self._sessions.devices() if each.notified]

    def _load(self, device: str) -> PushSubscription | None:
        with suppress(FileNotFoundError, ValidationError):
            if self._sessions.is_open(device):
                stored = self._sessions.file("push", device).read_bytes()
                return PushSubscription.model_validate_json(stored)
        return None

    def _save(self, device: str, subscription: PushSubscription) -> None:
        write_private(self._sessions.file("push", device), subscription.model_dump_json())

    def _key(self) -> ec.EllipticCurvePrivateKey:
        path = self._sessions.file("push", "vapid.key")
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                made = ec.generate_private_key(ec.SECP256R1())
                write_private(path, str(made.private_numbers().private_value))
            return ec.derive_private_key(int(path.read_text(encoding="utf-8")), ec.SECP256R1())


def _notifications(
    agent: Agent, name: str, messages: list[Message]
) -> Iterator[tuple[Message, PushNotification]]:
    """For those messages that ask for approval or come unasked, unless a chat delivers them."""
    asking = {
        str(reply_id)
        for approval in agent.approvals.pending()
        for reply_id in agent.threads.reply_ids(approval.run_id)
    }
    for message in messages:
        if message.channel == INSIDE or ChatAddress.parse(message.channel):
            continue
        if message.id in asking:
            title, place = "Waiting for your approval", {"page": "today"}
        elif message.run_id is None or message.channel == TO_OWNER:
            title, place = "Everthread", {"thread": message.thread}
        else:
            continue
        if name:
            title, place = f"{title} ({name})", {**place, "agent": name}
        text, tag = one_line(message.text, _BODY_CHARS), f"{name}:{message.id}"
        yield message, PushNotification(title, text, f"/?{urlencode(place)}", tag, message.quiet)


def _decoded(text: str) -> bytes:
    return urlsafe_b64decode(text + "==")
