"""What the chat channels keep in the record: owners, chats, and messages on their way."""

from collections.abc import Iterable
from contextlib import closing, suppress

from sqlalchemy import select

from ...config.errors import EverthreadError
from ...config.health import Check
from ...config.paths import Home
from ...config.settings import Settings
from ...features.feature import Feature, FeatureContext
from ...memory.erasure.erasing import Intent
from ...record.database import Record, has_record, place_of, set_property
from ...record.items import load_items
from ...record.storing import LAST_ID
from .addresses import Places
from .outbox import CURSOR, Outbox
from .pairing import CODE, PAIRED, Owners
from .tables import inbox, outbox, places
from .updates import Inbox


class Channels(Feature):
    """The stored state of the chat channels."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self._record, self._home = self.memory.record, self.memory.home
        self.inbox, self.outbox = Inbox(self._record), Outbox(self._record)
        self.places = Places(self._record)
        self.owners = Owners(self._record, self.memory.settings.telegram.owner_ids)

    def erase(self, intent: Intent) -> None:
        with self._record.read() as db:
            texts = [item.text for item in load_items(db, intent.roots).values() if item.text]
        self.inbox.drop_copies_of(texts)

    def after_erase(self) -> None:
        self.outbox.drop_texts()
        _drop_texts_in_parent(self._home)

    @staticmethod
    def clone(source: Home, copy: Home) -> None:
        """A clone has no chats yet, and must not send its original's messages again."""
        with closing(Record(copy.record)) as record, record.write() as db:
            for table in (inbox, outbox, places):
                db.execute(table.delete())
            for name in (CODE, PAIRED):
                set_property(db, name, "")
            set_property(db, CURSOR, str(db.execute(LAST_ID).scalar_one()))

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterable[Check]:
        if not settings.telegram.token or home.parent or not has_record(home):
            return
        with suppress(EverthreadError), closing(Record(place_of(home), read_only=True)) as record:
            if not Owners(record, settings.telegram.owner_ids).all():
                yield Check("telegram", "note", "nobody is served. Run `everthread telegram pair`.")
            elif troubled := len(Outbox(record).troubled()):
                yield Check("telegram", "note", f"{troubled} in doubt. See `everthread telegram`.")
            else:
                yield Check("telegram", "ok", "the bot has an owner, and no message is in doubt")


def _drop_texts_in_parent(fork: Home) -> None:
    """A fork's messages pass through the first agent's inbox and outbox."""
    if not (fork.parent and has_record(fork.parent)):
        return
    with closing(Record(place_of(fork.parent))) as record:
        with record.read() as db:
            has_letters = db.scalar(select(outbox.c.id).where(outbox.c.agent == fork.root.name))
        if has_letters or fork.root.name in Places(record).forks():
            Outbox(record).drop_texts()
            record.scrub()
