"""Messages that the agent sends of its own accord, and the morning briefing among them."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta

from ...record.leases import Lease
from ...record.runs.run import TO_OWNER
from ...record.threads import MAIN
from ..feature import FeatureContext
from .briefing import briefing
from .offers import Offers

_BRIEFING_KEEPS = timedelta(hours=6)


class Proactive:
    def __init__(self, context: FeatureContext) -> None:
        self._context, self._memory = context, context.memory
        self._settings = self._memory.settings.proactive
        self._offers = Offers(self._memory.record, self._settings, self._memory.zone)
        self._briefed: date | None = None
        # Forks inherit the setting, and each would have caps of its own.
        self.is_on = self._settings.enabled and not self._memory.home.parent

    def offer(
        self, text: str, topic: str, sources: Sequence[int] = (), now: datetime | None = None
    ) -> bool:
        now = now or datetime.now(UTC)
        if accepted := self.is_on and self._offers.add(text, topic, sources, now):
            self._send_next(now)
        return accepted

    def send_due(self, now: datetime) -> None:
        self._brief(now)
        self._send_next(now)

    def _send_next(self, now: datetime) -> None:
        lease = Lease(self._memory.record, "proactive")
        if not (self._offers.next_to_send(now) and lease.take()):
            return
        try:
            if item := self._offers.next_to_send(now):
                key = f"offer:{item.id}"
                self._context.say(item.text or "", MAIN, TO_OWNER, key=key, derived_from=[item.id])
                self._offers.mark_sent(item.id, now)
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
            self._offers.add(text, f"briefing {today}", sources, now, keeps)
        self._briefed = today
