"""Messages that the owner did not ask for, and the rules for when one may be sent."""

from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo

from sqlalchemy import select

from ...config.telegram import ProactiveSettings
from ...memory.secrets import find_secrets
from ...record.database import Record
from ...record.items import PRIVATE, Item, load_item, load_items
from ...record.schema import items
from ...record.storing import Draft, store
from .tables import offers
from .timetable import TEXT_CHARS

_DAY = timedelta(days=1)
_TOPIC_RESTS = timedelta(days=7)


class Offers:
    """The queue of unasked messages, with its caps and quiet hours."""

    def __init__(self, record: Record, settings: ProactiveSettings, zone: tzinfo) -> None:
        self._record, self._settings, self._zone = record, settings, zone

    def add(
        self, text: str, topic: str, sources: Sequence[int], now: datetime, keeps: timedelta = _DAY
    ) -> bool:
        """Queue one. False if it is unfit to be sent, or its topic waits or was raised of late."""
        if not 0 < len(text.strip()) <= TEXT_CHARS or find_secrets(text):
            return False
        hashed = self._record.keyed_hash("offer", topic)
        recent = (offers.c.sent > now - _TOPIC_RESTS) | (offers.c.expires > now)
        with self._record.write() as db:
            if db.scalar(select(offers.c.item_id).where(offers.c.topic == hashed, recent)):
                return False
            if not all(map(is_owners, load_items(db, sources).values())):
                return False
            item_id = store(db, [Draft("schedule", text, "agent", derived_from=sources)])[0]
            db.execute(offers.insert().values(item_id=item_id, topic=hashed, expires=now + keeps))
        return True

    def next_to_send(self, now: datetime) -> Item | None:
        """The offer that would lapse first, if one may be sent now."""
        if self._is_quiet(now):
            return None
        waiting = select(offers.c.item_id).join(items).order_by(offers.c.expires)
        waiting = waiting.where(
            offers.c.expires > now,
            offers.c.sent.is_(None),
            items.c.text.is_not(None),
            ~items.c.replaced,
        )
        with self._record.read() as db:
            if not (item_id := db.scalar(waiting.limit(1))):
                return None
            sent = db.scalars(select(offers.c.sent).where(offers.c.sent > now - _DAY)).all()
            too_soon = sent and now - max(sent) < timedelta(hours=self._settings.hours_apart)
            if too_soon or len(sent) >= self._settings.most_per_day:
                return None
            return load_item(db, item_id)

    def mark_sent(self, item_id: int, now: datetime) -> None:
        with self._record.write() as db:
            db.execute(offers.update().where(offers.c.item_id == item_id).values(sent=now))

    def _is_quiet(self, now: datetime) -> bool:
        clock = f"{now.astimezone(self._zone):%H:%M}"
        start, end = self._settings.quiet_from, self._settings.quiet_until
        return start <= clock < end if start <= end else not end <= clock < start


def is_owners(item: Item) -> bool:
    """Whether it comes of the owner's own conversation, and not of a group or a page."""
    return item.text is not None and item.origin in ("owner", "agent") and item.audience == PRIVATE
