"""Messages that the agent sends of its own accord, and the morning briefing among them."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta

from sqlalchemy import Connection, select

from ...config.limits import QUERY_CHARS
from ...memory.memory import Memory
from ...memory.search.hits import Hit
from ...memory.secrets import find_secrets
from ...record.items import PRIVATE, Item, Origin, load_item, load_items
from ...record.leases import Lease
from ...record.runs import approvals
from ...record.runs.run import TO_OWNER
from ...record.schema import items, observations
from ...record.storing import Draft, store
from ...record.threads import MAIN
from ..feature import Feature, FeatureContext, Upcoming
from .tables import offers
from .timetable import Timetable

_DAY = timedelta(days=1)
_TOPIC_RESTS = timedelta(days=7)
_MOST_CHARS = 12_000
_LINES = 6
_EVENTS = 12
_LINE_CHARS = 200
_REMEMBERED = 3
_LOOK_AHEAD_EVERY = timedelta(minutes=1)
_DAYS_AHEAD = 3
_BRIEFING_KEEPS = timedelta(hours=6)


class Proactive:
    def __init__(self, context: FeatureContext) -> None:
        self._context, self._memory, self._record = context, context.memory, context.memory.record
        self._settings = self._memory.settings.proactive
        self._briefed: date | None = None
        self._looked_ahead: datetime | None = None
        self._passed_over: set[str] = set()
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
        self._warn(now)
        self._send_next(now)

    def _queue(
        self,
        text: str,
        topic: str,
        sources: Sequence[int],
        now: datetime,
        keeps: timedelta = _DAY,
        origin: Origin = "agent",
    ) -> bool:
        """Queue one. False if it is unfit to be sent, or its topic waits or was raised of late."""
        if not 0 < len(text.strip()) <= _MOST_CHARS or find_secrets(text):
            return False
        hashed = self._record.keyed_hash("offer", topic)
        with self._record.write() as db:
            if self._was_raised(db, topic, now):
                return False
            is_fit = _is_owners if origin == "agent" else _is_private
            if not all(map(is_fit, load_items(db, sources).values())):
                return False
            item_id = store(db, [Draft("schedule", text, origin, derived_from=sources)])[0]
            db.execute(offers.insert().values(item_id=item_id, topic=hashed, expires=now + keeps))
        return True

    def _was_raised(self, db: Connection, topic: str, now: datetime) -> bool:
        same = offers.c.topic == self._record.keyed_hash("offer", topic)
        recent = (offers.c.sent > now - _TOPIC_RESTS) | (offers.c.expires > now)
        return db.scalar(select(offers.c.item_id).where(same, recent)) is not None

    def _may_speak(self, now: datetime) -> bool:
        if self._is_quiet(now):
            return False
        with self._record.read() as db:
            sent = db.scalars(select(offers.c.sent).where(offers.c.sent > now - _DAY)).all()
        too_soon = sent and now - max(sent) < timedelta(hours=self._settings.hours_apart)
        return not too_soon and len(sent) < self._settings.most_per_day

    def _next_to_send(self, now: datetime) -> Item | None:
        """The offer that would lapse first, if one may be sent now."""
        unsent = offers.c.expires > now, offers.c.sent.is_(None)
        standing = items.c.text.is_not(None), ~items.c.replaced
        waiting = select(offers.c.item_id).join(items).where(*unsent, *standing)
        with self._record.read() as db:
            item_id = db.scalar(waiting.order_by(offers.c.expires).limit(1))
            item = load_item(db, item_id) if item_id else None
        return item if item and self._may_speak(now) else None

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
            text, sources, origin = briefing(memory, now, [*self._context.features()])
            self._queue(text, f"briefing {today}", sources, now, keeps, origin)
        self._briefed = today

    def _warn(self, now: datetime) -> None:
        """Raise the nearest meeting or commitment, but only if it can be said at once.

        One that waited in the queue might be called off or done by the time that it is sent.
        """
        if self._looked_ahead and abs(now - self._looked_ahead) < _LOOK_AHEAD_EVERY:
            return
        self._looked_ahead = now
        if not self._may_speak(now):
            return
        coming = [each for feature in self._context.features() for each in feature.upcoming(now)]
        self._passed_over &= {each.key for each in coming}
        for each in sorted(coming, key=lambda each: each.until):
            with self._record.read() as db:
                if each.key in self._passed_over or self._was_raised(db, each.key, now):
                    continue
            hits = _remembered(self._memory, each, now)
            lines = [
                each.line,
                *(["", "What I remember"] if hits else []),
                *(_as_line(self._memory, hit) for hit in hits),
            ]
            is_own = each.item_ids and all(hit.origin == "owner" for hit in hits)
            sources = [*each.item_ids[:1], *(int(hit.id) for hit in hits)]
            if (hits or not each.is_routine) and self._queue(
                "\n".join(lines),
                each.key,
                sources,
                now,
                _LOOK_AHEAD_EVERY,
                "agent" if is_own else "external",
            ):
                return
            self._passed_over.add(each.key)

    def _is_quiet(self, now: datetime) -> bool:
        clock = f"{now.astimezone(self._memory.zone):%H:%M}"
        start, end = self._settings.quiet_from, self._settings.quiet_until
        return start <= clock < end if start <= end else not end <= clock < start


def _remembered(memory: Memory, upcoming: Upcoming, now: datetime) -> list[Hit]:
    """What the owner and other people have said about it. Recall needs no model."""
    known = {*map(str, upcoming.item_ids)}
    found = []
    for hit in memory.recall(upcoming.about[:QUERY_CHARS], now=now):
        is_new = known.isdisjoint([hit.id, *hit.sources]) and not hit.details.get("past")
        is_said = hit.kind in ("fact", "message") and hit.origin in ("owner", "other")
        is_question = hit.origin == "owner" and hit.text.rstrip().endswith("?")
        if is_new and is_said and not is_question and not find_secrets(hit.text):
            found.append(hit)
            known.update([hit.id, *hit.sources])
    with memory.record.read() as db:
        stored = load_items(db, [int(hit.id) for hit in found])
    return [hit for hit in found if _is_private(stored[int(hit.id)])][:_REMEMBERED]


def _as_line(memory: Memory, hit: Hit) -> str:
    who = "you" if hit.origin == "owner" else hit.speaker or "someone else"
    text = " ".join(hit.matching_part(_LINE_CHARS).split())
    return f"• {text} ({who}, {hit.time.astimezone(memory.zone):%d %b %Y})"


def _is_private(item: Item) -> bool:
    return item.text is not None and item.audience == PRIVATE


def _is_owners(item: Item) -> bool:
    """Whether it comes of the owner's own conversation, and not of a group or a page."""
    return _is_private(item) and item.origin in ("owner", "agent")


def briefing(
    memory: Memory, now: datetime, features: Sequence[Feature]
) -> tuple[str, list[int], Origin]:
    """The text, empty if there is nothing to say, the items that it quotes, and its origin."""
    today = now.astimezone(memory.zone).date()
    due = [
        (int(each.id), f"{each.next_run:%H:%M} {each.text}")
        for each in Timetable(memory.record, memory.zone).all()
        if not each.paused and each.next_run > now and each.next_run.date() == today
        if each.kind != "watch"
    ]
    contributed = [feature.briefing(now) for feature in features]
    questions = sum(len(feature.confirmations()) for feature in features)
    days = [str(today + timedelta(days=n)) for n in range(_DAYS_AHEAD + 1)]
    dated = select(items.c.id, items.c.text, observations.c.refers_to).join(observations)
    dated = dated.where(observations.c.refers_to.in_(days), items.c.space.is_not(None))
    with memory.record.read() as db:
        noted = db.execute(dated.order_by(observations.c.refers_to)).all()
        sections: dict[str, list[tuple[int | None, str]]] = {
            "Calendar": [],
            "Today": [*due, *((key, text) for key, text, day in noted if day == days[0])],
            "Soon": [(key, f"{day}: {text}") for key, text, day in noted if day != days[0]],
        }
        for more in contributed:
            for title, entries in more.items():
                sections.setdefault(title, []).extend(entries)
        questions += len(approvals.pending(db))
        found = load_items(db, [key for entries in sections.values() for key, _ in entries if key])
    parts, sources = [], []
    for title, entries in sections.items():
        fit = {
            text.partition("\n")[0][:_LINE_CHARS]: key
            for key, text in entries
            if (not key or _is_owners(found[key])) and not find_secrets(text)
        }
        if lines := list(fit)[: _EVENTS if title == "Calendar" else _LINES]:
            parts.append("\n".join([title, *(f"• {line}" for line in lines)]))
            sources += (fit[line] for line in lines)
    if questions:
        parts.append(f"Questions that wait for your answer: {questions}")
    text = "\n\n".join(["Your briefing", *parts]) if parts else ""
    return text, [*filter(None, sources)], "agent" if all(sources) else "external"
