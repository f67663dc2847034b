"""Messages that the agent sends of its own accord, and the morning briefing among them."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta

from sqlalchemy import select

from ...memory.memory import Memory
from ...memory.secrets import find_secrets
from ...record.items import PRIVATE, Item, load_item, load_items
from ...record.leases import Lease
from ...record.runs import approvals
from ...record.runs.run import TO_OWNER
from ...record.schema import items, observations
from ...record.storing import Draft, store
from ...record.threads import MAIN
from ..feature import Feature, FeatureContext
from .tables import offers
from .timetable import TEXT_CHARS, Timetable

_DAY = timedelta(days=1)
_TOPIC_RESTS = timedelta(days=7)
_LINES = 6
_LINE_CHARS = 200
_DAYS_AHEAD = 3
_BRIEFING_KEEPS = timedelta(hours=6)


class Proactive:
    def __init__(self, context: FeatureContext) -> None:
        self._context, self._memory, self._record = context, context.memory, context.memory.record
        self._settings = self._memory.settings.proactive
        self._briefed: date | None = None
        # Forks inherit the setting, and each would have caps of its own.
        self.is_on = self._settings.enabled and not self._memory.home.parent

    def offer(
        self, text: str, topic: str, sources: Sequence[int] = (), now: datetime | None = None
    ) -> bool:
        now = now or datetime.now(UTC)
        if accepted := self.is_on and self._queue(text, topic, sources, now):
            self._send_next(now)
        return accepted

    def send_due(self, now: datetime) -> None:
        self._brief(now)
        self._send_next(now)

    def _queue(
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
            if not all(map(_is_owners, load_items(db, sources).values())):
                return False
            item_id = store(db, [Draft("schedule", text, "agent", derived_from=sources)])[0]
            db.execute(offers.insert().values(item_id=item_id, topic=hashed, expires=now + keeps))
        return True

    def _next_to_send(self, now: datetime) -> Item | None:
        """The offer that would lapse first, if one may be sent now."""
        if self._is_quiet(now):
            return None
        unsent = offers.c.expires > now, offers.c.sent.is_(None)
        standing = items.c.text.is_not(None), ~items.c.replaced
        waiting = select(offers.c.item_id).join(items).where(*unsent, *standing)
        with self._record.read() as db:
            if not (item_id := db.scalar(waiting.order_by(offers.c.expires).limit(1))):
                return None
            sent = db.scalars(select(offers.c.sent).where(offers.c.sent > now - _DAY)).all()
            too_soon = sent and now - max(sent) < timedelta(hours=self._settings.hours_apart)
            if too_soon or len(sent) >= self._settings.most_per_day:
                return None
            return load_item(db, item_id)

    def _send_next(self, now: datetime) -> None:
        lease = Lease(self._record, "proactive")
        if not (self._next_to_send(now) and lease.take()):
            return
        try:
            if item := self._next_to_send(now):
                key = f"offer:{item.id}"
                self._context.say(item.text or "", MAIN, TO_OWNER, key=key, derived_from=[item.id])
                with self._record.write() as db:
                    db.execute(offers.update().where(offers.c.item_id == item.id).values(sent=now))
        finally:
            lease.release()

    def _brief(self, now: datetime) -> None:
        memory = self._memory
        today, hour = now.astimezone(memory.zone).date(), self._settings.briefing_at
        start = datetime.combine(today, time.fromisoformat(hour), memory.zone)
        keeps = start + _BRIEFING_KEEPS - now
        if not self._settings.briefing or self._briefed == today or now < start:
            return
        if keeps > timedelta():
            text, sources = briefing(memory, now, [*self._context.features()])
            self._queue(text, f"briefing {today}", sources, now, keeps)
        self._briefed = today

    def _is_quiet(self, now: datetime) -> bool:
        clock = f"{now.astimezone(self._memory.zone):%H:%M}"
        start, end = self._settings.quiet_from, self._settings.quiet_until
        return start <= clock < end if start <= end else not end <= clock < start


def _is_owners(item: Item) -> bool:
    """Whether it comes of the owner's own conversation, and not of a group or a page."""
    return item.text is not None and item.origin in ("owner", "agent") and item.audience == PRIVATE


def briefing(memory: Memory, now: datetime, features: Sequence[Feature]) -> tuple[str, list[int]]:
    """The text, empty if there is nothing to say, and the items that it quotes."""
    today = now.astimezone(memory.zone).date()
    due = [
        (int(each.id), f"{each.next_run:%H:%M} {each.text}")
        for each in Timetable(memory.record, memory.zone).all()
        if not each.paused and each.next_run > now and each.next_run.date() == today
    ]
    contributed = [feature.briefing(now) for feature in features]
    questions = sum(len(feature.confirmations()) for feature in features)
    days = [str(today + timedelta(days=n)) for n in range(_DAYS_AHEAD + 1)]
    dated = select(items.c.id, items.c.text, observations.c.refers_to).join(observations)
    dated = dated.where(observations.c.refers_to.in_(days), items.c.space.is_not(None))
    with memory.record.read() as db:
        noted = db.execute(dated.order_by(observations.c.refers_to)).all()
        sections = {
            "Today": due + [(key, text) for key, text, day in noted if day == days[0]],
            "Soon": [(key, f"{day}: {text}") for key, text, day in noted if day != days[0]],
        }
        for more in contributed:
            for title, entries in more.items():
                sections.setdefault(title, []).extend(entries)
        questions += len(approvals.pending(db))
        found = load_items(db, [key for entries in sections.values() for key, _ in entries])
    parts, sources = [], []
    for title, entries in sections.items():
        fit = {
            text.partition("\n")[0][:_LINE_CHARS]: key
            for key, text in entries
            if _is_owners(found[key]) and not find_secrets(text)
        }
        if lines := list(fit)[:_LINES]:
            parts.append("\n".join([title, *(f"• {line}" for line in lines)]))
            sources += (fit[line] for line in lines)
    if questions:
        parts.append(f"Questions that wait for your answer: {questions}")
    return "\n\n".join(["Your briefing", *parts]) if parts else "", sources
