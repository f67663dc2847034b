"""Which channels there are, and what each keeps in the record."""

import pkgutil
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress

from sqlalchemy import or_, select

from ...config.errors import EverthreadError, SettingsError
from ...config.health import Check
from ...config.paths import Home
from ...config.plugins import resolve
from ...config.settings import Settings
from ...features.feature import Feature, FeatureContext
from ...memory.erasure.erasing import Intent
from ...record.database import Record, has_record, place_of, set_property
from ...record.items import load_items
from ...record.schema import CURSOR_SUFFIX, properties
from ...record.storing import LAST_ID
from .addresses import ChatBindings
from .channel import ChannelSetup
from .outbox import Outbox
from .pairing import CODE, PAIRED, Owners
from .tables import inbox, outbox, places
from .updates import UpdateInbox, drop_copies

BUILT_IN = {"telegram": "everthread.telegram_bot:setup"}
"""Like an entry point in `everthread.channels`, each takes the settings and gives its setup."""
CLONED_AT = "cloned_at"
"""The property that holds the id of the last item that a clone was given."""


def channel_names() -> list[str]:
    from importlib.metadata import entry_points

    return [*BUILT_IN, *sorted(entry_points(group="everthread.channels").names - BUILT_IN.keys())]


def setup_of(name: str, settings: Settings) -> ChannelSetup | None:
    """The channel's setup, or None if it is not configured."""
    if name in BUILT_IN:
        return pkgutil.resolve_name(BUILT_IN[name])(settings)
    if name not in (names := channel_names()):
        raise SettingsError(f"There is no channel {name!r}. Choose from: {', '.join(names)}.")
    return resolve(name, "channels", {})(settings)


class ChannelStore:
    """One channel's share of the record."""

    def __init__(self, record: Record, name: str, owner_ids: Sequence[str]) -> None:
        self.name, self.owners = name, Owners(record, name, owner_ids)
        self.inbox, self.outbox = UpdateInbox(record, name), Outbox(record, name)
        self.chats = ChatBindings(record, name)


class Channels(Feature):
    """The stored state of all channels, with its share of erasure, cloning and `doctor`."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self.outbox = Outbox(self.memory.record)

    def store(self, name: str) -> ChannelStore:
        setup = setup_of(name, self.memory.settings)
        return ChannelStore(self.memory.record, name, setup.owner_ids if setup else ())

    def erase(self, intent: Intent) -> None:
        with self.memory.record.read() as db:
            texts = [item.text for item in load_items(db, intent.roots).values() if item.text]
        drop_copies(self.memory.record, texts)

    def after_erase(self) -> None:
        self.outbox.drop_texts()
        _drop_texts_in_parent(self.memory.home)

    @staticmethod
    def clone(source: Home, copy: Home) -> None:
        """A clone has no chats yet, and must not send its original's messages again."""
        of_a_channel = (
            properties.c.name.endswith(suffix, autoescape=True)
            for suffix in (CODE, PAIRED, CURSOR_SUFFIX)
        )
        with closing(Record(copy.record)) as record, record.write() as db:
            for table in (inbox, outbox, places):
                db.execute(table.delete())
            db.execute(properties.delete().where(or_(*of_a_channel)))
            set_property(db, CLONED_AT, str(db.execute(LAST_ID).scalar_one()))

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterable[Check]:
        if home.parent or not has_record(home):
            return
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
