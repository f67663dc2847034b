"""The bot's share of a record, put together."""

from collections.abc import Sequence
from contextlib import closing

from sqlalchemy import select

from ...config.paths import Home
from ...record.database import Record, has_record, place_of, set_property
from ...record.storing import LAST_ID
from .addresses import Places
from .outbox import CURSOR, Outbox
from .pairing import CODE, PAIRED, Owners
from .tables import inbox, outbox, places
from .updates import Inbox


class ChannelStore:
    def __init__(self, record: Record, owner_ids: Sequence[int]) -> None:
        self.inbox, self.outbox = Inbox(record), Outbox(record)
        self.places, self.owners = Places(record), Owners(record, owner_ids)


def start_afresh(clone: Record) -> None:
    """A clone has no chats yet, and must not send its original's messages again."""
    with clone.write() as db:
        for table in (inbox, outbox, places):
            db.execute(table.delete())
        for name in (CODE, PAIRED):
            set_property(db, name, "")
        set_property(db, CURSOR, str(db.execute(LAST_ID).scalar_one()))


def tidy_up_for_fork(fork: Home) -> None:
    """A fork's messages pass through the first agent's inbox and outbox."""
    if not (fork.parent and has_record(fork.parent)):
        return
    with closing(Record(place_of(fork.parent))) as record:
        with record.read() as db:
            has_letters = db.scalar(select(outbox.c.id).where(outbox.c.agent == fork.root.name))
        if has_letters or fork.root.name in Places(record).forks():
            Outbox(record).drop_texts()
            record.scrub()
