"""Tokens and money spent, by day and purpose, and the daily cap on background work."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from sqlalchemy import func, select

from ..config.wording import dollars
from ..models.chat import Usage
from .jobs import NotNow
from .record.database import Record, upsert
from .record.schema import usage

CHAT = "chat"

_COUNTERS = ("calls", "input_tokens", "cached_tokens", "output_tokens")
_ADD = upsert(
    usage,
    lambda new: new.on_conflict_do_update(
        index_elements=list(usage.primary_key),
        set_={
            **{name: usage.c[name] + new.excluded[name] for name in _COUNTERS},
            "cost": func.coalesce(
                usage.c.cost + new.excluded.cost, usage.c.cost, new.excluded.cost
            ),
        },
    ),
)


@dataclass(frozen=True)
class DailyUsage:
    day: str
    purpose: str
    model: str
    calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost: float | None
    """In US dollars. None if the model's prices are not known."""


def total_cost(rows: Sequence[DailyUsage]) -> str:
    """In words that say so if some of the calls have no price."""
    priced = [row.cost for row in rows if row.cost is not None]
    if len(priced) == len(rows):
        return dollars(sum(priced))
    return f"at least {dollars(sum(priced))}" if priced else dollars(None)


class UsageLedger:
    def __init__(self, record: Record, zone: ZoneInfo, background_cap: int) -> None:
        self._record, self._zone, self._cap = record, zone, background_cap
        self.abandoned: set[str] = set()
        """The purposes of the requests that this process stopped waiting for."""

    def add_abandoned(self, purpose: str, spent: Usage) -> None:
        """A provider charges for a request even if nobody reads the answer."""
        self.abandoned.add(purpose)
        self.add(purpose, spent)

    def add(self, purpose: str, spent: Usage) -> None:
        day = datetime.now(self._zone).date().isoformat()
        counts = (1, spent.input_tokens, spent.cached_tokens, spent.output_tokens)
        row = dict(zip(_COUNTERS, counts, strict=True), day=day, purpose=purpose, model=spent.model)
        with self._record.write(durable=False) as db:
            db.execute(_ADD(db), {**row, "cost": spent.cost})

    def by_day(self, days: int = 30) -> list[DailyUsage]:
        first = datetime.now(self._zone).date() - timedelta(days=min(days, 36_500) - 1)
        query = select(usage).where(usage.c.day >= first.isoformat()).order_by(*usage.primary_key)
        with self._record.read() as db:
            return [DailyUsage(*row) for row in db.execute(query)]

    def require_allowance(self, tokens: int) -> None:
        """Put the calling job off until tomorrow if `tokens` more would pass today's cap."""
        today = datetime.now(self._zone).date()
        query = select(func.sum(usage.c.input_tokens + usage.c.output_tokens)).where(
            usage.c.day == today.isoformat(), usage.c.purpose != CHAT
        )
        with self._record.read() as db:
            spent = db.scalar(query) or 0
        if spent + tokens > self._cap:
            midnight = datetime.combine(today + timedelta(days=1), time(), self._zone)
            raise NotNow("memory.background_tokens_per_day is used up", midnight.timestamp())
