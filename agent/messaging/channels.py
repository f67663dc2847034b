"""Which channels there are, and what each keeps in the record: its owners and its updates."""

import hmac
import json
import pkgutil
import secrets
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, or_, select

from ...config.accounts import Account
from ...config.errors import EverthreadError, InputError, SettingsError
from ...config.health import Check
from ...config.limits import storable
from ...config.loading import load_settings
from ...config.paths import Home
from ...config.plugins import resolve
from ...config.settings import Settings
from ...features.feature import Feature, FeatureContext
from ...memory.erasure.erasing import Intent
from ...record.database import Record, get_property, has_record, place_of, set_property
from ...record.items import load_items
from ...record.schema import CURSOR_SUFFIX, properties
from ...record.storing import LAST_ID
from .adapters import ACCOUNTS
from .addresses import ChatBindings
from .channel import ChannelSetup
from .outbox import Outbox
from .tables import inbox, outbox, places

CODE_MINUTES = 30
_CODE_LETTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"
_CODE_LENGTH = 10
_PAIRED, _CONFIRMED, _CODE = "_paired", "_confirmed_paired", "_code"
"""How the names of a channel's properties end."""
# Telegram offers an update for one day, and may use its id again after a silent week.
_REMEMBERED = timedelta(days=3)
_HANDLED = {"handled": True, "body": None, "text": None}
BUILT_IN = {
    "telegram": "everthread.telegram_bot:setup",
    "matrix": "everthread.agent.messaging.adapters:setup_matrix",
    "discord": "everthread.agent.messaging.adapters:setup_discord",
    "email": "everthread.agent.messaging.adapters:setup_email",
    "telegram_account": "everthread.agent.messaging.adapters:setup_telegram_account",
}
"""Like an entry point in `everthread.channels`, each takes the settings and gives its setup."""
CLONED_AT = "cloned_at"
"""The property that holds the id of the last item that a clone was given."""


class Owners:
    """One person's accounts in a channel: the ids in its settings, and those that sent a code."""

    def __init__(self, record: Record, channel: str, configured: Sequence[str]) -> None:
        self._record, self._configured, self._channel = record, configured, channel
        self._paired, self._code = channel + _PAIRED, channel + _CODE
        self._confirmed = channel + _CONFIRMED

    def all(self) -> list[str]:
        with self._record.read() as db:
            known = [*self._configured, *_ids_in(db, self._paired)]
            served = {*known[:1], *self._configured, *_ids_in(db, self._confirmed)}
        return [each for each in dict.fromkeys(known) if each in served]

    def suspended(self) -> list[str]:
        """Further accounts that were paired before anyone was asked whose they are."""
        served = self.all()
        with self._record.read() as db:
            return [each for each in _ids_in(db, self._paired) if each not in served]

    def new_code(self, *, another: bool = False) -> str:
        """Make a one-time code, which replaces any earlier one.

        With `another`, the person says that a second account is theirs too.
        """
        if self.all() and not another:
            raise InputError(
                f"A {self._channel} account is paired already, and a second would get the same "
                "memory. For another person, run `everthread members add NAME`. For another "
                "account of the same person, add --another."
            )
        code = "".join(secrets.choice(_CODE_LETTERS) for _ in range(_CODE_LENGTH))
        kept = f"{self._hash(code)} {time.time() + CODE_MINUTES * 60}"
        with self._record.write() as db:
            set_property(db, self._code, kept)
        return code

    def has_code(self, code: str) -> bool:
        given = self._hash(code)
        with self._record.read() as db:
            return self._is_waiting(db, given)

    def pair(self, user_id: str, code: str) -> bool:
        """Make this account the person's if the code is right, and spend it."""
        given = self._hash(code)
        with self._record.write() as db:
            if not self._is_waiting(db, given):
                return False
            for name in (self._paired, self._confirmed):
                set_property(db, name, json.dumps([*_ids_in(db, name), user_id]))
            set_property(db, self._code, "")
        return True

    def drop_suspended(self, user_id: str) -> None:
        if user_id in self.suspended():
            with self._record.write() as db:
                kept = [each for each in _ids_in(db, self._paired) if each != user_id]
                set_property(db, self._paired, json.dumps(kept))

    def unpair(self) -> None:
        with self._record.write() as db:
            for name in (self._paired, self._confirmed, self._code):
                set_property(db, name, "")

    def _is_waiting(self, db: Connection, hashed_code: str) -> bool:
        wanted, _, until = get_property(db, self._code).partition(" ")
        return hmac.compare_digest(hashed_code, wanted) and float(until) >= time.time()

    def _hash(self, code: str) -> str:
        return self._record.keyed_hash("pairing", code.upper()).hex()


def _ids_in(db: Connection, name: str) -> list[str]:
    return json.loads(get_property(db, name) or "[]")


@dataclass(frozen=True)
class StoredUpdate:
    id: int
    key: str
    body: dict[str, Any]
    turn: str | None


class UpdateInbox:
    def __init__(self, record: Record, channel: str) -> None:
        self._record, self._channel = record, channel

    def add(self, bodies: Mapping[str, dict[str, Any]]) -> None:
        """Store those whose keys are new."""
        now, keys = datetime.now(UTC), select(inbox.c.key).filter_by(channel=self._channel)
        insert = inbox.insert().values(channel=self._channel, received=now, handled=False)
        with self._record.write() as db:
            db.execute(inbox.delete().where(inbox.c.handled, inbox.c.received < now - _REMEMBERED))
            known = set(db.scalars(keys.where(inbox.c.key.in_(list(bodies)))))
            if new := [{"key": k, "body": body} for k, body in bodies.items() if k not in known]:
                db.execute(insert, new)

    def waiting(self, after: int = 0) -> list[StoredUpdate]:
        query = select(inbox.c.id, inbox.c.key, inbox.c.body, inbox.c.turn).order_by(inbox.c.id)
        query = query.where(~inbox.c.handled, inbox.c.id > after, inbox.c.channel == self._channel)
        with self._record.read() as db:
            return [StoredUpdate(*row) for row in db.execute(query)]

    def join(self, texts: Mapping[int, str], turn: str) -> None:
        """Fix which updates make a turn, so that a restart finds the same one."""
        with self._record.write() as db:
            for row_id, text in texts.items():
                db.execute(
                    inbox.update().filter_by(id=row_id), {"turn": turn, "text": storable(text)}
                )

    def finish(self, ids: Collection[int]) -> None:
        with self._record.write() as db:
            db.execute(inbox.update().where(inbox.c.id.in_(ids)), _HANDLED)


def channel_names() -> list[str]:
    from importlib.metadata import entry_points

    return [*BUILT_IN, *sorted(entry_points(group="everthread.channels").names - BUILT_IN.keys())]


def setup_of(name: str, settings: Settings) -> ChannelSetup | None:
    """The channel's setup, or None if it is not configured."""
    if name in BUILT_IN:
        return pkgutil.resolve_name(BUILT_IN[name])(settings)
    if name not in (names := channel_names()):
        raise SettingsError(f"There is no channel {name!r}. Choose from: {', '.join(names)}.")
    setup: Any = resolve(name, "channels", {})
    if isinstance(setup, type):
        raise SettingsError(f"The channel {name} must name its `setup` function, not a class.")
    return setup(settings)


class ChannelStore:
    """One channel's share of the record."""

    def __init__(self, record: Record, name: str, owner_ids: Sequence[str]) -> None:
        self.name, self.owners = name, Owners(record, name, owner_ids)
        self.updates, self.outbox = UpdateInbox(record, name), Outbox(record, name)
        self.chats = ChatBindings(record, name)


class Channels(Feature):
    """The stored state of all channels, with its share of erasure, cloning and `doctor`."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self.outbox = Outbox(self.memory.record)

    def store(self, name: str) -> ChannelStore:
        setup = setup_of(name, self.context.config.current())
        configured = setup.owner_ids if setup and not self.memory.home.member else ()
        return ChannelStore(self.memory.record, name, configured)

    def is_set_up(self, name: str) -> bool:
        """Whether the install has this channel. Its bot serves the members too."""
        return bool(setup_of(name, load_settings(self.memory.home.install)))

    def erase(self, intent: Intent) -> None:
        """Give up the turns in hand whose messages are being erased."""
        with self.memory.record.read() as db:
            texts = [item.text for item in load_items(db, intent.roots).values() if item.text]
        in_hand = select(inbox.c.turn, inbox.c.text).where(~inbox.c.handled, inbox.c.text != "")
        with self.memory.record.write() as db:
            for turn, said in db.execute(in_hand).all():
                if any(said in text or text in said for text in texts):
                    db.execute(inbox.update().filter_by(turn=turn), _HANDLED)

    def after_erase(self) -> None:
        self.outbox.drop_texts()
        _drop_texts_in_parent(self.memory.home)

    @staticmethod
    def clone(source: Home, copy: Home) -> None:
        """A clone has no chats yet, and must not send its original's messages again."""
        of_a_channel = (
            properties.c.name.endswith(suffix, autoescape=True)
            for suffix in (_CODE, _PAIRED, CURSOR_SUFFIX)
        )
        with closing(Record(copy.record)) as record, record.write() as db:
            for table in (inbox, outbox, places):
                db.execute(table.delete())
            db.execute(properties.delete().where(or_(*of_a_channel)))
            set_property(db, CLONED_AT, str(db.execute(LAST_ID).scalar_one()))

    @staticmethod
    def accounts() -> Iterable[Account]:
        return ACCOUNTS

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterable[Check]:
        if home != home.install or not has_record(home):
            return
        for account in ACCOUNTS:
            if account.is_set_up(settings):
                yield replace(account.check(home, settings), name=f"{account.section} sign-in")
        for name in channel_names():
            try:
                setup = setup_of(name, settings)
            except EverthreadError as error:
                yield Check(name, "note", str(error))
                continue
            with suppress(EverthreadError):
                if setup:
                    yield _health_of(home, name, setup)


def _health_of(home: Home, name: str, setup: ChannelSetup) -> Check:
    with closing(Record(place_of(home), read_only=True)) as record:
        store = ChannelStore(record, name, setup.owner_ids)
        if not store.owners.all():
            return Check(name, "note", f"nobody is served. Run `everthread channels pair {name}`.")
        if suspended := store.owners.suspended():
            advice = "Pair each anew, to a member or with --another: docs/reference/household.md"
            return Check(name, "note", f"no longer served: {', '.join(suspended)}. {advice}.")
        if troubled := len(store.outbox.troubled()):
            return Check(name, "note", f"{troubled} in doubt. See `everthread channels`.")
    return Check(name, "ok", "the bot has an owner, and no message is in doubt")


def _drop_texts_in_parent(fork: Home) -> None:
    """A fork's messages pass through the first agent's inbox and outbox."""
    if not (fork.parent and has_record(fork.parent)):
        return
    mentions = [select(t.c.agent).filter_by(agent=fork.root.name) for t in (outbox, places)]
    with closing(Record(place_of(fork.parent))) as record:
        with record.read() as db:
            is_served = any(db.scalar(each.limit(1)) for each in mentions)
        if is_served:
            Outbox(record).drop_texts()
            record.scrub()
