"""Tokens and money spent, by day and purpose."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from sqlalchemy import func, select

from ..models.chat import Charge, Usage
from .database import Record, upsert
from .schema import usage
from .spending.budget import Budget, Reservation
from .spending.shares import ATTENDED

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


class UsageLedger:
    """The meter of every model. What runs unattended must first get past the daily budget."""

    def __init__(self, record: Record, zone: ZoneInfo, budget: Budget) -> None:
        self._record, self._zone, self.budget = record, zone, budget
        self.abandoned: set[str] = set()
        """The purposes of the requests that this process stopped waiting for."""

    @asynccontextmanager
    async def spending(self, purpose: str, estimate: Usage) -> AsyncIterator[Charge]:
        """Count the request that the block makes. Raises BudgetReached before it, if need be."""
        charge, reservation = Charge(), None
        if purpose not in ATTENDED or self.budget.is_hard:
            reservation = await asyncio.to_thread(self.budget.reserve, purpose, estimate)
        try:
            yield charge
        except asyncio.CancelledError:
            if reservation:  # A provider charges for a request even if nobody reads the answer.
                self.abandoned.add(purpose)
                charge.usage = charge.usage or estimate
            raise
        finally:
            await asyncio.to_thread(self._count, purpose, reservation, charge.usage)

    def _count(self, purpose: str, reservation: Reservation | None, spent: Usage | None) -> None:
        if reservation:
            self.budget.reconcile(reservation, spent)
        if spent:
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
